"""Executes some work under given conditions, on fresh buffers, and checks what it did to them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import cast

import numpy as np
from msgspec import Struct

from goldenkit.check.buffers import Layout
from goldenkit.check.execution import Execution
from goldenkit.check.resident import Resident
from goldenkit.comparison.explain.diagnosis import changed_input
from goldenkit.comparison.judge import nothing_compared
from goldenkit.comparison.rules.chunks import known_identical
from goldenkit.comparison.rules.expect import checks_nothing, compared_mask
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.comparison.rules.values import count_marked, has_nan, is_finite, same_bits
from goldenkit.compile.source import KernelSource
from goldenkit.core.codec import decode, encode
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import SuiteError
from goldenkit.core.kinds import Kind
from goldenkit.core.phases import Phase
from goldenkit.core.results import Finding
from goldenkit.core.structs import replace
from goldenkit.device.buffer import Allocation, Buffer
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.device.conditions import Conditions, Poison
from goldenkit.device.geometry import Dim3
from goldenkit.device.interface import Backend, Library
from goldenkit.device.launch import Program, Readings
from goldenkit.device.session import Session, TritonUsage, from_the_start
from goldenkit.device.spans import Span

_MOST_INVARIANTS = 20


class Subject(Struct, frozen=True):
    """Some work on a device, and what it must leave in its buffers."""

    name: str
    tensors: Tensors
    launch: Callable[[Session, Mapping[str, Allocation], Mapping[str, Buffer]], None]
    broken_invariants: Callable[[Mapping[str, Array]], list[str]] | None = None
    has_golden: bool = True  # otherwise `broken_invariants` alone judges its values
    without_golden: Sequence[str] = ()  # the outputs that `broken_invariants` alone judges
    is_deterministic: bool = False  # every launch must give the same bytes
    may_idle: bool = False  # a launch that runs no kernel is judged by its outputs alone
    races_fail: bool = False  # with no witness too


class Runner:
    """Executes one subject again and again, each time on fresh buffers."""

    def __init__(self, subject: Subject, backend: Backend, announce: Callable[[Phase], None] = lambda _: None) -> None:
        self.subject, self.backend, self._announce = subject, backend, announce
        self.tensors = tensors = subject.tensors  # its snapshots are filled in by the first launch
        self._programs: dict[KernelSource, Program | Library] = {}
        self._session: Session | None = None
        self._notes: dict[str, None] = {}
        self._updated = tensors.in_place
        self.held_to_first: list[str] = []  # the snapshots whose golden is the first launch's output
        self.blocks: set[Dim3] = set()  # the shapes of block that kernels were launched with
        self.triton = TritonUsage(lambda lines: announce(Phase("launch", resumed=True, details=lines)))

    @property
    def conditions(self) -> Conditions | None:
        """The conditions of the latest launch."""
        return self._session.conditions if self._session else None

    @property
    def configuration(self) -> tuple[str, ...]:
        """A line for each autotuned kernel of the latest launch, on what it ran with."""
        return self._session.choices if self._session else ()

    def in_each_configuration(self, conditions: Conditions) -> Iterator[Conditions]:
        """Yields the conditions for each configuration of autotuned kernels. Only a launch shows how many there are."""
        number = 0
        while number < self.triton.configurations:
            yield replace(conditions, configuration=number)
            number += 1

    @property
    def buffers(self) -> tuple[Span, ...]:
        return tuple(allocation.span for allocation in self._session.allocations) if self._session else ()

    @property
    def readings(self) -> Readings:
        return self._session.readings if self._session else Readings()

    @property
    def ran_host_code(self) -> bool:
        return bool(self._session and self._session.ran_host_code)

    @property
    def is_exposed(self) -> bool:
        """Whether `launch` has handed the address of a buffer to something other than a kernel."""
        return bool(self._session and any(allocation.exposed for allocation in self._session.allocations))

    @property
    def made_tensors(self) -> bool:
        return bool(self._session and self._session.made_tensors)

    @property
    def sources(self) -> list[KernelSource]:
        return list(self._programs)

    @property
    def notes(self) -> list[str]:
        masked = [nothing_compared(name) for name, expect in self.tensors.outputs.items() if checks_nothing(expect)]
        masked = masked if self.subject.has_golden else ["it has no golden(), so only check() judges its values"]
        compiled = (note for program in self._programs.values() for note in program.notes)
        return [*masked, *self._unexplained_nans, *compiled, *self._notes, *self.backend.notes]

    @cached_property
    def _unexplained_nans(self) -> list[str]:
        """Notes on goldens that hold NaN though no input does, as when kernel and reference share a 0/0."""
        references = {name: each for name, each in self.tensors.outputs.items() if name not in self.tensors.snapshots}
        names = [
            name
            for name, each in references.items()
            if has_nan(each.array) and has_nan(each.array[compared_mask(each)])
        ]
        if not names or not all(map(is_finite, self.tensors.inputs.values())):
            return []
        return [f"the golden of {name} holds NaN though every input is finite, and NaN matches NaN" for name in names]

    def launch(self, conditions: Conditions) -> Execution:
        return from_the_start(lambda: self._launch(conditions))

    def _launch(self, conditions: Conditions) -> Execution:
        self._session = session = Session(self.backend, conditions, self._compile)
        session.triton = self.triton
        before = {name: self._first_content(name, conditions) for name in self.tensors.outputs}
        contents = self.tensors.inputs | before
        allocations, buffers = Layout.of(self.tensors).allocate(session, lambda name: self._content(name, conditions))
        if self._resident:
            self._resident.restore(allocations)
        self._announce(Phase("launch"))
        session.perform(lambda: self.subject.launch(session, allocations, buffers))
        self._notes.update(dict.fromkeys(session.notes))
        self._announce(Phase("judging"))
        self.blocks |= session.blocks
        outputs = {name: allocations[name] for name in before}
        inputs = {name: allocations[name] for name in self.tensors.inputs if name not in self._updated}
        faults = (
            *self._idleness(session, list(outputs.values())),
            *filter(None, (allocation.overrun(self.backend.comparer) for allocation in session.allocations)),
            *filter(None, (each.write_in_gaps(contents[name].shape) for name, each in (inputs | outputs).items())),
        )
        clues, used_scratch = tuple(session.clues), bool(session.scratch_buffers) or session.made_tensors
        execution = Execution(conditions, self.tensors, before, clues, used_scratch, outputs, faults=faults)
        if unrecorded := self.tensors.unrecorded:
            execution.tensors = self.tensors = self.tensors.with_recordings(execution.outputs)
            self.held_to_first = sorted(unrecorded)
        if self._resident and not faults and (cleared := self._resident.clear(inputs, outputs)):
            return replace(execution, cleared=cleared)

        after = {name: _content_after(allocation, contents[name]) for name, allocation in inputs.items()}
        after |= execution.outputs | {name: execution.outputs[output] for name, output in self._updated.items()}
        excusable = not all(assessment.ok for assessment in execution.assessments.values())
        execution.faults += tuple(self._changed_inputs(after, session.clues))
        execution.invariants = self._invariants(after, excusable=excusable)
        return execution

    def unjudged_differences(self, one: Execution, other: Execution) -> list[str]:
        """Names the outputs without a golden that differ between two executions, where nothing would mind any value."""
        names = self.subject.without_golden if self.subject.has_golden else [*self.tensors.outputs]
        masks = {name: ~same_bits(one.outputs[name], other.outputs[name]) for name in names}
        garbled = {
            name: np.where(mask, _filled(other.outputs[name], Poison.HIGH), other.outputs[name])
            for name, mask in masks.items()
            if mask.any()
        }
        arrays = self.tensors.inputs | other.outputs | garbled
        arrays |= {name: arrays[output] for name, output in self._updated.items()}
        with suppress(SuiteError):
            return [] if not garbled or self._invariants(arrays, excusable=False) else [*garbled]
        return []

    @cached_property
    def _resident(self) -> Resident | None:
        return None if self.subject.broken_invariants else Resident.if_worthwhile(self.backend.comparer, self.tensors)

    def _compile(self, source: KernelSource) -> Program | Library:
        if source not in self._programs:
            self._announce(Phase("compiling"))
            self._programs[source] = self.backend.compile(source)
            self._announce(Phase("launch", resumed=True))
        return self._programs[source]

    def _first_content(self, name: str, conditions: Conditions) -> Array:
        if (start := self.tensors.start_of(name)) is not None:
            return start
        golden = self.tensors.outputs[name].array
        return _filled(golden, conditions.output_byte(name, golden.dtype))

    def _content(self, name: str, conditions: Conditions) -> Array | int | None:
        """Returns what a buffer is filled with. Inputs that are resident are copied on the device instead."""
        expect = self.tensors.outputs.get(name)
        if expect and expect.start is None:
            return conditions.output_byte(name, expect.array.dtype)
        start = expect.start if expect else name
        if isinstance(start, str):
            return None if self._resident else encode(self.tensors.inputs[start])
        return encode(cast(Array, start))

    def _idleness(self, session: Session, outputs: list[Allocation]) -> Iterator[Finding]:
        if (
            self.subject.may_idle
            or session.blocks
            or session.ran_host_code
            or any(allocation.exposed for allocation in outputs)
        ):
            return
        if any(count_marked(compared_mask(expect)) for expect in self.tensors.outputs.values()):
            advice = " A library's result must be copied, as by output.torch.copy_(result)." if self.is_exposed else ""
            yield Finding(Kind.UNWRITTEN, f"launch() ran no kernel. Is the call missing, or its grid 0?{advice}")

    def _changed_inputs(self, after: dict[str, Array], clues: list[Clue]) -> Iterator[Finding]:
        for name, original in self.tensors.inputs.items():
            if name in self._updated or after[name] is original or known_identical(after[name], original):
                continue
            if not (changed := ~same_bits(after[name], original)).any():
                continue
            finding = changed_input(name, np.asarray(changed))
            culprits = [
                f", {clue.describe()}" for clue in clues if clue.kind == ClueKind.INPUT_WRITE and clue.subject == name
            ]
            advice = f"If that is meant, make it an output: gk.Expect(..., start={name!r})."
            yield Finding(finding.kind, f"{finding.message}{''.join(culprits[:1])}. {advice}", subject=name)

    def _invariants(self, arrays: dict[str, Array], *, excusable: bool) -> tuple[Finding, ...]:
        if not self.subject.broken_invariants:
            return ()
        self._announce(Phase("check"))
        try:
            messages = self.subject.broken_invariants(arrays)
        except SuiteError:
            # A check may well trip over an output that is already known to be wrong.
            if not excusable:
                raise
            messages = []
        self._announce(Phase("judging"))
        shown = [Finding(Kind.INVARIANT, message) for message in messages[:_MOST_INVARIANTS]]
        more = len(messages) - len(shown)
        return (*shown, *([Finding(Kind.INVARIANT, f"and {more} more")] if more else []))


def _content_after(allocation: Allocation, given: Array) -> Array:
    return given if allocation.surely_holds(given) else allocation.read(given.dtype, given.shape)


def _filled(like: Array, byte: int) -> Array:
    return np.broadcast_to(decode(np.full(like.dtype.itemsize, byte, np.uint8), like.dtype, ()), like.shape)
