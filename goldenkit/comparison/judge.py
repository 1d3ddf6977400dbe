"""Applies one rule to flat arrays of one scalar dtype."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from goldenkit.comparison.limits import Limit, limit_of
from goldenkit.comparison.rules import PRESETS, Rule
from goldenkit.comparison.values import CHUNK, beyond_float64, finite_part, same_bits, step_towards, steps_apart, widen
from goldenkit.dtypes import Array, scalar

_PTO_ZERO = np.float32(1e-6)


@dataclass(frozen=True)
class Verdict:
    ok: bool
    wrong: Array  # a mask; a preset may allow some
    used: float  # the largest error over its limit, among the elements that pass
    reason: str = ""  # set when the array as a whole breaks the rule


class Judge:
    """A rule bound to the golden values that it will judge. `atol` is always float64 and as long as the pairs."""

    def __init__(self, rule: Rule, golden: Array) -> None:
        self.rule = rule
        self.limit = limit_of(rule, golden)
        self._by_bits = rule.name == "bits" or (rule.name == "ck" and scalar(golden.dtype).name == "float4_e2m1fn")

    def pairs(self, output: Array, golden: Array, atol: Array) -> tuple[Array, float]:
        """Which pairs are wrong, and the most tolerance that a right one used."""
        if self._by_bits:
            return ~same_bits(output, golden), 0.0
        wrong, most = np.zeros(golden.size, bool), 0.0
        for start in range(0, golden.size, CHUNK):
            span = slice(start, start + CHUNK)
            # Some presets reject a NaN or Inf even against itself.
            suspect = slice(None) if self.rule.name in PRESETS else ~same_bits(output[span], golden[span])
            with np.errstate(all="ignore"):
                failed, used = self._chunk(output[span][suspect], golden[span][suspect], atol[span][suspect])
            wrong[span][suspect] = failed
            most = max(most, float(used.max(initial=0.0, where=~failed & np.isfinite(used))))
        return wrong, most

    def verdict(self, output: Array, golden: Array, atol: Array) -> Verdict:
        wrong, used = self.pairs(output, golden, atol)
        count, options = int(np.count_nonzero(wrong)), self.rule.options
        if self.rule.name == "pto":
            return _pto_verdict(self.rule, output, golden, Verdict(not count, wrong, used))
        if "differ" in options and not count:
            unequal, _ = Judge(Rule("exact", {}, "exact"), golden).pairs(
                output, golden, np.broadcast_to(0.0, atol.shape)
            )
            differing = int(np.count_nonzero(unequal))
            allowed = int(Fraction(repr(options["differ"])) * golden.size)
            if differing > allowed:
                return Verdict(False, unequal, used, f"each is close enough, but only {allowed} may differ at all")
            used = max(used, differing / max(allowed, 1))
        return Verdict(count <= options.get("allowed", 0), wrong, used)

    def _chunk(self, output: Array, golden: Array, atol: Array) -> tuple[Array, Array]:
        if self.rule.name == "pto":
            return _pto_errors(self.rule, output, golden, atol)
        wrong, used = _over_limit(self.limit, output, golden, atol, extended=False)
        extreme = beyond_float64(output, golden)
        if extreme.any():
            wrong[extreme], used[extreme] = _over_limit(
                self.limit, output[extreme], golden[extreme], atol[extreme], extended=True
            )
        return wrong, used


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


def _single(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return values.astype(np.complex64 if scalar(values.dtype).kind == "complex" else np.float32)


def _pto_eps(rule: Rule) -> np.float32:
    with np.errstate(over="ignore"):
        return np.float32(rule.options.get("eps", 1e-3))


def _pto_errors(rule: Rule, output: Array, golden: Array, atol: Array) -> tuple[Array, Array]:
    got, wanted, eps = _single(output), _single(golden), _pto_eps(rule)
    error = np.maximum(np.abs(wanted - got) - atol.astype(np.float32), 0)
    relative = error / np.abs(wanted)
    wrong = ((error > eps) & (relative > eps)) | (np.isnan(got) != np.isnan(wanted))
    return wrong, np.minimum(error, relative) / eps


def _pto_verdict(rule: Rule, output: Array, golden: Array, errors: Verdict) -> Verdict:
    with np.errstate(over="ignore"):
        allowed = rule.options.get("allowed") or np.floor(float(np.float32(golden.size) * _pto_eps(rule)))
    zeros = (np.abs(_single(output)) <= _PTO_ZERO) & (np.abs(_single(golden)) > _PTO_ZERO)
    most_zeros = rule.options.get("zeros", 1000)
    if np.count_nonzero(zeros) > most_zeros:
        reason = f"more than {most_zeros} are zero where the golden is not"
        return Verdict(False, errors.wrong | zeros, errors.used, reason)
    return Verdict(bool(np.count_nonzero(errors.wrong) <= allowed), errors.wrong, errors.used)
