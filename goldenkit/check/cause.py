"""Learns why a launch gave a wrong result by repeating it with one thing changed at a time."""

from collections.abc import Hashable, Iterable

from goldenkit.backends import BACKENDS
from goldenkit.check.execution import Execution
from goldenkit.check.repeats import Repeats
from goldenkit.check.rounding import notes_on_tf32, only_rounds_differently
from goldenkit.comparison.rules.values import same_bits
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.structs import replace
from goldenkit.core.words import listed
from goldenkit.device.clues import Clue, ClueKind, with_clues
from goldenkit.device.conditions import SCRATCH, SHARED, Conditions, Order, Watch, Witness

_MOST_CLUES = 4
_MOST_SUSPECTS = 12
_HOST_DOES_NOT_WAIT = (
    "the result depends on when queued work runs: host code reads or changes memory that a queued copy or kernel "
    "uses. Missing: a wait for its stream, such as cudaStreamSynchronize"
)


class CauseSearch:
    def __init__(self, repeats: Repeats, failed: Execution) -> None:
        self._repeats, self._failed, self._unwritten = repeats, failed, repeats.unwritten
        self._tensors = repeats.runner.tensors

    def _launch(self, conditions: Conditions) -> Execution:
        return self._repeats.runner.launch(replace(conditions, is_first=False))

    def explain(self) -> tuple[list[Finding], list[str]]:
        """Returns the causes that it finds, and notes."""
        repeats, failed, causes = self._repeats, self._failed, list[Finding]()
        if any(finding.kind is Kind.NONDETERMINISTIC for finding in failed.faults):
            return [], []
        if failed.conditions.tuning and self._launch(replace(failed.conditions, tuning=False)).ok:
            return [_spoilt_by_tuning(repeats.runner.triton.tuned)], []
        if failed.conditions.witness:
            return [] if repeats.faults else self._witnessed(failed.conditions.witness), []
        tally = f"{repeats.failures} of {repeats.count} launches failed"
        if repeats.varied and self._is_rounding(repeats.varied):
            return [], [f"{tally}; its atomics round differently in each order, by more than the rule allows"]
        if repeats.unsteady or (repeats.varied and failed.differs_from(self._launch(failed.conditions))):
            message = f"the failure comes and goes: {tally}, and launches under the same conditions differ"
            causes = [Finding(Kind.RACE, message)]
        elif not failed.right or self._unwritten:
            reorders = repeats.runner.backend.reorders or any(clue.kind == ClueKind.STREAMS for clue in failed.clues)
            race = self._order_dependence() if repeats.varied and reorders else None
            race = race or self._missing_barrier() or self._cured_by_a_witness()
            causes = [race] if race else self._wrap() or self._memory_dependence()
        if causes:
            return causes, []
        return [], [tally] if 0 < repeats.failures < repeats.count else notes_on_tf32(repeats.runner, failed)

    def _witnessed(self, first: Witness) -> list[Finding]:
        """Gives a finding for each conflict whose witness makes the result wrong."""
        guilty = {self._repeats.witnesses[first].subject: first}
        for witness, clue in [*self._repeats.witnesses.items()][:_MOST_SUSPECTS]:
            is_new = len(witness.subjects) == 1 and clue.subject not in guilty
            if is_new and not self._launch(replace(self._failed.conditions, witness=witness)).ok:
                guilty[clue.subject] = witness
        return [
            with_clues(
                Kind.RACE, f"the result is wrong when {each.replay.value}", [self._repeats.witnesses[each].describe()]
            )
            for each in guilty.values()
        ]

    def _cured_by_a_witness(self) -> Finding | None:
        """The usual order may be the one in which a race goes wrong."""
        for clue in [clue for clue in self._failed.clues if clue.witness and clue.is_race][:_MOST_SUSPECTS]:
            if clue.witness and self._failed.differs_from(
                self._launch(replace(self._failed.conditions, witness=clue.witness))
            ):
                return with_clues(Kind.RACE, f"the result differs when {clue.witness.replay.value}", [clue.describe()])
        return None

    def _wrap(self) -> list[Finding]:
        runner = self._repeats.runner
        if not BACKENDS[runner.backend.name].observes:
            return []
        self._launch(replace(self._failed.conditions, watch=Watch.INDICES))
        wrapped = [peak for peak in runner.readings.peaks.values() if peak.is_overflow]
        return [Finding(Kind.OVERFLOW, str(peak), (f"{peak.place}: {peak.text}",)) for peak in wrapped[:1]]

    def _is_rounding(self, other: Execution) -> bool:
        runner = self._repeats.runner
        if self._unwritten or not only_rounds_differently(runner, self._failed, other):
            return False
        # Poison can shift a sum by little too, but then another order alone changes nothing.
        reordered = self._launch(replace(self._failed.conditions, order=other.conditions.order))
        return any(not same_bits(got, reordered.outputs[name]).all() for name, got in self._failed.outputs.items())

    def _order_dependence(self) -> Finding | None:
        failed = self._failed
        for order in (order for order in Order if order is not failed.conditions.order):
            other = self._launch(replace(failed.conditions, order=order))
            if failed.differs_from(other):
                clues = (*failed.clues, *other.clues)
                known = (*self._repeats.conflicts.values(), *clues)
                if lines := _described(sorted(known, key=lambda clue: not clue.is_race), ClueKind.STREAMS):
                    return with_clues(Kind.RACE, "the result depends on which stream's work runs first", lines[:1])
                if self._depends_on_queueing(order):
                    return Finding(Kind.RACE, _HOST_DOES_NOT_WAIT)
                message = (
                    f"the result depends on the order of threads or blocks: it is wrong when they run "
                    f"{failed.conditions.order.value}, and {'right' if other.right else 'different'} {order.value}"
                )
                lines = _described(clues, ClueKind.MISSING_BARRIER) or _described(
                    clues, ClueKind.CONFLICT, ClueKind.READ_OF_ATOMIC
                )
                return with_clues(Kind.RACE, message, lines)
        return None

    def _depends_on_queueing(self, order: Order) -> bool:
        """Tells whether the result changes when only the work of streams runs in that other order."""
        if not self._repeats.runner.ran_host_code or not self._repeats.runner.backend.reorders:
            return False
        return self._failed.differs_from(self._launch(replace(self._failed.conditions, stream_order=order)))

    def _missing_barrier(self) -> Finding | None:
        lines = _described(self._failed.clues, ClueKind.MISSING_BARRIER)
        return with_clues(Kind.RACE, "a barrier is missing", lines) if lines else None

    def _memory_dependence(self) -> list[Finding]:
        """Finds the memory whose first content matters. A zeroed output also corrects what seemed unwritten."""
        failed = self._failed
        if self._repeats.varied and (lines := _described(failed.clues, ClueKind.UNSET_LOCAL)):
            return [with_clues(Kind.UNINITIALISED, "the kernel uses a local variable before it sets it", lines)]
        poisoned = [name for name, expect in self._tensors.outputs.items() if expect.start is None]
        suspects = [*poisoned, *([SCRATCH] if failed.used_scratch else []), SHARED]
        cleared = self._zeroing(suspects)
        self._unwritten.add(cleared)
        if not self._matters(cleared):
            return []
        executions = {suspect: self._zeroing([suspect]) for suspect in suspects}
        # Where a bad counter in scratch leaves the output unwritten, what the output held is no cause.
        cures = {suspect: execution for suspect, execution in executions.items() if execution.right}
        findings = []
        for suspect, execution in (cures or executions).items():
            if self._matters(execution):
                message = f"the result depends on what {suspect} held before the launch"
                if execution.right and suspect in execution.conditions.zeroed:
                    message += ", and is right if that is zeros"
                lines = (
                    _described(failed.clues, ClueKind.UNSET_SHARED)
                    if suspect == SHARED
                    else _described(failed.clues, ClueKind.UNSET_GLOBAL, ClueKind.LEFT_UNWRITTEN)
                )
                # Without a GPU, such a shuffle gets the poison of shared memory.
                if suspect == SHARED and (shuffles := _described(failed.clues, ClueKind.ABSENT_LANE)):
                    message = message if lines else "the result depends on a shuffle from a lane that took no part"
                    lines += shuffles
                findings.append(with_clues(Kind.UNINITIALISED, message, lines))
        return findings or [Finding(Kind.UNINITIALISED, "the result depends on memory that nothing had written")]

    def _zeroing(self, names: list[str]) -> Execution:
        """Launches with that memory zeroed, or poisoned if the failed launch had it zeroed."""
        conditions = self._failed.conditions
        return self._launch(replace(conditions, zeroed=conditions.zeroed ^ frozenset(names)))

    def _matters(self, execution: Execution) -> bool:
        differs = self._failed.differs_from(execution, self._unwritten.of if self._unwritten else None)
        # On a GPU the order changes from launch to launch, whatever else does.
        runner = self._repeats.runner
        return differs and (runner.backend.reorders or not only_rounds_differently(runner, self._failed, execution))


def _spoilt_by_tuning(kernels: set[str]) -> Finding:
    message = (
        f"the first call is wrong, because Triton's tuner runs {listed(sorted(kernels))} on the same tensors before "
        "it. Name in restore_value each tensor that a kernel updates, and in reset_to_zero only those that begin as 0"
    )
    return Finding(Kind.AUTOTUNE, message)


def _described(clues: Iterable[Clue], *kinds: ClueKind) -> list[str]:
    """Words one clue for each set of source lines, since other threads that meet there add nothing."""
    by_lines: dict[Hashable, str] = {}
    for clue in [clue for clue in clues if clue.kind in kinds][:_MOST_CLUES]:
        by_lines.setdefault(clue.subject or clue.lines() or clue.describe(), clue.describe())
    return list(by_lines.values())
