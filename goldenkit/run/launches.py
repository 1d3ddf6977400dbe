"""Makes the launches by which a case is judged, and keeps the tally of them."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile

import numpy as np
from msgspec.structs import replace

from goldenkit.backends.conditions import SHARED, STANDARD_LAUNCHES, Conditions
from goldenkit.backends.interface import Clue, NoWitnessError
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.words import counted
from goldenkit.explain.regions import index_text
from goldenkit.rules.expect import compared_mask
from goldenkit.rules.values import count_marked, same_bits
from goldenkit.run.rig import Rig
from goldenkit.run.trial import Trial
from goldenkit.run.unwritten import Unwritten
from goldenkit.workers.messages import KEEP_THIS_LAUNCH, NEXT_LAUNCH


class Launches:
    def __init__(self, rig: Rig, on_failure: Callable[["Launches", Trial], object]) -> None:
        """`on_failure` is called once, for the first launch that fails."""
        self.rig, self._on_failure = rig, on_failure
        self.count = self.failures = 0
        self.shown: Trial | None = None  # the first that failed, else the last
        self.failed = False
        self.varied: Trial | None = None  # one whose result is unlike the shown one's
        self.unsteady = False  # launches under equal conditions got different verdicts
        self.unwritten = self._nothing_unwritten()
        self.misconduct: dict[tuple[Kind, str], Finding] = {}
        self.warnings: dict[str, tuple[Finding, ...]] = {}  # by output
        self.used = dict.fromkeys(rig.tensors.outputs, 0.0)  # the largest share of each output's tolerance
        self.conflicts: dict[str, Clue] = {}  # races, and meetings at flags, by subject
        self._passed: dict[Conditions, bool] = {}

    def _nothing_unwritten(self) -> Unwritten:
        # Without golden(), the mask is goldenkit's own, and not the user's word that an element may hold anything.
        return Unwritten(self.rig.tensors.outputs, masked_too=not self.rig.case.has_golden)

    def make_round(self) -> None:
        for first in self._configurations(STANDARD_LAUNCHES[0]):
            self._make_round([replace(each, configuration=first.configuration) for each in STANDARD_LAUNCHES])
        if self.rig.triton.tuned and not self.failed:
            self.make(replace(STANDARD_LAUNCHES[0], tuning=True))

    def make_only(self, conditions: Conditions) -> None:
        """Makes one launch of each configuration, in place of a round."""
        for each in self._configurations(conditions):
            self.make(each)

    def _configurations(self, conditions: Conditions) -> Iterator[Conditions]:
        """Stays with the first configuration that fails, since all that is then learnt must be about that one."""
        if self.shown and self.failed:
            yield replace(conditions, configuration=self.shown.conditions.configuration)
        yield from takewhile(lambda _: not self.failed, self.rig.in_each_configuration(conditions))

    def _make_round(self, standard: list[Conditions]) -> None:
        unwritten = self._nothing_unwritten()
        for conditions in standard:
            trial = self.make(conditions)
            unwritten.add(trial)
        # Zero is the one value that no poison is below, when shared memory holds an unsigned minimum.
        if not self.failed and any(clue.kind == "unset-shared" for clue in trial.clues):
            trial = self.make(replace(trial.conditions, zeroed=frozenset([SHARED])))
        if unwritten and not self.unwritten:
            self.unwritten = unwritten
            self._fail(trial)
        for conditions in standard[:2]:
            if self.conflicts and not self.failed:
                with suppress(NoWitnessError):
                    self.make(replace(conditions, stale=frozenset(self.conflicts)))

    def make(self, conditions: Conditions) -> Trial:
        os.write(1, NEXT_LAUNCH)
        trial = self.rig.launch(conditions)
        # Two configurations may round differently.
        if self.shown and self.shown.conditions.configuration != conditions.configuration:
            self.shown = None
        if self.shown and self.shown.ok and trial.ok and self.rig.case.is_deterministic:
            trial.misconduct += tuple(_unequal_bytes(self.shown, trial, self.rig.case.left_to_check(trial.tensors)))
        self._note_conflicts(trial)
        self.count += 1
        self.failures += not trial.ok
        self.unsteady |= self._passed.setdefault(conditions, trial.ok) != trial.ok
        for finding in trial.misconduct:
            self.misconduct.setdefault((finding.kind, finding.subject), finding)
        for name, used in self.used.items():
            self.used[name] = max(used, trial.cleared[name] if trial.cleared else trial.assessments[name].used)
            if trial.ok and not trial.cleared and not self.warnings.get(name):
                self.warnings[name] = trial.judgements[name].findings()[:1]
        if self.shown and not self.varied and (self.failed or not trial.ok) and trial.differs_from(self.shown):
            self.varied = trial if self.failed else self.shown
        if not self.failed:
            self.shown = trial
        if not trial.ok:
            self._fail(trial)
        return trial

    def _note_conflicts(self, trial: Trial) -> None:
        for clue in trial.clues:
            if (clue.may_be_stale or clue.is_race) and (
                clue.is_race > self.conflicts.setdefault(clue.subject, clue).is_race
            ):
                self.conflicts[clue.subject] = clue
            if self.rig.races_fail and clue.kind == "unchecked":
                raise UnsupportedError(f"{clue.describe()}. Make the case smaller, or leave out --races strict.")
            if self.rig.races_fail and clue.is_race:
                trial.misconduct += (Finding(Kind.RACE, clue.describe(), subject=clue.subject),)

    def _fail(self, trial: Trial) -> None:
        if not self.failed:
            self.failed, self.shown = True, trial
            os.write(1, KEEP_THIS_LAUNCH)
            self._on_failure(self, trial)


def _unequal_bytes(earlier: Trial, later: Trial, left_to_check: list[str]) -> Iterator[Finding]:
    for name, expect in later.tensors.outputs.items():
        counts = compared_mask(expect)
        if name in left_to_check:  # all but the poison that neither launch wrote over
            left = [same_bits(each.outputs[name], each.before[name]) for each in (earlier, later)]
            counts = ~(left[0] & left[1])
        unequal = np.asarray(counts & ~same_bits(earlier.outputs[name], later.outputs[name]))
        if unequal.any():
            first = index_text(int(unequal.argmax()), unequal.shape)
            amount = f"{counted(count_marked(unequal), 'element')}, the first at {first}"
            message = f"{name}: two launches differ in {amount}, though the operation says deterministic = True"
            yield Finding(Kind.NONDETERMINISTIC, message, subject=name)
