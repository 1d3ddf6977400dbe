"""Applies one rule to flat arrays of one scalar dtype, whole or piece by piece."""

from collections.abc import Callable
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from msgspec import Struct

from goldenkit.comparison.rules import pto
from goldenkit.comparison.rules.chunks import CHUNK, in_parallel, known_identical, spans
from goldenkit.comparison.rules.language import PRESETS, Rule
from goldenkit.comparison.rules.limits import PLAINLY_BEYOND, PLAINLY_WITHIN, Limit, limit_of
from goldenkit.comparison.rules.values import (
    beyond_float64,
    count_marked,
    finite_part,
    root_mean_square,
    same_bits,
    step_towards,
    steps_apart,
    widen,
)
from goldenkit.core.dtypes import Array, DType, scalar
from goldenkit.core.structs import replace

_EXACT = Rule("exact", {}, "exact")


class Tally(Struct, frozen=True):
    """Counts over some pairs. The tallies of an array's pieces add up to the array's."""

    size: int = 0
    wrong: int = 0
    unequal: int = 0  # counted only for a rule with differ=
    zeros: int = 0  # outputs that are zero where the golden is not; counted only for pto
    used: float = 0.0  # the largest error over its limit, among the pairs that pass

    def __add__(self, other: "Tally") -> "Tally":
        counts = self.wrong + other.wrong, self.unequal + other.unequal, self.zeros + other.zeros
        return Tally(self.size + other.size, *counts, max(self.used, other.used))


class Ruling(Struct, frozen=True):
    """Says whether an array passes, given the tally of all its elements."""

    ok: bool
    used: float
    reason: str = ""  # set when the array as a whole breaks the rule
    blames: Literal["wrong", "unequal", "zeros"] = "wrong"


class Marks(Struct, frozen=True):
    """Says which elements of an array break a rule, and whether the array passes all the same."""

    ok: bool
    wrong: Array  # a mask; a preset may allow some
    count: int  # of the mask
    used: float
    reason: str


class BoundRule:
    """A rule bound to the golden values that it will judge. `atol` is as long as the pairs."""

    def __init__(self, rule: Rule, dtype: DType, golden_rms: Callable[[], np.longdouble]) -> None:
        """`golden_rms` is called at most once, and not at all while the outputs equal the goldens."""
        self.rule, self._dtype, self._golden_rms = rule, dtype, golden_rms
        self.by_bits = rule.name == "bits" or (rule.name == "ck" and scalar(dtype).name == "float4_e2m1fn")

    @classmethod
    def of(cls, rule: Rule, golden: Array) -> "BoundRule":
        return cls(rule, golden.dtype, lambda: root_mean_square(golden))

    @cached_property
    def limit(self) -> Limit:
        return limit_of(self.rule, self._dtype, self._golden_rms)

    def marks(self, output: Array, golden: Array, atol: Array) -> Marks:
        wrong, tally = self.tally(output, golden, atol)
        ruling = self.conclude(tally)
        blamed = self.blamed(ruling, output, golden, wrong)
        count = tally.wrong if blamed is wrong else int(np.count_nonzero(blamed))
        return Marks(ruling.ok, blamed, count, ruling.used, ruling.reason)

    def tally(self, output: Array, golden: Array, atol: Array) -> tuple[Array, Tally]:
        """Returns a mask of the pairs that are wrong in themselves, and the counts that `conclude` needs."""
        wrong, tally = self._elements(output, golden, atol)
        if "differ" in self.rule.options:
            tally = replace(tally, unequal=int(np.count_nonzero(_unequal(output, golden))))
        if self.rule.name == "pto":
            tally = replace(tally, zeros=int(np.count_nonzero(pto.zeros(output, golden))))
        return wrong, tally

    def conclude(self, tally: Tally) -> Ruling:
        options = self.rule.options
        if self.rule.name == "pto":
            if tally.zeros > (most := options.get("zeros", 1000)):
                return Ruling(False, tally.used, f"more than {most} are zero where the golden is not", "zeros")
            return Ruling(tally.wrong <= pto.allowed_errors(self.rule, tally.size), tally.used)
        if "differ" in options and not tally.wrong:
            allowed = int(Fraction(repr(options["differ"])) * tally.size)
            if tally.unequal > allowed:
                reason = f"each is close enough, but only {allowed} may differ at all"
                return Ruling(False, tally.used, reason, "unequal")
            return Ruling(True, max(tally.used, tally.unequal / max(allowed, 1)))
        ok = tally.wrong <= options.get("allowed", 0)
        if not ok and "eps" in options and not scalar(self._dtype).inexact:
            return Ruling(False, tally.used, "eps is for floats; integers are compared exactly")
        return Ruling(ok, tally.used)

    def blamed(self, ruling: Ruling, output: Array, golden: Array, wrong: Array) -> Array:
        """Returns the pairs to report, given the mask that `tally` returned for them."""
        if ruling.blames == "unequal":
            return _unequal(output, golden)
        return wrong | pto.zeros(output, golden) if ruling.blames == "zeros" else wrong

    def wrong_pairs(self, output: Array, golden: Array, atol: Array) -> Array:
        return self._elements(output, golden, atol)[0]

    def _elements(self, output: Array, golden: Array, atol: Array) -> tuple[Array, Tally]:
        wrong, pieces = np.zeros(golden.size, bool), spans(golden.size)
        # Some presets reject a NaN or Inf even against itself.
        trusts_equal = self.rule.name not in PRESETS
        if trusts_equal:
            identical = in_parallel(lambda span: known_identical(output[span], golden[span]), pieces)
            pieces = [span for span, same in zip(pieces, identical, strict=True) if not same]
        if not pieces:
            return wrong, Tally(golden.size)
        limit = self.limit
        # Whole numbers with no tolerance are equal exactly when their bits are.
        is_strict = self._dtype.kind in "iu" and limit == Limit() and self.rule.name != "pto"

        def piece(span: slice) -> Tally:
            got, wanted, slack = output[span], golden[span], atol[span]
            if self.by_bits or (is_strict and not count_marked(slack)):
                wrong[span] = ~same_bits(got, wanted)
                return Tally(wrong=int(np.count_nonzero(wrong[span])))
            with np.errstate(all="ignore"):
                most, doubtful = _at_a_glance(limit, got, wanted, slack, wrong[span])
                if doubtful.any():
                    doubtful = doubtful & ~same_bits(got, wanted) if trusts_equal else doubtful
                    pick = slice(None) if doubtful.all() else doubtful
                    failed, used = self._exactly(got[pick], wanted[pick], slack[pick])
                    wrong[span][pick] = failed
                    most = float(used.max(initial=most, where=~failed & np.isfinite(used)))
            return Tally(wrong=int(np.count_nonzero(wrong[span])), used=most)

        return wrong, sum(in_parallel(piece, pieces), Tally(golden.size))

    def _exactly(self, output: Array, golden: Array, atol: Array) -> tuple[Array, Array]:
        atol = atol.astype(np.float64, copy=False)
        if self.rule.name == "pto":
            return pto.errors(self.rule, output, golden, atol)
        wrong, used = _over_limit(self.limit, output, golden, atol, extended=False)
        extreme = beyond_float64(output, golden)
        if extreme.any():
            wrong[extreme], used[extreme] = _over_limit(
                self.limit, output[extreme], golden[extreme], atol[extreme], extended=True
            )
        return wrong, used


def _unequal(output: Array, golden: Array) -> Array:
    return BoundRule.of(_EXACT, golden).wrong_pairs(output, golden, np.broadcast_to(0.0, golden.shape))


@lru_cache(maxsize=4, typed=True)
def _filled(value: np.floating) -> Array:
    return np.full(CHUNK, value)


def _at_a_glance(
    limit: Limit, output: Array, golden: Array, atol: Array, wrong: Array
) -> tuple[float, Array | np.bool_]:
    """Marks in `wrong` the pairs that are well beyond their limits, by a quick look in low precision.

    Returns the tolerance used by those well within, and a mask of the rest. A golden that is no number, an overflow or
    a pair near its limit is left to the exact test.
    """
    if (shares := _shares_of_limit(limit, output, golden, atol)) is None:
        return 0.0, np.True_
    if (most := float(shares.max())) < PLAINLY_WITHIN:
        return most, np.False_
    np.greater(shares, PLAINLY_BEYOND, out=wrong)
    if not most < np.inf:
        wrong &= shares < np.inf
        if limit.demands_finite:
            wrong |= np.isfinite(golden) & ~np.isfinite(output)
    if wrong.all():
        return 0.0, np.False_
    within = shares < PLAINLY_WITHIN
    # A masked maximum takes several times as long. What the product leaves of a NaN or an Inf, fmax passes over.
    return float(np.fmax.reduce(shares * within, initial=0.0)), ~(within | wrong)


def _shares_of_limit(limit: Limit, output: Array, golden: Array, atol: Array) -> Array | None:
    """Returns each error over its limit, or None where low precision cannot be trusted with that."""
    row = scalar(golden.dtype)
    is_all_in_atol = limit.is_per_element and atol.min() > 1e-30
    if row.kind != "float" or not (limit.suits_float32 or is_all_in_atol):
        return None
    working = np.float64 if row.bits == 64 else np.float32
    wanted: Array = golden.astype(working, copy=False)
    error: Array = output.astype(working, copy=False) - wanted
    allowed = np.abs(wanted)
    allowed *= working(limit.rtol)
    if limit.larger_of_both:
        # NumPy's maximum is three times as fast against an array as against a scalar.
        np.maximum(allowed, _filled(working(limit.atol))[: allowed.size], out=allowed)
    else:
        allowed += working(limit.atol)
    if atol.strides[0] or atol[0]:
        allowed += atol
        if not allowed.max() < np.inf:
            return None
    error /= allowed
    return np.abs(error, out=error)


def _over_limit(limit: Limit, output: Array, golden: Array, atol: Array, *, extended: bool) -> tuple[Array, Array]:
    got, wanted = widen(output, extended=extended), widen(golden, extended=extended)
    rejected = _settle_non_finite(limit, got, wanted)
    error = np.abs(got - wanted)
    absolute, relative = error.dtype.type(limit.atol), limit.rtol * np.abs(wanted)
    allowed = (np.maximum(absolute, relative) if limit.larger_of_both else absolute + relative) + atol
    passes, used = error <= allowed, error / allowed
    if limit.steps:
        steps = steps_apart(output, golden)
        reachable = limit.steps_cross_zero or np.signbit(got) == np.signbit(wanted)
        passes |= reachable & (steps <= np.uint64(limit.steps))
        used = np.fmin(used, np.where(reachable, steps / limit.steps, np.inf))
        if atol.any():
            reach = np.abs(finite_part(widen(step_towards(golden, output, limit.steps), extended=extended)) - wanted)
            passes |= reachable & (atol > 0) & (error <= reach + atol)
            used = np.fmin(used, np.where(reachable & (atol > 0), error / (reach + atol), np.inf))
    return rejected | ~passes, np.where(error == 0, 0.0, used).astype(np.float64)


def _settle_non_finite(limit: Limit, got: Array, wanted: Array) -> Array:
    """Judges the components with a NaN or Inf, and zeroes them so that the finite rest can be measured."""
    rejected = np.zeros(got.shape, bool)
    components = [(got.real, wanted.real), (got.imag, wanted.imag)] if got.dtype.kind == "c" else [(got, wanted)]
    for one, other in components:
        special = ~(np.isfinite(one) & np.isfinite(other))
        if special.any():
            rejected[special] |= ~limit.non_finite(one[special], other[special])
            one[special] = other[special] = 0
    return rejected
