"""How much a rule lets through, in a form in which two rules can be set against each other."""

from collections.abc import Iterator

import numpy as np

from goldenkit.comparison.rules import pto
from goldenkit.comparison.rules.assess import Part
from goldenkit.comparison.rules.elements import BoundRule
from goldenkit.comparison.rules.language import Rule
from goldenkit.comparison.rules.values import finite_part, step_towards, widen
from goldenkit.core.dtypes import Array, DType, scalar
from goldenkit.core.words import counted

# Outputs and their goldens, for which no distance decides.
_ODD_PAIRS = {
    "a NaN in place of a number": (np.nan, 1.0),
    "an Inf in place of a number": (np.inf, 1.0),
    "a number in place of a NaN": (1.0, np.nan),
    "a number in place of an Inf": (1.0, np.inf),
    "the other zero": (-0.0, 0.0),
}


@np.errstate(all="ignore")
def allowance(part: Part) -> Array:
    """Returns the largest error that each element may have, flat. It serves reports, and no verdict on an output."""
    golden, atol = part.golden.reshape(-1), part.atol.reshape(-1).astype(np.float64)
    size, limit = np.abs(finite_part(widen(golden))), part.bound.limit
    if part.bound.by_bits:
        return np.zeros(golden.size)
    if part.rule.name == "pto":
        allowed = float(pto.eps_of(part.rule)) * np.maximum(1, size)
    else:
        absolute, relative = float(limit.atol), limit.rtol * size
        allowed = np.maximum(absolute, relative) if limit.larger_of_both else absolute + relative
    if limit.steps:
        allowed = np.maximum(allowed, _reach(size, golden.dtype, limit.steps))
    return np.asarray(allowed + atol if scalar(golden.dtype).inexact else np.floor(allowed + atol))


def _reach(size: Array, dtype: DType, steps: int) -> Array | float:
    """Returns how far that many steps lead away from zero, where they are longest."""
    if not scalar(dtype).inexact:
        return float(steps)
    real = np.zeros((), dtype).real.dtype
    furthest = np.full(size.shape, scalar(dtype).limits.max, real)
    return np.asarray(widen(step_towards(size.astype(real), furthest, steps)) - widen(size.astype(real)))


def concessions(old: Rule, new: Rule, dtype: DType, size: int) -> Iterator[str]:
    """Words what the new rule lets through and the old did not, apart from larger errors."""
    before, now = (_outliers(rule, size) for rule in (old, new))
    if now > before:
        yield f"allows {counted(now, 'wrong element')}"
    if old.options.get("differ", 1) < new.options.get("differ", new.name not in ("exact", "bits")):
        yield "lets more elements differ"
    if old.name == new.name == "pto" and new.options.get("zeros", 1000) > old.options.get("zeros", 1000):
        yield "allows more zeros"
    if scalar(dtype).kind == "float":
        with np.errstate(all="ignore"):
            output, golden = np.array([*_ODD_PAIRS.values()]).T.astype(dtype, order="C")
        failed, fails = (
            BoundRule.of(rule, golden).wrong_pairs(output, golden, np.zeros(golden.size)) for rule in (old, new)
        )
        yield from (f"passes {words}" for words, lost in zip(_ODD_PAIRS, failed & ~fails, strict=True) if lost)


def _outliers(rule: Rule, size: int) -> int:
    return int(min(size, pto.allowed_errors(rule, size) if rule.name == "pto" else rule.options.get("allowed", 0)))
