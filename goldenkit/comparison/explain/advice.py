"""Finds the rule that would pass a failure which rounding alone could explain."""

import math
from collections.abc import Iterator

import numpy as np

from goldenkit.comparison.rules.assess import Part
from goldenkit.comparison.rules.auto import PAIRS
from goldenkit.comparison.rules.language import parse_rule
from goldenkit.comparison.rules.values import root_mean_square, steps_apart, widen
from goldenkit.core.dtypes import scalar
from goldenkit.core.structs import replace

# Errors beyond this many times the dtype's default eps are no longer put down to rounding.
_PLAUSIBLE = 8


def passing_rule(part: Part) -> str | None:
    if part.rule.name in PAIRS:  # its limits are part of its atol, and would count for any other rule
        return None
    return next((text for text in _candidates(part) if replace(part, rule=parse_rule(text)).marks.ok), None)


def _candidates(part: Part) -> Iterator[str]:
    row = scalar(part.golden.dtype)
    output, golden = part.output[part.marks.wrong], part.golden[part.marks.wrong]
    got, wanted = widen(output, extended=True), widen(golden, extended=True)
    if not row.inexact or not (np.isfinite(got).all() and np.isfinite(wanted).all()):
        return
    yield "exact"
    if not row.eps:
        differing = np.count_nonzero(part.picked(widen(part.output) != widen(part.golden)))
        share = differing / np.count_nonzero(part.compared)
        if steps_apart(output, golden).max() == 1 and share <= 0.05:
            yield f"ulp:1,differ={_rounded_up(share)}"
        return
    yield "default"
    error, size = np.abs(got - wanted), np.abs(wanted)
    typical = root_mean_square(part.picked(part.golden))
    if not typical or (error / np.maximum(size, typical)).max() > _PLAUSIBLE * row.eps:
        return
    eps = (error / np.maximum(size, min(typical, np.longdouble(1)))).max()
    if eps <= _PLAUSIBLE * row.eps:
        yield f"default:eps={_rounded_up(float(eps))}"
    else:
        yield f"close:atol={_rounded_up(float((error - row.eps * size).max()))},rtol={row.eps:g}"


def _rounded_up(number: float) -> str:
    """Rounds up to two digits."""
    if not 1e-300 < number < 1e300:
        return "0"
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return f"{(math.floor(number / unit) + 1) * unit:.2g}"
