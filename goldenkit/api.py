"""`gk.compare` and `gk.assert_matches`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from goldenkit.backends.user_arrays import cleared_on_device
from goldenkit.core.dtypes import as_array
from goldenkit.core.errors import InvalidValueError
from goldenkit.explain.diagnosis import diagnose, weaknesses
from goldenkit.rules.assess import assess
from goldenkit.rules.expect import Expect, changed, form


@dataclass(frozen=True)
class Comparison:
    ok: bool
    wrong: int  # elements; a preset that allows outliers can be ok with some
    tolerance_used: float | None  # the largest error over its limit; None unless ok
    diagnosis: str  # for people; empty when there is nothing to say

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.diagnosis or "output matches the golden"


def compare(output: Any, golden: Any, rule: str | Mapping[str, str] | None = None) -> Comparison:
    """Judges `output` against `golden`, an array or an `Expect`. `rule` replaces the default or the Expect's own.

    A different shape or dtype is never ok, and nothing broadcasts. Byte order and memory layout do not matter.
    It takes NumPy, CuPy and PyTorch arrays. Two on one GPU are downloaded only if they may not match.
    """
    if (used := cleared_on_device(output, golden, rule)) is not None:
        return Comparison(True, 0, used, "")
    expect = golden if isinstance(golden, Expect) else Expect(golden)
    if rule is not None:
        expect = changed(expect, rule=rule)
    output = as_array(output)
    if form(output) != form(expect.array):
        difference = "shape" if output.shape != expect.array.shape else "dtype"
        message = f"output: the {difference} differs: it is {form(output)}, but the golden is {form(expect.array)}"
        return Comparison(False, max(output.size, expect.array.size, 1), None, message)
    before = None if isinstance(expect.start, str) else expect.start
    if expect.untouched is not None and before is None:
        raise InvalidValueError("outside a run, untouched= needs the buffer's first content: give start= an array.")
    assessment = assess(output, expect, before)
    sources = {} if before is None else {"its start content": before}
    findings = [*diagnose("output", assessment, sources), *weaknesses("output", assessment)]
    used = assessment.used if assessment.ok else None
    return Comparison(assessment.ok, assessment.wrong, used, "\n".join(map(str, findings)))


def assert_matches(output: Any, golden: Any, rule: str | Mapping[str, str] | None = None) -> None:
    """As `compare`, but raises AssertionError with the diagnosis."""
    __tracebackhide__ = True
    result = compare(output, golden, rule)
    if not result.ok:
        raise AssertionError(result.diagnosis)
