"""Grows one field of a suite's case, for the search for overflows."""

import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import cast

from msgspec import Struct

from goldenkit.attach.cases import attached
from goldenkit.backends import BACKENDS
from goldenkit.check.buffers import Layout
from goldenkit.core.codec import byte_size
from goldenkit.core.errors import REFUSED, GoldenkitError, UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.phases import Phase
from goldenkit.core.pytorch import torch_module
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.structs import replace
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import STANDARD_LAUNCHES, Watch
from goldenkit.device.dev import Device
from goldenkit.device.geometry import TooManyError
from goldenkit.device.launch import Readings
from goldenkit.device.session import Session, from_the_start
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.suite.run.tasks import launch_case
from goldenkit.tools.probe.attempts import Attempts
from goldenkit.tools.probe.fields import Field
from goldenkit.tools.probe.growth import Growth
from goldenkit.tools.probe.memory import at_most, leave_no_core
from goldenkit.tools.probe.overflow import DryRun
from goldenkit.tools.probe.variation import SetUp, Variation
from goldenkit.workers.messages import Done

_WATCHING = replace(STANDARD_LAUNCHES[0], watch=Watch.INDICES)
_SECONDS_FOR_A_DRY_RUN = 20
_BYTES_FOR_A_DRY_RUN = 2 << 30  # compilers take some


class Sample(Struct, frozen=True):
    layout: Layout
    readings: Readings
    uses_torch: bool


class CaseScaling:
    def __init__(self, attempts: Attempts, field: Field) -> None:
        self._attempts, self._field, self._observer = attempts, field, attempts.options.observer or ""
        self._samples: dict[int, Sample] = {}  # by size
        self._verdicts: dict[int, bool | None] = {}

    def sample(self, size: int, draw: int) -> Readings | str:
        done = self._perform(size, _take_sample, self._observer, draw)
        if not isinstance(done.answer, Sample):
            return _reason(done.result.findings[-1])
        self._samples[size] = done.answer
        return done.answer.readings

    def dry_run(self, size: int) -> DryRun:
        if not (layout := self._layout_at(size)):
            return DryRun(Readings(), refusal="its buffers cannot be foreseen")
        task = _LaunchDry(layout, any(sample.uses_torch for sample in self._samples.values()))
        done = self._perform(size, task, self._observer, seconds=_SECONDS_FOR_A_DRY_RUN)
        if isinstance(done.answer, DryRun):
            return done.answer
        return DryRun(Readings(), refusal=f"`launch` works on the buffers itself ({_reason(done.result.findings[-1])})")

    def holds(self, size: int) -> bool | None:
        if size not in self._verdicts:
            made = self._attempts.make({self._field.place: size}, only=STANDARD_LAUNCHES[0], patient=True)
            self._verdicts[size] = made.held if made.held or (made.failed and not made.is_late) else None
        return self._verdicts[size]

    def on_gpu(self, size: int) -> list[str]:
        """Really launches at that size, on buffers of zeros, and says how that went."""
        backend, layout = self._attempts.options.run.backend, self._layout_at(size)
        if not (BACKENDS[backend].is_gpu and layout):
            return []
        result = self._perform(size, _LaunchOnGpu(layout), backend).result
        verdict = {Status.FAIL: "confirmed on the GPU", Status.ERROR: "not tried on the GPU"}.get(result.status)
        return [f"{verdict}: {result.findings[-1].message}" if verdict else "on the GPU it stays within its buffers"]

    def _perform(
        self, size: int, task: Callable[[TaskContext], Done], backend: str, draw: int = 0, seconds: float | None = None
    ) -> Done:
        variation = Variation(((self._field.place, size),), name=f"probe_overflow_{draw}")
        job = self._attempts.job(variation, task, seconds or self._attempts.longest)
        return self._attempts.perform(replace(job, options=replace(job.options, backend=backend)))

    def _layout_at(self, size: int) -> Layout | None:
        def grown(sampled: Iterable[tuple[int, ...]]) -> tuple[int, ...] | None:
            growths = [Growth.fitted(min(self._samples), numbers) for numbers in zip(*sampled, strict=False)]
            return tuple(growth.at(size) for growth in growths if growth) if all(growths) else None

        layouts = [sample.layout for sample in self._samples.values()]
        layout, shapes, stridings = layouts[-1], {}, {}
        if any(each.dtypes != layout.dtypes or each.stridings.keys() != layout.stridings.keys() for each in layouts):
            return None
        for name in layout.shapes:
            if (shape := grown(each.shapes[name] for each in layouts)) is None:
                return None
            shapes[name] = shape
        for name, striding in layout.stridings.items():
            if (strides := grown(each.stridings[name].strides for each in layouts)) is None:
                return None
            stridings[name] = replace(striding, strides=strides)
        return replace(layout, shapes=shapes, stridings=stridings)


def _reason(finding: Finding) -> str:
    return finding.message.partition("\n")[0].removesuffix(".")


def _take_sample(given: TaskContext) -> Done:
    runner = cast(SetUp, given.set_up).unjudged(given)
    try:
        runner.launch(_WATCHING)
    except KernelFaultError as fault:
        return Done(CaseResult(given.case.id, Status.SKIP, (fault.finding,)))
    uses_torch = "torch" in sys.modules and (runner.made_tensors or runner.is_exposed)
    sample = Sample(Layout.of(runner.tensors), runner.readings, uses_torch)
    return Done(CaseResult(given.case.id, Status.PASS), answer=sample)


class _LaunchDry(Struct, frozen=True):
    layout: Layout
    uses_torch: bool

    def __call__(self, given: TaskContext) -> Done:
        leave_no_core()
        if self.uses_torch:
            torch_module()
        with at_most(_BYTES_FOR_A_DRY_RUN, only_writable=True):
            run = from_the_start(lambda: self._attempt(given))
        return Done(CaseResult(given.case.id, Status.PASS), spent=bool(run.failure), answer=run)

    def _attempt(self, given: TaskContext) -> DryRun:
        session = Session(given.backend, replace(_WATCHING, dry_run=True), given.backend.compile)
        _, buffers = self.layout.allocate(session)

        def launch() -> None:
            with attached(session), ExitStack() as stack:
                if session.tensors:
                    from goldenkit.tools.probe.hollow import Hollow

                    stack.enter_context(Hollow(session))
                given.case.launch(Device(session, given.case.module.directory), buffers)

        given.send(Phase("launch"))
        try:
            session.perform(launch)
        except TooManyError as error:
            return DryRun(session.readings, Finding.of(error))
        except GoldenkitError as error:
            return DryRun(session.readings, refusal=_reason(Finding.of(error)))
        except KernelFaultError as fault:
            if fault.finding.subject == REFUSED or fault.finding.kind not in (Kind.LAUNCH, Kind.CRASH):
                return DryRun(session.readings, refusal=_reason(fault.finding))
            return DryRun(session.readings, fault.finding)
        return DryRun(session.readings)


class _LaunchOnGpu(Struct, frozen=True):
    layout: Layout

    def __call__(self, given: TaskContext) -> Done:
        return from_the_start(lambda: self._attempt(given))

    def _attempt(self, given: TaskContext) -> Done:
        backend, layout = given.backend, self.layout
        size = sum(byte_size(dtype, layout.shapes[name]) for name, dtype in layout.dtypes.items())
        if not (backend.comparer and backend.comparer.has_room(size)):
            raise UnsupportedError("it has no room")
        session = Session(backend, STANDARD_LAUNCHES[0], backend.compile)
        _, buffers = layout.allocate(session)
        given.send(Phase("launch"))
        try:
            session.perform(lambda: launch_case(given.case, session, buffers))
        except KernelFaultError as fault:
            return Done(CaseResult(given.case.id, Status.FAIL, (fault.finding,)), spent=True)
        return Done(CaseResult(given.case.id, Status.PASS))
