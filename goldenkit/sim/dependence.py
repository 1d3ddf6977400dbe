"""Finds what a dependent kernel does, before its wait, to buffers that the previous kernel may still be using."""

import ctypes

import numpy as np

from goldenkit.core.dtypes import Array
from goldenkit.core.hangs import steps_until_hang
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.spans import Span
from goldenkit.sim.engine.abi import Event
from goldenkit.sim.executable import Executable
from goldenkit.sim.narration import VERBS, Run

_ADVICE = "Missing: cudaGridDependencySynchronize()"


def bytes_at(span: Span) -> Array:
    return np.frombuffer(memoryview((ctypes.c_uint8 * span.size).from_address(span.address)), np.uint8)


class Dependence:
    """Make one for a run before that is made. It does nothing unless the launch is a dependent one."""

    def __init__(self, build: Executable, run: Run) -> None:
        self._build, self._run, call = build, run, run.call
        self.subject = f"a read before the wait of {run.lines.source.name}"
        self._previous: tuple[Executable, Run] | None = call.readings.latest if call.dependent else None
        self._before: dict[Span, Array] = {}  # what the previous kernel's results held before it
        self._in_use: dict[Span, int] = {}
        # What the previous kernel touched may have been freed since.
        if self._previous and not {*self._previous[1].call.buffers} <= {*call.buffers}:
            self._previous = None
        if self._previous:
            build, previous = self._previous
            previous.journal.swap()
            self._before = {span: bytes_at(span).copy() for span in previous.written}
            previous.journal.swap()
            # Unless a kernel lets its dependents start early, all its reads are over by then.
            is_overtaken = "griddepcontrol.launch_dependents" in build.forms
            self._in_use = (previous.touched("first_read") if is_overtaken else {}) | previous.written
            self.watch(run)

    def watch(self, run: Run, *, with_old_values: bool = False) -> None:
        run.request.is_dependent = True
        for span in self._in_use:
            is_it = run.regions["address"] == span.address
            run.regions["in_use"][is_it] = True
            if span in self._before:
                run.regions["earlier"][is_it] = self._before[span].ctypes.data if with_old_values else span.address

    def describe(self, early: Event | None = None) -> str:
        assert self._previous
        run, (_, previous), early = self._run, self._previous, early or self._run.outcome.early_read
        span = run.nearest(early.address)
        kernel = previous.lines.source.name + previous.lines.at(Event(instruction=self._in_use[span]))
        return (
            f"{run.who(early)} {VERBS[early.action]} {run.place(early)}{run.lines.at(early)} before its wait, and the "
            f"previous kernel, {kernel}, {'wrote' if span in self._before else 'read'} that buffer. {_ADVICE}"
        )

    def require_harmless_writes(self) -> None:
        """Puts the writes from before the wait ahead of the previous kernel, and fails if that changes anything."""
        run = self._run
        if not (self._previous and run.outcome.early_write.happened):
            return
        build, previous = self._previous
        spans = {*run.written, *previous.written}
        run.journal.swap()
        before = {span: bytes_at(span).copy() for span in spans}
        prologue = self._build.prepare(run.call)
        prologue.request.is_dependent = prologue.request.only_prologue = True
        prologue.request.most_steps = steps_until_hang(run.outcome.steps)
        prologue.make()
        expected = {span: bytes_at(span).copy() for span in spans}
        prologue.journal.swap()
        previous.journal.swap()
        original = {span: bytes_at(span).copy() for span in spans}
        for span in spans:
            np.copyto(bytes_at(span), expected[span], where=expected[span] != before[span])
        overtaken = build.prepare(previous.call)
        overtaken.request.most_steps = steps_until_hang(previous.outcome.steps)
        overtaken.make()
        differs = not all(np.array_equal(bytes_at(span), expected[span]) for span in spans)
        overtaken.journal.swap()
        for span in spans:
            bytes_at(span)[:] = original[span]
        previous.journal.swap()
        run.journal.swap()
        if differs:
            line = self.describe(run.outcome.early_write)
            message = f"the results differ when a dependent kernel starts early. {line[0].upper()}{line[1:]}"
            raise KernelFaultError(Finding(Kind.RACE, message))
