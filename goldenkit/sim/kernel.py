"""Launches one kernel with every check on, and replays a launch that had conflicts."""

import math
import os
from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from goldenkit.compile.emitted import EmittedSource
from goldenkit.compile.signature import Parameter, read_signature
from goldenkit.compile.symbols import stable_name
from goldenkit.core.errors import CompileError, TooLargeError, UnsupportedError
from goldenkit.core.structs import replace
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.device.conditions import Order, Poison, Watch
from goldenkit.device.launch import Footprint, Launch, Readings, Variable
from goldenkit.device.variables import Variables
from goldenkit.sim import watching
from goldenkit.sim.dependence import Dependence, bytes_at
from goldenkit.sim.engine.abi import Event, Space, Stop
from goldenkit.sim.executable import Executable
from goldenkit.sim.narration import Run
from goldenkit.sim.ptx.linking import Globals, initial_bytes
from goldenkit.sim.ptx.parser import Module
from goldenkit.sim.ptx.parser import Variable as PtxVariable
from goldenkit.sim.races import by_subject, clues_of
from goldenkit.sim.rehearsal import Rehearsals
from goldenkit.sim.replay import Replays

RECORD_BYTES = 2 << 30
_ALWAYS_REPLAYED = 8  # launches with the same conflict; after them, the 16th, the 32nd and so on
_UNSET = (ClueKind.UNSET_SHARED, ClueKind.UNSET_GLOBAL, ClueKind.UNSET_LOCAL, ClueKind.ABSENT_LANE)
_HANG_STEPS, _HANG_SHARE = 20_000_000, 0.8


class SimKernel:
    def __init__(
        self, optimised: Executable, unoptimised: Callable[[], Executable | None], notes: tuple[str, ...] = ()
    ) -> None:
        self._name, self._optimised = optimised.lines.source.name, optimised
        self._notes = dict.fromkeys(notes)
        self._rehearsals: Rehearsals | None = None
        self._unrehearsed = ""
        try:
            self._rehearsals = Rehearsals(plain) if (plain := unoptimised()) else None
        except (CompileError, UnsupportedError) as error:
            cause = error.subject or error
            self._unrehearsed = (
                f"{self._name} was not checked for faults that the optimiser erases, since with -G: {cause}"
            )
            self._notes[self._unrehearsed] = None
        self._is_eventful = False  # so another order or poison may lead threads elsewhere
        self._meetings: Counter[str] = Counter()  # the launches in which each subject's conflict was seen
        self._idle: set[str] = set()  # the subjects whose reads go nowhere

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._notes, *(self._rehearsals.notes if self._rehearsals else ()))

    def launch(self, call: Launch) -> list[Clue]:
        watch = call.conditions.watch
        if watch is Watch.INDICES:
            watching.watch_indices(self._optimised, call)
        elif watch and self._unrehearsed:
            raise UnsupportedError(self._unrehearsed)
        elif watch:
            watching.watch_lines(self._rehearsals.build if self._rehearsals else self._optimised, call)
        else:
            return self._checked_launch(call)
        return []

    def _checked_launch(self, call: Launch) -> list[Clue]:
        build, clues = self._rehearsed(call)
        run = build.prepare(call)
        run.request.finds_unwritten = True
        if call.conditions.order is Order.INTERLEAVED and (self._is_eventful or build.swaps_atomically):
            build.pause_after_strong_accesses(run)
        run.request.record_budget = RECORD_BYTES if call.conditions.order is Order.FORWARD or self._is_eventful else 0
        if call.footprint is not None:
            _mark_footprint(run, call.footprint)
        dependence = Dependence(build, run)
        outcome = run.make().outcome
        if run.printed:
            os.write(1, run.printed)
        if outcome.stop:
            raise self._error(run, build)
        if self._rehearsals and call.conditions.is_first:
            self._rehearsals.count(call)
        if call.footprint is not None:
            _finish_footprint(run, call.footprint)
        if outcome.unnamed_lane.happened:
            self._notes[run.unnamed_lane()] = None
        clues += run.clues(swaps=build.swaps_atomically)
        self._is_eventful |= bool(outcome.atomics_met or run.conflicts) or any(clue.kind in _UNSET for clue in clues)
        dependence.require_harmless_writes()
        if run.conflicts or outcome.early_read.happened:
            clues += self._conflicts_and_witnesses(build, run, dependence)
        # Without that cycle of references, a journal is freed with its session.
        run.call = replace(call, readings=Readings())
        call.readings.latest = build, run
        return clues

    def _rehearsed(self, call: Launch) -> tuple[Executable, list[Clue]]:
        """Returns the build that is to run, and what the rehearsals have found."""
        rehearsals, build = self._rehearsals, self._optimised
        if rehearsals and call.conditions.is_first:
            rehearsals.rehearse(call)
        clues = [*rehearsals.unset_locals] if rehearsals else []
        if build.has_local_arrays and (not rehearsals or rehearsals.is_partial):
            clues.append(Clue(ClueKind.OTHER_LAUNCHES_MAY_DIFFER, "", str))
        # The optimiser gives an unset variable whichever value suits it, which is often the one that was meant.
        if rehearsals and rehearsals.unset_locals and call.conditions.poison is not Poison.ONES:
            build = rehearsals.build
        return build, clues

    def _conflicts_and_witnesses(self, build: Executable, run: Run, dependence: Dependence) -> list[Clue]:
        conflicts, wanted = by_subject(run), run.call.conditions.witness
        subjects = [*conflicts, *([dependence.subject] if run.outcome.early_read.happened else [])]
        witnesses: list[Clue] = []
        if subjects and run.outcome.used_heap:
            self._notes[f"{self._name} uses malloc(), so its races were not replayed"] = None
        elif wanted:
            if wanted.kernel == self._name and wanted.subjects.intersection(subjects):
                differences = Replays(build, run, conflicts, dependence).apply(wanted)
                for span, differs in differences.items() if run.call.conditions.garbles else ():
                    bytes_at(span)[differs] = run.call.conditions.poison
        elif due := [subject for subject in subjects if self._is_due(subject, run.call)]:
            replays = Replays(build, run, conflicts, dependence)
            witnesses = [*replays.witnesses(due)]
            self._idle.difference_update(due)
            if not witnesses and replays.goes_nowhere(due):
                self._idle.update(due)
            if replays.untried:
                self._notes[
                    f"{self._name} has so many races that {len(replays.untried)} were replayed only together"
                ] = None
        clues = [
            clue
            for subject, each in conflicts.items()
            if subject not in self._idle
            for clue in clues_of(subject, each, run)
        ]
        if run.outcome.early_read.happened:
            clues.append(Clue(ClueKind.CONFLICT, dependence.subject, dependence.describe))
        return [*clues, *witnesses]

    def _is_due(self, subject: str, call: Launch) -> bool:
        """A kernel may be launched thousands of times with the same harmless conflict, so replays of it thin out."""
        if subject in self._meetings and not call.conditions.is_first:
            return False
        self._meetings[subject] += 1
        return self._meetings[subject] <= _ALWAYS_REPLAYED or self._meetings[subject].bit_count() == 1

    def _error(self, run: Run, build: Executable) -> BaseException:
        outcome = run.outcome
        if outcome.stop == Stop.OUT_OF_RECORDS:
            return TooLargeError(
                f"{self._name} was not checked, since the search for its races takes more than {RECORD_BYTES >> 30} "
                "GiB. Make the case smaller, or run it on a GPU."
            )
        # One block of a right kernel seldom runs that long by itself.
        hangs = outcome.steps > _HANG_STEPS and outcome.idle_seconds > _HANG_SHARE * run.call.seconds
        if outcome.stop == Stop.OUT_OF_SECONDS and not hangs:
            done = f"{outcome.blocks_ended:,} of its {math.prod(run.call.grid):,} blocks"
            return TooLargeError(f"{self._name} had run {done}, and would not end in time")
        return watching.fault_with_cause(run, build)


def _mark_footprint(run: Run, footprint: Footprint) -> None:
    run.request.has_marks = True
    for number in np.flatnonzero(run.regions["space"] < Space.PARAMETER):
        run.regions["marks"][number] = footprint.of(run.spans[number]).ctypes.data


def _finish_footprint(run: Run, footprint: Footprint) -> None:
    for writes, touched in ((False, run.touched("first_read")), (True, run.written)):
        for span, instruction in touched.items():
            footprint.places[span, writes] = partial(run.lines.at, Event(instruction=instruction))
    footprint.marks = {span: footprint.marks[span] for span, _ in footprint.places if span in footprint.marks}


class SimProgram(SimKernel):
    def __init__(
        self, optimised: Executable, unoptimised: Callable[[], Executable | None], notes: tuple[str, ...]
    ) -> None:
        super().__init__(optimised, unoptimised, notes)
        image = optimised.image
        image.globals.reset()
        signature = next(each for name, each in image.module.globals.items() if "gk_signature" in name)
        assert isinstance(signature, PtxVariable)
        self.parameters = read_signature(initial_bytes(signature, image))
        variables = [
            Variable(
                span.name, stable_name(each.name), span.size, partial(image.read, each), partial(image.write, each)
            )
            for each, (span, _) in image.variables.items()
            if each.space != "param" and "$" not in each.name
        ]
        self._variables = Variables(optimised.lines.source, variables)

    def launch(self, call: Launch) -> list[Clue]:
        self._variables.prepare(call)
        return super().launch(call)


class EmittedProgram(SimKernel):
    parameters: tuple[Parameter, ...] = ()  # its caller packs the arguments, by their `sizes`

    def __init__(self, source: EmittedSource) -> None:
        build = _emitted(source)
        super().__init__(build, lambda: None)
        build.image.globals.reset()
        self.sizes = [parameter.size for parameter in build.image.kernel.parameters]


@lru_cache(maxsize=256)
def _emitted(source: EmittedSource) -> Executable:
    return Executable(source, module := Module(source.ptx), source.name, Globals(module))
