"""Launches a case under given conditions, on fresh buffers, and checks what the launch did to them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from goldenkit.backends.buffer import Allocation, Buffer
from goldenkit.backends.clock import pausing_by
from goldenkit.backends.conditions import Conditions
from goldenkit.backends.device import Device
from goldenkit.backends.external import CaseFiles
from goldenkit.backends.interface import Backend, Clue, Dim3, Library, Program, Readings, Span
from goldenkit.backends.session import Session, from_the_start
from goldenkit.backends.triton.usage import TritonUsage
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import SuiteError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.cudasrc.source import KernelSource
from goldenkit.explain.diagnosis import changed_input
from goldenkit.formats.codec import decode, encode
from goldenkit.judge.output import nothing_compared
from goldenkit.rules.chunks import known_identical
from goldenkit.rules.expect import checks_nothing, compared_mask
from goldenkit.rules.tensors import Tensors
from goldenkit.rules.values import count_marked, has_nan, is_finite, same_bits
from goldenkit.run.resident import Resident
from goldenkit.run.trial import Trial
from goldenkit.suite.case import Case
from goldenkit.workers.messages import Phase

_MOST_INVARIANTS = 20


class Rig:
    """Launches one case again and again, each time on fresh buffers."""

    def __init__(self, case: Case, tensors: Tensors, backend: Backend, announce: Callable[[Phase], None]) -> None:
        self.case, self.tensors, self.backend, self._announce = case, tensors, backend, announce
        self._programs: dict[KernelSource, Program | Library] = {}
        self._session: Session | None = None
        self._notes: dict[str, None] = {}
        self._updated = tensors.in_place
        # If set, it is called once, for the first launch with wrong values. What it returns judges from then on.
        self.second_opinion: Callable[[], Tensors] | None = None
        self.may_idle = False  # whether a launch that runs no kernel is judged by its outputs alone
        self.races_fail = False  # with no witness too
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
    def sources(self) -> list[KernelSource]:
        return list(self._programs)

    @property
    def notes(self) -> list[str]:
        masked = [nothing_compared(name) for name, expect in self.tensors.outputs.items() if checks_nothing(expect)]
        masked = masked if self.case.has_golden else ["it has no golden(), so only check() judges its values"]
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

    def launch(self, conditions: Conditions) -> Trial:
        return from_the_start(lambda: self._launch(conditions))

    def _launch(self, conditions: Conditions) -> Trial:
        self._session = session = Session(self.backend, conditions, self._compile)
        session.triton = self.triton
        before = {name: self._first_content(name, conditions) for name in self.tensors.outputs}
        allocations = self._allocate(session)
        contents = self.tensors.inputs | before
        buffers = {name: Buffer.whole(allocations[name], array.dtype, array.shape) for name, array in contents.items()}

        self._announce(Phase("launch"))
        files = CaseFiles(self.case.id, self.tensors, allocations, self.case.aliases)
        with pausing_by(self._paused):
            session.perform(lambda: self.case.launch(Device(session, self.case.module.directory, files), buffers))
        self._notes.update(dict.fromkeys(session.notes))
        self._announce(Phase("judging"))
        self.blocks |= session.blocks
        outputs = {name: allocations[name] for name in before}
        inputs = {name: allocations[name] for name in self.tensors.inputs if name not in self._updated}
        misconduct = (
            *self._idleness(session, list(outputs.values())),
            *filter(None, (allocation.overrun(self.backend.comparer) for allocation in session.allocations)),
            *filter(None, (each.write_in_gaps(contents[name].shape) for name, each in (inputs | outputs).items())),
        )
        clues, used_scratch = tuple(session.clues), bool(session.scratch_buffers) or self.triton.has_temporaries
        trial = Trial(conditions, self.tensors, before, clues, used_scratch, outputs, misconduct=misconduct)
        if unrecorded := self.tensors.unrecorded:
            trial.tensors = self.tensors = self.tensors.with_recordings(trial.outputs)
            self.held_to_first = sorted(unrecorded)
        if self._resident and not misconduct and (cleared := self._resident.clear(inputs, outputs)):
            return replace(trial, cleared=cleared)

        after = {name: _content(allocation, contents[name]) for name, allocation in inputs.items()}
        after |= trial.outputs | {name: trial.outputs[output] for name, output in self._updated.items()}
        if self.second_opinion and not all(assessment.ok for assessment in trial.assessments.values()):
            self.tensors, self.second_opinion = self.second_opinion(), None
            trial.tensors = self.tensors
            del trial.judgements
        excusable = not all(assessment.ok for assessment in trial.assessments.values())
        trial.misconduct += tuple(self._changed_inputs(after, session.clues))
        trial.invariants = self._invariants(after, excusable=excusable)
        return trial

    @cached_property
    def _resident(self) -> Resident | None:
        return Resident.if_worthwhile(self.backend.comparer, self.case, self.tensors)

    def _compile(self, source: KernelSource) -> Program | Library:
        if source not in self._programs:
            with self._paused():
                self._programs[source] = self.backend.compile(source)
        return self._programs[source]

    @contextmanager
    def _paused(self) -> Iterator[None]:
        self._announce(Phase("compiling"))
        yield
        self._announce(Phase("launch", resumed=True))

    def _first_content(self, name: str, conditions: Conditions) -> Array:
        if (start := self.tensors.start_of(name)) is not None:
            return start
        expect = self.tensors.outputs[name]
        dtype = expect.array.dtype
        element = decode(np.full(dtype.itemsize, conditions.output_byte(name, dtype), np.uint8), dtype, ())
        return np.broadcast_to(element, expect.array.shape)

    def _allocate(self, session: Session) -> dict[str, Allocation]:
        def from_input(name: str, source: str) -> Allocation:
            array = self.tensors.inputs[source]
            content = None if self._resident else encode(array)
            striding = self.tensors.striding_of(source)
            allocation = session.allocate(
                name, array.dtype, array.shape, content, is_input=name == source, striding=striding
            )
            if self._resident:
                self._resident.restore(source, allocation)
            return allocation

        allocations = {name: from_input(name, name) for name in self.tensors.inputs if name not in self._updated}
        for name, expect in self.tensors.outputs.items():
            dtype, shape = expect.array.dtype, expect.array.shape
            if isinstance(expect.start, str):
                allocations[name] = allocations[expect.start] = from_input(name, expect.start)
            elif expect.start is None:
                allocations[name] = session.allocate(name, dtype, shape, session.conditions.output_byte(name, dtype))
            else:
                allocations[name] = session.allocate(name, dtype, shape, encode(expect.start))
        return allocations

    def _idleness(self, session: Session, outputs: list[Allocation]) -> Iterator[Finding]:
        if (
            self.may_idle
            or session.blocks
            or session.ran_host_code
            or any(allocation.exposed for allocation in outputs)
        ):
            return
        if any(count_marked(compared_mask(expect)) for expect in self.tensors.outputs.values()):
            advice = " A library's result must be copied, as by output.torch.copy_(result)." * self.is_exposed
            yield Finding(Kind.UNWRITTEN, f"launch() ran no kernel. Is the call missing, or its grid 0?{advice}")

    def _changed_inputs(self, after: dict[str, Array], clues: list[Clue]) -> Iterator[Finding]:
        for name, original in self.tensors.inputs.items():
            if name in self._updated or after[name] is original or known_identical(after[name], original):
                continue
            if not (changed := ~same_bits(after[name], original)).any():
                continue
            finding = changed_input(name, np.asarray(changed))
            culprits = [f", {clue.describe()}" for clue in clues if clue.kind == "input-write" and clue.subject == name]
            advice = f"If that is meant, make it an output: gk.Expect(..., start={name!r})."
            yield Finding(finding.kind, f"{finding.message}{''.join(culprits[:1])}. {advice}", subject=name)

    def _invariants(self, arrays: dict[str, Array], *, excusable: bool) -> tuple[Finding, ...]:
        if not hasattr(self.case.operation, "check"):
            return ()
        self._announce(Phase("check"))
        try:
            messages = self.case.broken_invariants(arrays)
        except SuiteError:
            # A check may well trip over an output that is already known to be wrong.
            if not excusable:
                raise
            messages = []
        self._announce(Phase("judging"))
        shown = [Finding(Kind.INVARIANT, message) for message in messages[:_MOST_INVARIANTS]]
        more = len(messages) - len(shown)
        return (*shown, *([Finding(Kind.INVARIANT, f"and {more} more")] if more else []))


def _content(allocation: Allocation, given: Array) -> Array:
    return given if allocation.surely_holds(given) else allocation.read(given.dtype, given.shape)
