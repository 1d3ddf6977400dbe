"""What each tolerance rule allows one element, as data. docs/rules.md states the same in prose."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from goldenkit.comparison.rules.auto import PAIRS
from goldenkit.comparison.rules.language import Rule
from goldenkit.core.dtypes import Array, DType, Scalar, scalar

# Says which (output, golden) pairs pass, among real pairs with a NaN or Inf on either side.
NonFinitePolicy: TypeAlias = Callable[[Array, Array], Array]


def _same_kind(output: Array, golden: Array) -> Array:
    return np.asarray((output == golden) | (np.isnan(output) & np.isnan(golden)))


def _equal(output: Array, golden: Array) -> Array:
    return np.asarray(output == golden)


def _never(output: Array, golden: Array) -> Array:
    return np.zeros(output.shape, bool)


def _te_policy(output: Array, golden: Array) -> Array:
    return np.asarray(np.isnan(output) | ~np.isfinite(golden))


def _trtllm_policy(output: Array, golden: Array) -> Array:
    return np.asarray(np.isfinite(output))


class Limit(Struct, frozen=True):
    atol: float | np.longdouble = 0.0
    rtol: float = 0.0
    larger_of_both: bool = False  # otherwise atol + rtol·|golden|
    steps: int = 0  # values this many places apart also pass
    steps_cross_zero: bool = True
    non_finite: NonFinitePolicy = _same_kind
    is_per_element: bool = False  # the whole limit comes with each element, as its atol

    @property
    def demands_finite(self) -> bool:
        """Tells whether a NaN or Inf always fails against a finite golden."""
        return not self.non_finite(np.array([np.nan, np.inf, -np.inf]), np.zeros(3)).any()

    @property
    def suits_float32(self) -> bool:
        """Tells whether it can be worked out in float32, for any golden, without overflow or a subnormal result."""
        return bool(1e-30 < self.atol < 1e30) and (not self.rtol or 1e-30 < self.rtol <= 0.125) and not self.steps


# A quick test in float32 decides an element only outside these shares of its limit, which leaves room for its rounding.
PLAINLY_WITHIN, PLAINLY_BEYOND = 0.9999, 1.0001

_E4M3 = ("float8_e4m3fn", "float8_e4m3fnuz")
_E5M2 = ("float8_e5m2", "float8_e5m2fnuz")
# (atol, rtol) by dtype. Integers have (0, 0); a float that is not listed is compared exactly.
_PRESET_DEFAULTS: dict[str, dict[str, tuple[float, float]]] = {
    "te": {
        "float32": (1e-6, 5e-6),
        "float16": (1e-5, 1e-3),
        "bfloat16": (1e-5, 1e-2),
        **dict.fromkeys((*_E4M3, *_E5M2, "float8_e8m0fnu"), (1e-2, 1e-2)),
    },
    "ck": {
        **dict.fromkeys(("float64", "float32"), (3e-6, 1e-5)),
        **dict.fromkeys(("float16", "bfloat16", *_E5M2), (1e-3, 1e-3)),
        **dict.fromkeys(_E4M3, (0.1, 0.0)),
    },
    "torch": {
        **dict.fromkeys(("float64", "complex128"), (1e-7, 1e-7)),
        **dict.fromkeys(("float32", "complex64"), (1e-5, 1.3e-6)),
        "float16": (1e-5, 1e-3),
        "bfloat16": (1e-5, 1.6e-2),
        **dict.fromkeys((*_E4M3, *_E5M2), (0.0, 0.0)),
    },
}
_FOR_EVERY_DTYPE = {"trtllm": (1e-3, 1e-2), "numpy": (0.0, 1e-7)}


def limit_of(rule: Rule, dtype: DType, golden_rms: Callable[[], np.longdouble]) -> Limit:
    """Returns what the rule allows one element. `golden_rms` gives the default rule its scale."""
    row, options = scalar(dtype), rule.options
    if rule.name == "default" and row.inexact and (row.eps or options.get("eps")):
        eps = options.get("eps", row.eps)
        # In a type of 8 bits or fewer, the smallest subnormal is a whole step and no rounding error.
        floor = _smallest(dtype) if row.eps else 0.0
        return Limit(max(eps * min(np.longdouble(1), golden_rms()), floor), eps, larger_of_both=True)
    if rule.name in PAIRS and row.eps:
        return Limit(is_per_element=True)
    if rule.name == "close":
        return Limit(options.get("atol", 0.0), options.get("rtol", 0.0))
    if rule.name == "ulp":
        return Limit(steps=int(options["steps"]))
    if rule.name in _PRESET_DEFAULTS or rule.name in _FOR_EVERY_DTYPE:
        return _preset_limit(rule, row)
    return Limit()


@cache
def _smallest(dtype: DType) -> np.longdouble:
    return np.longdouble(float(scalar(dtype).limits.smallest_subnormal))


def _preset_limit(rule: Rule, row: Scalar) -> Limit:
    options = rule.options
    defaults = _FOR_EVERY_DTYPE.get(rule.name) or _PRESET_DEFAULTS[rule.name].get(row.name)
    if defaults is None and row.inexact and not {"atol", "rtol"} & options.keys():
        return Limit()
    atol, rtol = defaults or (0.0, 0.0)
    atol, rtol = options.get("atol", atol), options.get("rtol", rtol)
    if rule.name == "te":
        neighbours = int(row.name in ("float16", "bfloat16", *_E4M3, *_E5M2))
        return Limit(atol, rtol, larger_of_both=True, steps=neighbours, non_finite=_te_policy)
    if rule.name == "ck":
        policy = _equal if options.get("allow_infinity_ref") else _never
        if row.name in _E4M3:
            return Limit(atol, steps=int(options.get("steps", 1)), steps_cross_zero=False, non_finite=policy)
        return Limit(atol, rtol if row.inexact else 0.0, non_finite=policy)
    if rule.name == "trtllm":
        return Limit(atol, rtol, non_finite=_trtllm_policy)
    return Limit(atol, rtol, non_finite=_same_kind if options.get("equal_nan", rule.name == "numpy") else _equal)
