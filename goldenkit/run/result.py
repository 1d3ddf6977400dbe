"""Words the tally of a case's launches as its result."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from goldenkit.core.results import CaseResult, Finding, OutputResult, Status
from goldenkit.judge.output import passing_result
from goldenkit.run.launches import Launches
from goldenkit.run.trial import Trial
from goldenkit.run.unwritten import Unwritten


class ResultBuilder:
    """It is asked when the first launch fails, in case the worker then dies, and again at the end."""

    def __init__(self, notes: Sequence[str] = (), *, draw_passes: bool = False) -> None:
        self.notes, self._draw_passes = list(notes), draw_passes
        self.causes: list[Finding] = []
        self._diagnosis: tuple[Finding, ...] = ()  # kept, since it can take seconds to work out

    def result(self, launches: Launches, last: Finding | None = None, status: Status = Status.PASS) -> CaseResult:
        """`status` holds unless a launch failed. `last` is what cut the launches short."""
        if launches.shown and launches.failed and (launches.unwritten or not self._diagnosis):
            self._diagnosis = tuple(_diagnosis(launches.shown, launches.unwritten))
        findings = [
            *launches.misconduct.values(),
            *self.causes,
            *self._diagnosis,
            *([last] if last else []),
        ]
        status = Status.FAIL if launches.failed else status
        if status is Status.PASS:
            findings += (warning for warnings in launches.warnings.values() for warning in warnings)
        else:
            findings[:1] = (finding.led_by(launches.rig.configuration) for finding in findings[:1])
        races = [clue for clue in launches.conflicts.values() if clue.is_race and status is Status.PASS]
        harmless = (f"a race that changed no result: {clue.describe()}" for clue in races)
        unsteady = launches.rig.held_to_first if launches.failed else []
        bases = (f"{name} had no golden, so each launch was held to the first" for name in unsteady)
        notes = tuple(dict.fromkeys([*self.notes, *launches.rig.notes, *harmless, *bases]))
        outputs = tuple(self._outputs(launches, launches.shown, status)) if launches.shown else ()
        return CaseResult(launches.rig.case.id, status, tuple(findings), notes, outputs, launches.count)

    def _outputs(self, launches: Launches, trial: Trial, status: Status) -> Iterator[OutputResult]:
        for name, expect in trial.tensors.outputs.items():
            may_differ = not trial.cleared or trial.cleared[name] > 0
            drawn = launches.failed or (self._draw_passes and may_differ)
            on_device = trial.cleared and not drawn
            result = passing_result(name, expect, 0.0) if on_device else trial.judgements[name].result(drawn=drawn)
            yield replace(result, tolerance_used=launches.used[name] if status is Status.PASS else None)


def held_only_to_itself(snapshot: str) -> str:
    """Words the note of a command that tries a case on inputs for which nothing is recorded."""
    return f"{snapshot} is a snapshot, so on other inputs its values need only be the same in each launch"


def _diagnosis(trial: Trial, unwritten: Unwritten) -> Iterator[Finding]:
    for name, judgement in trial.judgements.items():
        if unwritten.of(name) or not judgement.ok:
            yield from judgement.findings(unwritten.of(name))
    yield from trial.invariants
