"""The one session of a process under `exec`. It keeps what each launch shows, whatever the caller does with errors."""

import linecache
import math
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from goldenkit.attach.command.exchange import settings
from goldenkit.attach.command.observation import Observation, Suspicion
from goldenkit.attach.command.sharing import Sharing
from goldenkit.attach.pytorch.tensors import SimTensors
from goldenkit.compile.source import KernelSource
from goldenkit.core.coverage import merged
from goldenkit.core.errors import GoldenkitError, LackingError, TooLargeError
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.structs import replace
from goldenkit.device.clues import TUNING, Clue, ClueKind, KernelFaultError, with_clues
from goldenkit.device.conditions import STANDARD_LAUNCHES, Conditions, Watch
from goldenkit.device.interface import Library
from goldenkit.device.launch import Kernel, Launch, Program, Readings
from goldenkit.device.session import Session, TritonUsage
from goldenkit.sim.backend import SimBackend

FIRST = STANDARD_LAUNCHES[0]
TOO_LARGE = "too large for goldenkit exec"
_UNSET = (ClueKind.UNSET_GLOBAL, ClueKind.UNSET_SHARED, ClueKind.UNSET_LOCAL, ClueKind.ABSENT_LANE)
_LIBRARIES = ("goldenkit", "triton", "torch", "contextlib", "functools", "concurrent", "threading", "ctypes")


class KernelError(RuntimeError):
    """What the code that launched a faulty kernel gets, as it would get a CUDA error."""


class CommandSession(Session):
    def __init__(self) -> None:
        super().__init__(SimBackend(), FIRST, self._compile)
        self.has_buffers, self.observation = False, Observation()
        self.on_finding: Callable[[], None] = lambda: None
        self.on_launch: Callable[[str], None] = lambda _: None  # takes the kernel's name, once it has run
        self.on_hang: Callable[[], None] = lambda: None
        self.how_to_skip = ""
        self.configurations = Sharing(lambda: self.observation.configurations)
        self._seconds_left, self._choice = math.inf, ""
        self.begin(FIRST, math.inf, self.new_usage())

    def new_usage(self) -> TritonUsage:
        return TritonUsage(lambda _: None, self.configurations.share)

    def begin(self, conditions: Conditions, seconds: float, usage: TritonUsage) -> None:
        """Starts to observe another run."""
        self.conditions, self.observation, self.triton = conditions, Observation(), usage
        self.seconds_left, self.choices, self.readings = seconds, (), Readings()
        self.tuning_keys.clear()
        self.programs.clear()
        if self.host_code:
            self.host_code.begin()
        if self.tensors:
            self.tensors.fault = None
            self.tensors.begin()

    def end(self) -> Observation:
        """Waits for the run's work, and returns what was seen."""
        try:
            with self.watching():
                if self.host_code:
                    self.host_code.settle()
                if self.tensors:
                    self.tensors.finish()
        except KernelError:
            pass
        notes = (*self.notes, *(note for program in self.programs.values() for note in program.notes))
        self.observation.notes |= dict.fromkeys(notes)
        self.notes.clear()
        return self.observation

    @property
    def seconds_left(self) -> float:
        """PyTorch's operators spend these too."""
        return self.tensors.device.state.seconds_left if isinstance(self.tensors, SimTensors) else self._seconds_left

    @seconds_left.setter
    def seconds_left(self, seconds: float) -> None:
        self._seconds_left = seconds
        if isinstance(self.tensors, SimTensors):
            self.tensors.device.state.seconds_left = seconds

    def _compile(self, source: KernelSource) -> Program | Library:
        if id(source) not in self.programs:
            self.programs[id(source)] = self.backend.compile(source)  # type: ignore[assignment]
        return self.programs[id(source)]  # type: ignore[return-value]

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            with self.lock:
                yield
        except (KernelFaultError, GoldenkitError) as error:
            raise self.stopped_by(error) from None

    def stopped_by(self, error: BaseException) -> BaseException:
        if isinstance(error, TooLargeError):
            self.observation.too_large = self.observation.too_large or str(error)
            return KernelError(f"{TOO_LARGE}: {error}")
        if not isinstance(error, KernelFaultError | GoldenkitError):
            return error
        finding = error.finding if isinstance(error, KernelFaultError) else Finding.of(error)
        if isinstance(error, LackingError):
            self.observation.lacks.add(finding.message)
        self.add_finding(replace(finding, details=(*finding.details, *self.circumstances())))
        return KernelError(f"{finding.kind}: {finding.message}")

    def add_finding(self, finding: Finding) -> None:
        if finding.message not in (each.message for each in self.observation.findings):
            self.observation.findings.append(finding)
            self.on_finding()

    def circumstances(self) -> tuple[str, ...]:
        return (*([f"autotuned: {self._choice}"] if self._choice else []), *_launching_line())

    def launch(self, kernel: Kernel, call: Launch) -> None:
        if self.seconds_left <= 0:
            raise TooLargeError(f"the budget was spent before {call.name}")
        self.observation.count_launch(call.name)
        started, seconds = time.thread_time(), 0.0 if math.isinf(self.seconds_left) else self.seconds_left
        try:
            super().launch(kernel, replace(call, conditions=self.conditions, seconds=seconds))
            self.on_launch(call.name)
        finally:
            self.seconds_left -= time.thread_time() - started

    def launched_elsewhere(self, kernel: str, tensors: dict[int, str]) -> None:  # type: ignore[override]
        self.observation.count_launch(kernel)
        super().launched_elsewhere(kernel, tensors)

    def _make(self, kernel: Kernel, call: Launch) -> None:
        if settings().covers and self.conditions.is_first:
            counted = replace(call, buffers=self.spans + call.buffers, readings=(readings := Readings(undoes=True)))
            kernel.launch(replace(counted, conditions=replace(self.conditions, watch=Watch.LINES_OF_KERNELS)))
            self.observation.coverage = [*merged([*self.observation.coverage, *readings.coverage])]
        super()._make(kernel, call)

    def add_clues(self, clues: Iterable[Clue]) -> None:
        seen, again = self.observation, replace(self.conditions, is_first=False, pinned=self._choice)
        for clue in clues:
            if clue.kind in _UNSET or clue.kind is ClueKind.LEFT_UNWRITTEN:
                kind = Kind.UNWRITTEN if clue.kind is ClueKind.LEFT_UNWRITTEN else Kind.UNINITIALISED
                if (key := (clue.kind, clue.lines())) not in seen.unset_reads:
                    seen.unset_reads[key] = Finding(kind, clue.describe(), clue.details or self.circumstances())
            elif clue.witness:
                message = f"the result differs when {clue.witness.replay.value}"
                self._suspect(clue, replace(again, witness=clue.witness), Kind.RACE, message)
            elif clue.kind is ClueKind.CONFIGURATION and clue.subject == TUNING:
                message = "the first call depends on Triton's tuner, which lacks a restore_value or a reset_to_zero"
                self._suspect(clue, replace(again, tuning=True), Kind.AUTOTUNE, message)
            elif clue.kind is ClueKind.CONFIGURATION:
                message = "the result depends on the configuration that the tuner picks"
                self._suspect(clue, replace(again, pinned=clue.subject), Kind.AUTOTUNE, message)
            elif clue.is_race and clue.subject not in seen.races:
                seen.races[clue.subject] = clue.describe()

    def _suspect(self, clue: Clue, conditions: Conditions, kind: Kind, message: str) -> None:
        suspicions = self.observation.suspicions
        if conditions not in suspicions and self.conditions.is_first:
            finding = with_clues(kind, message, [clue.describe()])
            finding = replace(finding, details=self.circumstances(), subject=clue.subject)
            suspicions[conditions] = Suspicion(conditions, finding, clue.is_race)
            self.on_finding()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Such work has a budget of its own, and is dropped past that."""
        left, too_large, self.seconds_left = self.seconds_left, self.observation.too_large, settings().budget
        try:
            yield
        except (KernelError, RuntimeError):
            if self.observation.too_large == too_large:
                raise
        finally:
            self.seconds_left, self.observation.too_large = left, too_large

    @contextmanager
    def configured(self, choice: str) -> Iterator[None]:
        self._choice = choice
        try:
            yield
        finally:
            self._choice = ""
            if not self.observation.too_large:
                self.configurations.note_tried(choice)

    def passed_over(self, choice: str, reason: str) -> None:
        """Triton's own tuner would pass over it too, in silence."""

    def wait_for(self, synchronise: Callable[[], object]) -> None:
        def give_up() -> None:
            self.add_finding(Finding(Kind.TIMEOUT, f"the card was still busy {patience:g} s after the test had ended"))
            self.on_hang()

        (timer := threading.Timer(patience := 6 * settings().budget, give_up)).start()
        try:
            synchronise()
        finally:
            timer.cancel()


def _launching_line() -> list[str]:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    module = getattr(frame.f_globals.get("__spec__"), "name", None) or frame.f_globals.get("__name__", "")
    is_ours = module.partition(".")[0] in (*_LIBRARIES, "_pytest", "pluggy", "runpy")
    return [] if is_ours else [f"launched at {shown(file)}:{line}: {linecache.getline(file, line).strip()}"]
