"""Runs a launch that had conflicts again, from its saved memory and aimed at them, in search of other results."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from goldenkit.core.dtypes import Array, resolve, scalar
from goldenkit.core.hangs import steps_until_hang
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.device.clues import Clue, ClueKind, KernelFaultError
from goldenkit.device.conditions import Replay, Witness
from goldenkit.device.spans import Span
from goldenkit.sim.dependence import Dependence, bytes_at
from goldenkit.sim.engine.abi import Action, Conflict, Event, Flow, Gap, Order, Stop
from goldenkit.sim.executable import Executable
from goldenkit.sim.narration import Run
from goldenkit.sim.ptx.forms import split_name
from goldenkit.sim.races import describe

# The replays of single conflicts may take these steps, and this many times the launch's own. Each counts for some.
_SPARE_STEPS, _TIMES_ITS_OWN, _LEAST_STEPS = 20_000_000, 8, 30_000
_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_HOLDABLE = ("ld", "ldu", "st", "atom", "red", "ldmatrix", "stmatrix", "wmma")
_WITHOUT_VERDICT = (Stop.OUT_OF_STEPS, Stop.OUT_OF_SECONDS, Stop.OUT_OF_RECORDS, Stop.BARRIER)


class Replays:
    """The replays of one launch. Each leaves memory as the launch itself left it, unless it is `applied`."""

    def __init__(
        self, build: Executable, first: Run, conflicts: Mapping[str, Sequence[Conflict]], dependence: Dependence
    ) -> None:
        self._build, self._first, self._conflicts, self._dependence = build, first, conflicts, dependence
        self._name, self._steps = first.lines.source.name, first.outcome.steps
        self._results = {span: bytes_at(span).copy() for span in first.written}
        self._steps_left = _SPARE_STEPS + _TIMES_ITS_OWN * self._steps
        self.untried: set[str] = set()  # the subjects for which the steps did not last

    def witnesses(self, subjects: Sequence[str]) -> Iterator[Clue]:
        """Tries all the conflicts together, and then each by itself, since a kernel may well have harmless ones too."""
        every, races = frozenset(subjects), [each for each in subjects if self._is_race(each)]
        for replay in (Replay.STALE, Replay.STALE_IN_REVERSE):
            if together := self._witness(Witness(self._name, replay, every)):
                alone = [*self._each_alone(replay, subjects)] if len(subjects) > 1 else []
                yield from alone or [together]
                break
        if in_reverse := self._witness(Witness(self._name, Replay.REVERSE, every)):
            yield in_reverse
        for replay in (Replay.HELD, Replay.HELD_LATER):
            yield from self._each_alone(replay, [each for each in races if self._pair(each, replay)])

    def goes_nowhere(self, subjects: Sequence[str]) -> bool:
        """Tells whether each of those conflicts has a read, and the launch does the same whatever such reads give."""
        conflicts = [conflict for subject in subjects for conflict in self._conflicts.get(subject, ())]
        reads = [event for each in conflicts for event in (each.earlier, each.later) if event.action == Action.READ]
        if not conflicts or len(reads) < len(conflicts) or not all(each.address for each in reads):
            return False
        run = self._prepared()
        self._build.mark(run, {self._build.code[each.instruction].site for each in reads}, "garbled")
        run.request.garbled[:] = np.bitwise_or.reduce([each.readers[:] for each in conflicts]).tolist()
        differences = self._differences(run)
        return not run.outcome.stop and run.outcome.steps == self._steps and not differences

    def apply(self, witness: Witness) -> dict[Span, Array]:
        """Leaves the results of a replay in place of the launch's, and returns masks of the bytes that differ."""
        run = self._aimed(witness)
        if not (differences := self._differences(run)) or run.outcome.stop:
            self._require_no_fault(run, witness)
            return {}
        self._first.journal.swap()
        run.journal.swap()
        self._first.journal = run.journal
        return differences

    def _each_alone(self, replay: Replay, subjects: Sequence[str]) -> Iterator[Clue]:
        for subject in subjects:
            if self._steps_left < 0:
                self.untried.add(subject)
                continue
            self._steps_left -= max(self._steps, _LEAST_STEPS)
            if found := self._witness(Witness(self._name, replay, frozenset([subject]))):
                yield found

    def _witness(self, witness: Witness) -> Clue | None:
        run = self._aimed(witness)
        differences = self._differences(run)
        self._require_no_fault(run, witness)
        if run.outcome.stop or not differences:
            return None
        # Where atomics gave threads other values, their order may explain all that differs.
        is_reordered = (
            run.outcome.atomics_digest != self._first.outcome.atomics_digest and witness.replay is not Replay.STALE
        )
        is_race = any(map(self._is_race, witness.subjects)) and not is_reordered
        subject = self._most_telling(witness)
        return Clue(ClueKind.WITNESS, subject, lambda: self._described(subject), is_race, witness=witness)

    def _require_no_fault(self, run: Run, witness: Witness) -> None:
        """A replay that hangs shows nothing, but one that faults is a witness that needs no oracle."""
        if not run.outcome.stop or run.outcome.stop in _WITHOUT_VERDICT:
            return
        fault = run.fault().finding
        if fault.kind in (Kind.TIMEOUT, Kind.UNINITIALISED):
            raise KernelFaultError(fault)
        races = [self._described(each) for each in sorted(witness.subjects, key=lambda each: not self._is_race(each))]
        message = f"when {witness.replay.value}, {fault.message}"
        raise KernelFaultError(Finding(Kind.RACE, message, (*fault.details, *races[:4])))

    def _is_race(self, subject: str) -> bool:
        return subject not in self._conflicts or bool(self._conflicts[subject][0].gap)

    def _most_telling(self, witness: Witness) -> str:
        return min(witness.subjects, key=lambda subject: (not self._is_race(subject), subject))

    def _described(self, subject: str) -> str:
        conflicts = self._conflicts.get(subject)
        return describe(conflicts[0], self._first) if conflicts else self._dependence.describe()

    def _pair(self, subject: str, replay: Replay) -> tuple[Event, Event] | None:
        """Returns the access to hold back, and the one that it is to wait for."""
        for conflict in self._conflicts.get(subject, ()):
            pair = (
                (conflict.earlier, conflict.later)
                if replay is Replay.HELD
                else (conflict.other_earlier, conflict.other_later)
            )
            opcode = self._build.image.statements[pair[0].instruction].opcode
            if pair[0].happened and conflict.gap not in (Gap.NONE, Gap.WAIT, Gap.PROXY_FENCE) and opcode in _HOLDABLE:
                return pair
        return None

    def _prepared(self) -> Run:
        run = self._build.prepare(self._first.call)
        run.regions["tracks_reads"] = self._first.regions["tracks_reads"]
        run.request.finds_unwritten, run.request.most_steps = True, steps_until_hang(self._steps)
        return run

    def _aimed(self, witness: Witness) -> Run:
        run, replay = self._prepared(), witness.replay
        conflicts = [conflict for subject in witness.subjects for conflict in self._conflicts.get(subject, ())]
        if replay in (Replay.REVERSE, Replay.STALE_IN_REVERSE):
            run.request.order = Order.FORWARD if run.request.order == Order.REVERSE else Order.REVERSE
        if replay is Replay.REVERSE:
            run.request.lane_by_lane = any(map(_is_within_a_warp, conflicts))
        elif replay in (Replay.STALE, Replay.STALE_IN_REVERSE):
            sites = {
                self._build.code[event.instruction].site for each in conflicts for event in (each.earlier, each.later)
            }
            self._build.mark(run, sites, "stale")
            run.request.staling, run.request.record_budget = True, self._first.request.record_budget
            if self._dependence.subject in witness.subjects:
                self._dependence.watch(run, with_old_values=True)
        elif pair := self._pair(min(witness.subjects), replay):
            run.request.held, run.request.awaited = pair
            self._build.change(run, [run.request.held.instruction], lambda each: setattr(each, "flow", Flow.STEERS))
        return run

    def _differences(self, run: Run) -> dict[Span, Array]:
        """Makes a replay, and returns a mask for each buffer that it leaves otherwise, beyond rounding."""
        self._first.journal.swap()
        try:
            run.make()
            replayed = {span: bytes_at(span).copy() for span in (*self._results, *run.written)}
            run.journal.swap()
        finally:
            self._first.journal.swap()
        sums = {**self._first.touched("first_float_atomic"), **run.touched("first_float_atomic")}
        masks = {}
        for span, theirs in replayed.items():
            ours = self._results[span] if span in self._results else bytes_at(span)
            if not np.array_equal(ours, theirs) and not (span in sums and self._round_alike(ours, theirs, sums[span])):
                masks[span] = ours != theirs
        return masks

    def _round_alike(self, ours: Array, theirs: Array, atomic: int) -> bool:
        """Tells whether two buffers of sums are within twice the square root of a step, relative to the largest."""
        dtype = resolve(_FLOATS[split_name(self._build.image.statements[atomic].form).types[0].removesuffix("x2")])
        one, other = (each[: each.size // dtype.itemsize * dtype.itemsize] for each in (ours, theirs))
        unlike = (one != other).reshape(-1, dtype.itemsize).any(axis=1)
        with np.errstate(all="ignore"):
            one, other = (each.view(dtype).astype(np.float64) for each in (one, other))
            largest = np.abs(one[np.isfinite(one)]).max(initial=0)
            gap = float(abs(one - other)[unlike].max(initial=0))
        return bool(gap <= 2 * math.sqrt(scalar(dtype).limits.eps) * largest)


def _is_within_a_warp(conflict: Conflict) -> bool:
    """The engine varies which lane of a single store wins without going lane by lane."""
    first, second = conflict.earlier, conflict.later
    return bool(
        first.block == second.block
        and first.thread // 32 == second.thread // 32
        and first.instruction != second.instruction
    )
