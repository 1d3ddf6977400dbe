"""Judges one output in memory. `run`, `diff`, `show`, `audit` and `gk.compare` all come through here."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeAlias

from msgspec import Struct

from goldenkit.comparison.explain.diagnosis import diagnose, weaknesses
from goldenkit.comparison.explain.picture import pictures
from goldenkit.comparison.rules.assess import Assessment, assess
from goldenkit.comparison.rules.expect import Expect, compared_mask
from goldenkit.comparison.rules.values import count_marked
from goldenkit.core.dtypes import Array, label
from goldenkit.core.results import Finding, OutputResult, Picture
from goldenkit.core.structs import replace

Inputs: TypeAlias = Callable[[], Mapping[str, Array]]  # a function, since only a failure may need them loaded


class Judgement(Struct, frozen=True, dict=True):
    name: str
    expect: Expect
    before: Array | None  # what the output held ahead of the launch, where that is known
    assessment: Assessment
    inputs: Inputs

    @property
    def ok(self) -> bool:
        return self.assessment.ok

    def findings(self, unwritten: Mapping[str, Array] | None = None) -> tuple[Finding, ...]:
        """Explains a failure, or warns of a lenient pass. `unwritten` masks, by field, what no launch wrote."""
        if self.ok and not unwritten:
            return tuple(weaknesses(self.name, self.assessment))
        sources = {f"input {name}": array for name, array in self.inputs().items()}
        if self.expect.start is not None and self.before is not None:
            sources = {"its start content": self.before, **sources}
        found = diagnose(self.name, self.assessment, sources, unwritten, self.expect.axes or ())
        return tuple(replace(finding, subject=self.name) for finding in found)

    @cached_property
    def pictures(self) -> tuple[Picture, ...]:
        return pictures(self.assessment, self.before)

    def result(self, *, drawn: bool) -> OutputResult:
        assessment, result = self.assessment, passing_result(self.name, self.expect, self.assessment.used)
        used = result.tolerance_used if self.ok else None
        return replace(result, wrong=assessment.wrong, tolerance_used=used, pictures=self.pictures if drawn else ())


def judge_output(
    name: str, output: Array, expect: Expect, inputs: Inputs = dict, poison: Array | None = None
) -> Judgement:
    """`output` has the golden's dtype and shape. `poison` is what it began as, if `expect` gives it no start."""
    start = inputs().get(expect.start) if isinstance(expect.start, str) else expect.start
    before = poison if start is None else start
    return Judgement(name, expect, before, assess(output, expect, before), inputs)


def passing_result(name: str, expect: Expect, used: float) -> OutputResult:
    golden, compared = expect.array, count_marked(compared_mask(expect))
    return OutputResult(name, label(golden.dtype), golden.shape, expect.rule, compared, 0, used, axes=expect.axes)


def nothing_compared(name: str) -> str:
    return f"where= leaves no element of {name} to compare"
