"""Runs one test with other parameters, in the child process, and says what that showed."""

import faulthandler
import linecache
import logging
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias

import pytest
from msgspec import Struct

from goldenkit.attach.command.exchange import settings
from goldenkit.attach.command.judging import Judge, Outcome
from goldenkit.attach.command.observation import Observation
from goldenkit.attach.command.process import outside_tests
from goldenkit.attach.command.pytest_plugin import Reports, run_once
from goldenkit.attach.command.session import FIRST
from goldenkit.core.errors import REFUSED
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding, Status
from goldenkit.core.structs import replace
from goldenkit.device.conditions import Conditions, Watch
from goldenkit.device.launch import Readings
from goldenkit.sim.engine.abi import Event
from goldenkit.tools.probe.fields import FieldPath, Number, replaced
from goldenkit.tools.probe.gradients import LAYOUTS, Gradients
from goldenkit.tools.probe.memory import at_most, leave_no_core
from goldenkit.tools.probe.overflow import DryRun

if TYPE_CHECKING:
    from goldenkit.tools.probe.pytests.distances import Distance, Site

Numbers: TypeAlias = Mapping[FieldPath, Number]

_WATCHING = replace(FIRST, is_first=False, watch=Watch.INDICES)
_MOST_BYTES, _MOST_KERNELS = 3 << 30, 3
_NO_FAULTS = (Kind.TEST, Kind.SKIPPED, Kind.UNSUPPORTED, Kind.COMPILE, Kind.USAGE, Kind.WRITE)
_DEGENERATE = 4  # below this size, a reference's own variance or mean may be NaN


class Verdict(Struct, frozen=True):
    faults: tuple[Finding, ...] = ()
    refusal: str = ""  # why the variation does not apply

    @property
    def held(self) -> bool:
        return not (self.faults or self.refusal)


def parameters(item: pytest.Function, numbers: Numbers) -> dict[str, Any]:
    return {name: replaced(value, (name,), numbers) for name, value in item.callspec.params.items()}


class Trials:
    def __init__(self, item: pytest.Function, start: Numbers) -> None:
        """`start` has the numbers from which the variations set out, and at which the test passes."""
        self._item, self._own, self._start = item, dict(item.callspec.params), start
        self._session, self._readings = outside_tests().session, Readings()
        self._error: BaseException | None = None  # of the latest run
        self._usual: dict[Site, Distance] | None = None
        self._usual_refusal: str | None = None
        self._launched: dict[str, tuple[str, ...]] = {}  # lines on each kernel of the latest run
        config, sharing = item.config, self._session.configurations
        # Other styles print the values of tensors.
        config.option.tbstyle, config.option.showlocals = "native", False
        if debugger := config.pluginmanager.get_plugin("pdbinvoke"):
            config.pluginmanager.unregister(debugger)
        if logs := config.pluginmanager.get_plugin("logging-plugin"):
            logs.log_cli_handler.setLevel(logging.CRITICAL + 1)
        if config.getoption("capture", "no") == "no":
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        config.pluginmanager.register(self)
        sharing.holds_others, self._session.on_launch = False, self._note_launch
        faulthandler.disable()
        leave_no_core()
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # the others have stayed in the parent

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and not self._error:
            self._error = call.excinfo.value

    def set_out_from(self, start: Numbers) -> None:
        self._start = start

    def _note_launch(self, kernel: str) -> None:
        if kernel not in self._launched and (latest := self._session.readings.latest):
            writes = [latest[1].lines.at(Event(instruction=each)) for each in latest[1].written.values()]
            self._launched[kernel] = (f"{kernel} stored results{''.join(writes[:1])}", *self._session.circumstances())

    def judge(self, numbers: Numbers, seconds: float) -> Verdict:
        runs: list[Outcome[Reports]] = []

        def run() -> Outcome[Reports]:
            self._session.seconds_left = min(self._session.seconds_left, seconds)
            runs.append(self._run(numbers))
            return runs[-1]

        result = Judge(self._session, self._item.nodeid, run).verdict()[0].result
        faults = tuple(each for each in result.findings if each.kind not in _NO_FAULTS and each.subject != REFUSED)
        if result.status is Status.PASS:
            return Verdict(refusal="" if result.launches else "it launches no kernel")
        if faults and (not runs[0].failure or "KernelError" in runs[0].summary):
            refusal = self._later_refusal(numbers, seconds)
            return Verdict(refusal=refusal) if refusal else Verdict(faults)
        # A read of unset memory, or a race, is only a hint until the values are known to be wrong.
        if result.status is Status.FAIL and result.launches and runs[0].failure and "torch" in sys.modules:
            return self._after_an_assertion(numbers, seconds, faults, runs[0].summary)
        return Verdict(refusal=result.findings[0].message.partition("\n")[0])

    def _after_an_assertion(
        self, numbers: Numbers, seconds: float, hints: tuple[Finding, ...], summary: str
    ) -> Verdict:
        from goldenkit.tools.probe.pytests.distances import Comparisons

        file = str(self._item.path)
        if self._usual is None:
            with self._observing(FIRST, settings().budget):
                self._run(self._start, own := Comparisons(file, None))
            self._usual = own.usual
        with self._observing(FIRST, seconds):
            self._run(numbers, comparisons := Comparisons(file, self._usual))
        is_assertion = isinstance(self._error, AssertionError | pytest.fail.Exception)
        if not (is_assertion and self._error and (distance := comparisons.of_failure(self._error))):
            return Verdict(refusal=summary.partition("\n")[0])
        least = min((size for place, size in numbers.items() if size != self._start[place]), default=_DEGENERATE)
        if not (
            (least and distance.largest > distance.far) or (distance.has_stray_nan and (hints or least >= _DEGENERATE))
        ):
            return Verdict()
        lines = [line for each, line in traceback.walk_tb(self._error.__traceback__) if each.f_code.co_filename == file]
        details = [f"compared at {shown(file)}:{line}: {linecache.getline(file, line).strip()}" for line in lines[-1:]]
        kernels = [line for lines in [*self._launched.values()][-_MOST_KERNELS:] for line in lines]
        return Verdict((Finding(Kind.MISMATCH, distance.words, (*details, *kernels)), *hints))

    def _later_refusal(self, numbers: Numbers, seconds: float) -> str:
        """A kernel's fault ends the test, whose reference might have turned the size down. A dry run gets there."""
        if self._usual_refusal is None:
            self._usual_refusal = self.dry_run(self._start, settings().budget).refusal.partition(" ")[0]
        run, error = self.dry_run(numbers, seconds), self._error
        if run.failure or not isinstance(error, Exception) or "KernelError" in type(error).__name__:
            return ""
        modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
        is_comparison = any(name.startswith(("torch.testing", "numpy.testing")) for name in modules)
        return "" if is_comparison or run.refusal.partition(" ")[0] == self._usual_refusal else run.refusal

    def sample(self, numbers: Numbers, seconds: float, draw: int) -> Readings | str:
        if torch := sys.modules.get("torch"):
            torch.manual_seed(draw)
        with self._observing(_WATCHING, seconds) as seen:
            outcome = self._run(numbers)
        if seen.findings or seen.too_large or outcome.is_skipped or not self._readings.kernels:
            return seen.too_large or outcome.summary.partition("\n")[0] or "it launches no kernel"
        return self._readings

    def dry_run(self, numbers: Numbers, seconds: float) -> DryRun:
        mode: AbstractContextManager[object] = nullcontext()
        if self._session.tensors:
            from goldenkit.tools.probe.hollow import Hollow

            mode = Hollow(self._session)
        with self._observing(replace(_WATCHING, dry_run=True), seconds) as seen:
            self._run(numbers, mode)
        failures = (each for each in seen.findings if each.kind is Kind.LAUNCH and each.subject != REFUSED)
        return DryRun(self._readings, next(failures, None), self._error_text())

    def gradients(self, numbers: Numbers, seconds: float) -> dict[str, Finding | None]:
        def run() -> Finding | None:
            with self._observing(replace(FIRST, is_first=False), seconds) as seen:
                self._run(numbers)
            return next((each for each in seen.findings if each.kind not in _NO_FAULTS), None)

        gradients = Gradients(run)
        return {layout: gradients.fault_in(layout) for layout in LAYOUTS if gradients.apply}

    def _error_text(self) -> str:
        """Its first word is the same for all errors of one place."""
        if not self._error:
            return ""
        frames = [*traceback.walk_tb(self._error.__traceback__)]
        frame, line = ([each for each in frames if each[0].f_code.co_filename == str(self._item.path)] or frames)[-1]
        words = str(self._error).partition("\n")[0]
        return f"{type(self._error).__name__}@{frame.f_code.co_name}:{line} {words}"

    @contextmanager
    def _observing(self, conditions: Conditions, seconds: float) -> Iterator[Observation]:
        session, spans = self._session, self._session.spans
        with outside_tests().interrupted():
            session.begin(conditions, seconds, session.new_usage())
            yield session.observation
            session.end()
            # A traceback may keep hollow tensors alive, which are none of the next run's.
            self._readings, session.spans = replace(session.readings, latest=None), spans

    def _run(self, numbers: Numbers, mode: AbstractContextManager[object] | None = None) -> Outcome[Reports]:
        params, self._error = self._item.callspec.params, None
        params.update(self._own)
        params.update(parameters(self._item, numbers))
        self._item._report_sections.clear()
        self._launched.clear()
        with at_most(min(_MOST_BYTES, settings().memory), only_writable=True), mode or nullcontext():
            # Naming its parent as the next test keeps the fixtures of wider scopes, some of which are the parent's too.
            return run_once(self._item, self._item.parent)  # type: ignore[arg-type]
