"""One launch of one case under given conditions, and all that can be said about it alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from goldenkit.codec import byte_size, decode, encode
from goldenkit.comparison.assess import Assessment, assess
from goldenkit.comparison.diagnosis import changed_input
from goldenkit.comparison.expect import compared_mask
from goldenkit.comparison.values import same_bits
from goldenkit.devices.backend import Backend, Clue, Program, Span
from goldenkit.devices.buffer import Allocation, Buffer
from goldenkit.devices.conditions import Conditions
from goldenkit.devices.device import Device, Session
from goldenkit.devices.source import KernelSource
from goldenkit.dtypes import Array
from goldenkit.errors import GoldenkitError, SuiteError
from goldenkit.results import Finding
from goldenkit.run.messages import Phase
from goldenkit.suite.case import Case, Tensors

_MOST_INVARIANTS = 20


@dataclass(frozen=True)
class Trial:
    conditions: Conditions
    outputs: dict[str, Array]
    before: dict[str, Array]  # what each output held ahead of the launch
    assessments: dict[str, Assessment]
    invariants: tuple[Finding, ...]
    misconduct: tuple[Finding, ...]  # wrong whatever the outputs hold: overruns, changed inputs
    clues: tuple[Clue, ...]
    used_scratch: bool

    @property
    def right(self) -> bool:
        """Of the values that the kernel is meant to produce."""
        parts = (part for assessment in self.assessments.values() for part in assessment.parts)
        return not self.invariants and all(part.verdict.ok for part in parts)

    @property
    def ok(self) -> bool:
        return self.right and not self.misconduct and all(assessment.ok for assessment in self.assessments.values())


class Bench:
    """Launches one case again and again, each time on fresh buffers."""

    def __init__(self, case: Case, tensors: Tensors, backend: Backend, announce: Callable[[Phase], None]) -> None:
        self.case, self.tensors, self.backend, self._announce = case, tensors, backend, announce
        self._programs: dict[KernelSource, Program] = {}
        self._session: Session | None = None
        self._updated = {
            expect.start: name for name, expect in tensors.outputs.items() if isinstance(expect.start, str)
        }

    @property
    def conditions(self) -> Conditions | None:
        """Of the latest launch."""
        return self._session.conditions if self._session else None

    @property
    def buffers(self) -> tuple[Span, ...]:
        return tuple(allocation.span for allocation in self._session.allocations) if self._session else ()

    def launch(self, conditions: Conditions) -> Trial:
        self._session = session = Session(self.backend, conditions, self._compile)
        before = {name: self._first_content(name, conditions) for name in self.tensors.outputs}
        allocations = self._allocate(session, before)
        contents = self.tensors.inputs | before
        buffers = {name: Buffer(allocations[name], array.dtype, array.shape) for name, array in contents.items()}

        self._announce(Phase("launch"))
        self.backend.begin(conditions)
        try:
            self.case.launch(Device(session, self.case.module.directory), buffers)
        except GoldenkitError:
            # A fault that surfaces as another library's exception is still the kernel's fault.
            self.backend.finish()
            raise
        self.backend.finish()
        self._announce(Phase("judging"))

        after = {name: allocations[name].read(array.dtype, array.shape) for name, array in contents.items()}
        outputs = {name: after[name] for name in before}
        assessments = {
            name: assess(outputs[name], expect, before[name]) for name, expect in self.tensors.outputs.items()
        }
        misconduct = (
            *self._idleness(session, [allocations[name] for name in outputs]),
            *filter(None, (allocation.overrun() for allocation in session.allocations)),
            *self._changed_inputs(after, session.clues),
        )
        invariants = self._invariants(after, excusable=not all(assessment.ok for assessment in assessments.values()))
        clues, used_scratch = tuple(session.clues), bool(session.scratch_buffers)
        return Trial(conditions, outputs, before, assessments, invariants, misconduct, clues, used_scratch)

    def _compile(self, source: KernelSource) -> Program:
        if source not in self._programs:
            self._announce(Phase("compiling"))
            self._programs[source] = self.backend.compile(source)
            self._announce(Phase("launch", resumed=True))
        return self._programs[source]

    def _first_content(self, name: str, conditions: Conditions) -> Array:
        expect = self.tensors.outputs[name]
        if expect.start is not None:
            return self.tensors.inputs[expect.start] if isinstance(expect.start, str) else expect.start
        dtype, shape = expect.array.dtype, expect.array.shape
        return decode(np.full(byte_size(dtype, shape), conditions.output_byte(name, dtype), np.uint8), dtype, shape)

    def _allocate(self, session: Session, before: dict[str, Array]) -> dict[str, Allocation]:
        allocations = {
            name: session.allocate(name, array.dtype, array.shape, encode(array), is_input=name not in before)
            for name, array in (self.tensors.inputs | before).items()
            if name not in self._updated
        }
        return allocations | {name: allocations[output] for name, output in self._updated.items()}

    def _idleness(self, session: Session, outputs: list[Allocation]) -> Iterator[Finding]:
        if session.kernels_run or any(allocation.exposed for allocation in outputs):
            return
        if any(compared_mask(expect).any() for expect in self.tensors.outputs.values()):
            yield Finding("unwritten", "launch() ran no kernel. Is the call missing, or its grid 0?")

    def _changed_inputs(self, after: dict[str, Array], clues: list[Clue]) -> Iterator[Finding]:
        for name, original in self.tensors.inputs.items():
            if name in self._updated or not (changed := ~same_bits(after[name], original)).any():
                continue
            finding = changed_input(name, np.asarray(changed))
            culprits = [f", {clue.describe()}" for clue in clues if clue.kind == "input-write" and clue.subject == name]
            advice = f"If that is meant, make it an output: gk.Expect(..., start={name!r})."
            yield Finding(finding.kind, f"{finding.message}{''.join(culprits[:1])}. {advice}")

    def _invariants(self, arrays: dict[str, Array], *, excusable: bool) -> tuple[Finding, ...]:
        self._announce(Phase("check"))
        try:
            messages = self.case.broken_invariants(arrays)
        except SuiteError:
            # A check may well trip over an output that is already known to be wrong.
            if not excusable:
                raise
            messages = []
        self._announce(Phase("judging"))
        shown = [Finding("invariant", message) for message in messages[:_MOST_INVARIANTS]]
        more = len(messages) - len(shown)
        return (*shown, *([Finding("invariant", f"and {more} more")] if more else []))
