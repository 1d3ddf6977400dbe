"""Words the tally of a case's launches as its result."""

from collections.abc import Iterator, Sequence

from goldenkit.check.execution import Execution, Unwritten
from goldenkit.check.repeats import Repeats
from goldenkit.comparison.judge import passing_result
from goldenkit.core.results import CaseResult, Finding, OutputResult, Status
from goldenkit.core.structs import replace


class ResultBuilder:
    """It is asked when the first launch fails, in case the worker then dies, and again at the end."""

    def __init__(self, notes: Sequence[str] = (), *, draw_passes: bool = False) -> None:
        self.notes, self._draw_passes = list(notes), draw_passes
        self.causes: list[Finding] = []
        self._diagnosis: tuple[Finding, ...] = ()  # kept, since it can take seconds to work out

    def result(self, repeats: Repeats, last: Finding | None = None, status: Status = Status.PASS) -> CaseResult:
        """`status` holds unless a launch failed. `last` is what cut the launches short."""
        if repeats.shown and repeats.failed and (repeats.unwritten or not self._diagnosis):
            self._diagnosis = tuple(_diagnosis(repeats.shown, repeats.unwritten))
        findings = [
            *repeats.faults.values(),
            *self.causes,
            *self._diagnosis,
            *([last] if last else []),
        ]
        status = Status.FAIL if repeats.failed else status
        if status is Status.PASS:
            findings += (warning for warnings in repeats.warnings.values() for warning in warnings)
        else:
            findings[:1] = (finding.led_by(repeats.runner.configuration) for finding in findings[:1])
        races = [clue for clue in repeats.conflicts.values() if clue.is_race and status is Status.PASS]
        harmless = (f"a race that changed no result: {clue.describe()}" for clue in races)
        unsteady = repeats.runner.held_to_first if repeats.failed else []
        bases = (f"{name} had no golden, so each launch was held to the first" for name in unsteady)
        notes = tuple(dict.fromkeys([*self.notes, *repeats.runner.notes, *harmless, *bases]))
        outputs = tuple(self._outputs(repeats, repeats.shown, status)) if repeats.shown else ()
        result = CaseResult(repeats.runner.subject.name, status, tuple(findings), notes, outputs, repeats.count)
        return replace(result, kernels=tuple(dict.fromkeys(source.name for source in repeats.runner.sources)))

    def _outputs(self, repeats: Repeats, execution: Execution, status: Status) -> Iterator[OutputResult]:
        for name, expect in execution.tensors.outputs.items():
            may_differ = not execution.cleared or execution.cleared[name] > 0
            drawn = repeats.failed or (self._draw_passes and may_differ)
            on_device = execution.cleared and not drawn
            result = passing_result(name, expect, 0.0) if on_device else execution.judgements[name].result(drawn=drawn)
            yield replace(result, tolerance_used=repeats.used[name] if status is Status.PASS else None)


def held_only_to_itself(snapshot: str) -> str:
    """Words the note of a command that tries a case on inputs for which nothing is recorded."""
    return f"{snapshot} is a snapshot, so on other inputs its values need only be the same in each launch"


def _diagnosis(execution: Execution, unwritten: Unwritten) -> Iterator[Finding]:
    for name, judgement in execution.judgements.items():
        if unwritten.of(name) or not judgement.ok:
            yield from judgement.findings(unwritten.of(name))
    yield from execution.invariants
