"""Makes the launches by which a case is judged, and keeps the tally of them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import cast

import numpy as np

from goldenkit.backends import BACKENDS
from goldenkit.check.execution import Execution, Unwritten
from goldenkit.check.runner import Runner
from goldenkit.comparison.explain.regions import index_text
from goldenkit.comparison.rules.expect import compared_mask
from goldenkit.comparison.rules.values import count_marked, same_bits
from goldenkit.core.errors import TooLargeError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.structs import replace
from goldenkit.core.words import counted, listed
from goldenkit.device.clues import Clue, ClueKind, with_clues
from goldenkit.device.conditions import SHARED, STANDARD_LAUNCHES, Conditions, Witness


class Repeats:
    """The executions by which a subject is judged, and the tally of them."""

    def __init__(
        self,
        runner: Runner,
        on_failure: Callable[["Repeats", Execution], object] = lambda *_: None,
        before_each: Callable[[], object] = lambda: None,
    ) -> None:
        """`on_failure` is called once, for the first execution that fails."""
        self.runner, self._on_failure, self._before_each = runner, on_failure, before_each
        self.count = self.failures = 0
        self.shown: Execution | None = None  # the first that failed, else the last
        self.failed = False
        self.varied: Execution | None = None  # one whose result is unlike the shown one's
        self.unsteady = False  # launches under equal conditions got different verdicts
        self.unwritten = self._nothing_unwritten()
        self.faults: dict[tuple[Kind, str], Finding] = {}
        self.warnings: dict[str, tuple[Finding, ...]] = {}  # by output
        self.used = dict.fromkeys(runner.tensors.outputs, 0.0)  # the largest share of each output's tolerance
        self.conflicts: dict[str, Clue] = {}  # races, and meetings at flags, by subject
        self.witnesses: dict[Witness, Clue] = {}
        self._unlike: dict[str, Clue] = {}  # the configurations whose results are far from the first one's
        self._passed: dict[Conditions, bool] = {}

    def _nothing_unwritten(self) -> Unwritten:
        # Without golden(), the mask is goldenkit's own, and not the user's word that an element may hold anything.
        return Unwritten(self.runner.tensors.outputs, masked_too=not self.runner.subject.has_golden)

    def make_round(self) -> None:
        for first in self._configurations(STANDARD_LAUNCHES[0]):
            self._make_round([replace(each, configuration=first.configuration) for each in STANDARD_LAUNCHES])
        if self.runner.triton.tuned and not self.failed:
            self.make(replace(STANDARD_LAUNCHES[0], tuning=True))
        for choice, clue in self._unlike.items():
            if choice not in self.runner.triton.chosen and self.shown and not self.failed:
                message = (
                    f"{clue.describe()}. No launch could be made with it, since the wrapper keeps its first choice"
                )
                self.faults[Kind.AUTOTUNE, choice] = Finding(Kind.AUTOTUNE, message)
                self._fail(self.shown)

    def make_only(self, conditions: Conditions) -> None:
        """Makes one launch of each configuration, in place of a round."""
        for each in self._configurations(conditions):
            self.make(each)

    def _configurations(self, conditions: Conditions) -> Iterator[Conditions]:
        """Stays with the first configuration that fails, since all that is then learnt must be about that one."""
        if self.shown and self.failed:
            yield replace(conditions, configuration=self.shown.conditions.configuration)
        yield from takewhile(lambda _: not self.failed, self.runner.in_each_configuration(conditions))

    def _make_round(self, standard: list[Conditions]) -> None:
        unwritten, witnesses = self._nothing_unwritten(), dict[Witness, tuple[Clue, Execution]]()
        kinds = set[ClueKind]()
        for conditions in standard:
            execution = self.make(conditions)
            kinds.update(clue.kind for clue in execution.clues)
            unwritten.add(execution)
            for clue in execution.clues:
                if clue.witness:
                    witnesses.setdefault(clue.witness, (clue, execution))
            open_kinds = kinds if conditions.is_first else kinds - {ClueKind.REVERSE_MAY_DIFFER}
            if not open_kinds and self._settles_it(unwritten):
                return
        # Zero is the one value that no poison is below, when shared memory holds an unsigned minimum.
        if not self.failed and any(clue.kind is ClueKind.UNSET_SHARED for clue in execution.clues):
            execution = self.make(replace(execution.conditions, zeroed=frozenset([SHARED])))
        if unwritten and not self.unwritten:
            self.unwritten = unwritten
            self._fail(execution)
        for witness, (clue, usual) in witnesses.items():
            self.witnesses[witness] = clue
            if not self.failed:
                self._put_to_the_oracle(clue, usual)

    def _settles_it(self, unwritten: Unwritten) -> bool:
        """Tells whether, with no clue left open, no other order or poison could give another result. Only sim knows."""
        runner = self.runner
        if self.failed or not BACKENDS[runner.backend.name].observes:
            return False
        is_unseen = runner.ran_host_code or runner.is_exposed or runner.made_tensors
        is_compared = runner.subject.is_deterministic or runner.held_to_first
        return not (unwritten.has_suspects or is_unseen or is_compared)

    def _put_to_the_oracle(self, clue: Clue, usual: Execution) -> None:
        """Executes the subject with a witness applied. A result that differs and is right too stays a note."""
        execution = self.make(replace(usual.conditions, witness=clue.witness, is_first=False))
        if execution.ok and clue.is_race and (names := self.runner.unjudged_differences(usual, execution)):
            how = cast(Witness, clue.witness).replay.value
            message = f"{listed(names)} differs, in elements of which check() says nothing, when {how}"
            execution.faults += (with_clues(Kind.RACE, message, [clue.describe()]),)
            self.faults[Kind.RACE, clue.subject] = execution.faults[-1]
            self._fail(execution)

    def make(self, conditions: Conditions) -> Execution:
        self._before_each()
        execution = self.runner.launch(conditions)
        # Two configurations may round differently.
        if self.shown and self.shown.conditions.configuration != conditions.configuration:
            self.shown = None
        if self.shown and self.shown.ok and execution.ok and self.runner.subject.is_deterministic:
            execution.faults += tuple(_unequal_bytes(self.shown, execution, self.runner.subject.without_golden))
        self._note_conflicts(execution)
        self.count += 1
        self.failures += not execution.ok
        self.unsteady |= self._passed.setdefault(conditions, execution.ok) != execution.ok
        for finding in execution.faults:
            self.faults.setdefault((finding.kind, finding.subject), finding)
        for name, used in self.used.items():
            self.used[name] = max(
                used, execution.cleared[name] if execution.cleared else execution.assessments[name].used
            )
            if execution.ok and not execution.cleared and not self.warnings.get(name):
                self.warnings[name] = execution.judgements[name].findings()[:1]
        if self.shown and not self.varied and (self.failed or not execution.ok) and execution.differs_from(self.shown):
            self.varied = execution if self.failed else self.shown
        if not self.failed:
            self.shown = execution
        if not execution.ok:
            self._fail(execution)
        return execution

    def _note_conflicts(self, execution: Execution) -> None:
        for clue in execution.clues:
            if clue.kind is ClueKind.CONFIGURATION and clue.is_race:
                self._unlike[clue.subject] = clue
            if clue.witness or clue.kind is ClueKind.CONFIGURATION:
                continue
            if (clue.is_replayable or clue.is_race) and (
                clue.is_race > self.conflicts.setdefault(clue.subject, clue).is_race
            ):
                self.conflicts[clue.subject] = clue
            if clue.kind is ClueKind.UNCHECKED:
                raise TooLargeError(f"{clue.describe()}. Make the case smaller.")
            if self.runner.subject.races_fail and clue.is_race:
                execution.faults += (Finding(Kind.RACE, clue.describe(), subject=clue.subject),)

    def _fail(self, execution: Execution) -> None:
        if not self.failed:
            self.failed, self.shown = True, execution
            self._on_failure(self, execution)


def _unequal_bytes(earlier: Execution, later: Execution, without_golden: Sequence[str]) -> Iterator[Finding]:
    for name, expect in later.tensors.outputs.items():
        counts = compared_mask(expect)
        if name in without_golden:  # all but the poison that neither launch wrote over
            left = [same_bits(each.outputs[name], each.before[name]) for each in (earlier, later)]
            counts = ~(left[0] & left[1])
        unequal = np.asarray(counts & ~same_bits(earlier.outputs[name], later.outputs[name]))
        if unequal.any():
            first = index_text(int(unequal.argmax()), unequal.shape)
            amount = f"{counted(count_marked(unequal), 'element')}, the first at {first}"
            message = f"{name}: two launches differ in {amount}, though the operation says deterministic = True"
            yield Finding(Kind.NONDETERMINISTIC, message, subject=name)
