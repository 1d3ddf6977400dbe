"""Learns why a launch gave a wrong result by repeating it with one thing changed at a time."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from goldenkit.backends.conditions import SCRATCH, SHARED, Conditions, Order
from goldenkit.backends.interface import Clue
from goldenkit.core.results import Finding
from goldenkit.rules.assess import assess
from goldenkit.rules.expect import changed
from goldenkit.rules.values import same_bits
from goldenkit.run.trial import Trial
from goldenkit.run.unwritten import Unwritten
from goldenkit.suite.case import Tensors

_MOST_CLUES = 4


def differ(one: Trial, other: Trial, tensors: Tensors, unwritten: Unwritten | None = None) -> bool:
    """Beyond what the rules allow, since a sum of atomics is never quite the same twice."""
    for name, expect in tensors.outputs.items():
        where = np.array(one.assessments[name].compared)
        for mask in unwritten.of(name).values() if unwritten else ():
            where &= ~mask.any(axis=tuple(range(where.ndim, mask.ndim)))
        where &= ~same_bits(one.outputs[name], other.outputs[name])
        if where.any():
            against = changed(expect, array=other.outputs[name], where=where, untouched=None, start=None)
            if not assess(one.outputs[name], against).ok:
                return True
    return one.right != other.right and not unwritten


class Inquiry:
    def __init__(
        self, launch: Callable[[Conditions], Trial], tensors: Tensors, failed: Trial, unwritten: Unwritten
    ) -> None:
        self._launch, self._tensors, self._failed, self._unwritten = launch, tensors, failed, unwritten

    def unsteady(self) -> bool:
        return differ(self._failed, self._launch(self._failed.conditions), self._tensors)

    def order_dependence(self) -> Finding | None:
        failed = self._failed
        for order in (order for order in Order if order is not failed.conditions.order):
            other = self._launch(replace(failed.conditions, order=order))
            if differ(failed, other, self._tensors):
                message = (
                    f"the result depends on the order of threads or blocks: it is wrong when they run "
                    f"{failed.conditions.order.value}, and {'right' if other.right else 'different'} {order.value}"
                )
                clues = (*failed.clues, *other.clues)
                return _with_clues(
                    "race", message, _described(clues, "missing-barrier") or _described(clues, "conflict")
                )
        return None

    def missing_barrier(self) -> Finding | None:
        lines = _described(self._failed.clues, "missing-barrier")
        return _with_clues("race", "a barrier is missing", lines) if lines else None

    def memory_dependence(self) -> list[Finding]:
        """Also tells `unwritten` about zeroed outputs: adding to a huge poison leaves it looking unwritten."""
        failed = self._failed
        poisoned = [name for name, expect in self._tensors.outputs.items() if expect.start is None]
        suspects = [*poisoned, *([SCRATCH] if failed.used_scratch else []), SHARED]
        cleared = self._zeroing(suspects)
        self._unwritten.add(cleared)
        if not self._matters(cleared):
            return []
        trials = {suspect: self._zeroing([suspect]) for suspect in suspects}
        # Where a bad counter in scratch leaves the output unwritten, what the output held is no cause.
        cures = {suspect: trial for suspect, trial in trials.items() if trial.right}
        findings = []
        for suspect, trial in (cures or trials).items():
            if self._matters(trial):
                message = f"the result depends on what {suspect} held before the launch"
                if trial.right and suspect in trial.conditions.zeroed:
                    message += ", and is right if that is zeros"
                lines = _described(failed.clues, "unset-shared") if suspect == SHARED else []
                # The cpu backend answers such a shuffle with the poison of shared memory.
                if suspect == SHARED and (shuffles := _described(failed.clues, "absent-lane")):
                    message = message if lines else "the result depends on a shuffle from a lane that took no part"
                    lines += shuffles
                findings.append(_with_clues("uninitialised", message, lines))
        return findings or [Finding("uninitialised", "the result depends on memory that nothing had written")]

    def _zeroing(self, names: list[str]) -> Trial:
        """Or poisoning, for what the failed launch had zeroed."""
        conditions = self._failed.conditions
        return self._launch(replace(conditions, zeroed=conditions.zeroed ^ frozenset(names)))

    def _matters(self, trial: Trial) -> bool:
        return differ(self._failed, trial, self._tensors, self._unwritten)


def _described(clues: Iterable[Clue], kind: str) -> list[str]:
    """One for each set of source lines; other threads meeting there add nothing."""
    by_lines: dict[frozenset[str], str] = {}
    for clue in [clue for clue in clues if clue.kind == kind][:_MOST_CLUES]:
        words = clue.describe()
        by_lines.setdefault(frozenset(re.findall(r"\S+:\d+", words) or [words]), words)
    return list(by_lines.values())


def _with_clues(kind: str, message: str, lines: list[str]) -> Finding:
    return Finding(kind, ". ".join([message, *(line[0].upper() + line[1:] for line in lines[:1])]), tuple(lines[1:]))
