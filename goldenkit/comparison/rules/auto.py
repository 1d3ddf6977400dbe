"""The limits of the rules `auto` and `fitted`: how far each element of a golden moves when the inputs are nudged.

An element that is a sum of large terms which cancel moves much, and so does a right kernel's rounding error. One in the
tail of a softmax moves little. docs/rules.md states the rules and what they cannot tell.
"""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np

from goldenkit.comparison.rules.expect import Expect, compared_mask
from goldenkit.comparison.rules.language import rule_for_field
from goldenkit.comparison.rules.values import finite_part, root_mean_square
from goldenkit.core.dtypes import TABLE, Array, DType, leaves, scalar

# The rules that have a limit for each element, with the pairs of opposite nudges that each takes.
PAIRS = {"auto": 12, "fitted": 6}

# A limit is this share of an element's movement. So the nudges allow 250 steps of float32, and two of a 16-bit type.
_SHARE = 0.25
_NUDGES = {"float64": 2**-23, "float32": 2**-13, "float16": 2**-7, "bfloat16": 2**-4}
_NUDGES |= {"complex128": _NUDGES["float64"], "complex64": _NUDGES["float32"]}
# A narrower float has no step that small, so one element in _SPARSE moves by an eighth.
_SPARSE, _SPARSE_NUDGE = 64, 2**-6
_MOST_EPS = 4  # times a row's RMS; a reference that is merely ill-conditioned earns no more
_SHORTEST_ROW = 16
_LONGEST_SUM = 2**20
# Under `fitted`, an element that passes `default` is wrong only if both of these hold.
# It is off by this many times its own limit, or by a quarter of itself.
_WIDE_FACTOR = 8
# It breaks `default` with this many times the golden's lowest decile for a scale. For a normal distribution that is
# twice the RMS, so only an output with many tiny elements is held to more than `default` asks.
_DECILES = 16
_SAMPLE = 1 << 16  # elements from which a decile is estimated
_PIECE = 1 << 15  # elements whose temporaries fit in the processor's cache


def pairs_needed(expect: Expect) -> int:
    """Returns the pairs of nudges that its rules take. It is 0 unless a field that can be rounded needs limits."""
    rounded = (field for field, leaf in leaves(expect.array) if scalar(leaf.dtype).eps)
    return max((PAIRS.get(rule_for_field(expect.rule, field).name, 0) for field in rounded), default=0)


def needs_limits(expect: Expect) -> bool:
    return pairs_needed(expect) > 0


def nudged(array: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Returns two copies whose floats have moved by the same random shares, in opposite directions."""
    if not any(scalar(leaf.dtype).inexact for _, leaf in leaves(array)):
        return array, array
    pair = array.copy(), array.copy()
    for (_, leaf), (_, up), (_, down) in zip(*(leaves(each.reshape(-1)) for each in (array, *pair)), strict=True):
        row = scalar(leaf.dtype)
        for piece in _pieces(leaf) if row.inexact else ():
            draw = 2 * rng.random(leaf[piece].shape, np.float32) - 1
            if row.eps:
                share = (draw + np.copysign(np.float32(0.5), draw)) * _NUDGES[row.name]
            else:
                share = np.sign(draw) / 8 * (abs(draw) * _SPARSE < 1)
            wide = _workable(leaf[piece])
            for target, moved in ((up, wide + wide * share), (down, wide - wide * share)):
                fits = abs(moved) <= float(row.limits.max)
                target[piece] = moved if fits.all() else np.where(fits, moved, wide)
    return pair


class Movement:
    """Gathers how far the elements of one output have moved, over pairs of opposite nudges."""

    def __init__(self, expect: Expect, inputs: Mapping[str, Array]) -> None:
        self._expect, self.pairs = expect, 0
        # Each is the root of a sum of squares: of all movement, and of the part that shows on both sides.
        self._any, self._smooth = (np.zeros(expect.array.shape, _limit_dtype(expect.array.dtype)) for _ in range(2))
        floats = [leaf for array in inputs.values() for _, leaf in leaves(array) if scalar(leaf.dtype).inexact]
        self._nudge = max((_NUDGES.get(scalar(leaf.dtype).name, _SPARSE_NUDGE) for leaf in floats), default=1.0)
        # The terms in one element are guessed from the axes and the bulk that the output lacks.
        lengths = [length for leaf in floats for length in leaf.shape if length not in expect.array.shape]
        self._terms = min(
            max([1, *lengths, *(leaf.size // max(expect.array.size, 1) for leaf in floats)]), _LONGEST_SUM
        )

    def add(self, up: Array, down: Array) -> None:
        self.pairs += 1
        arrays = (self._expect.array, up, down, self._any, self._smooth)
        for fields in zip(*(leaves(array.reshape(-1)) for array in arrays), strict=True):
            golden, one, other, moved, smooth = (leaf for _, leaf in fields)
            for piece in _pieces(golden) if scalar(golden.dtype).eps else ():
                middle = _workable(golden[piece])
                rise, fall = _finite(_workable(one[piece]) - middle), _finite(middle - _workable(other[piece]))
                sizes = abs(rise), abs(fall)
                # A slope shows on both sides. A jump, as of an argmax or a threshold, shows on one.
                slope = np.minimum(*sizes) * ((np.sign(rise) * np.conj(np.sign(fall))).real > 0)
                moved[piece] = _norm(moved[piece], sizes[0] * math.sqrt(0.5), sizes[1] * math.sqrt(0.5))
                smooth[piece] = _norm(smooth[piece], slope)

    def limits(self, *, at_least_default: bool = False) -> Array:
        """Returns an array like the golden, of each element's limit. It uses up what has been gathered."""
        golden, compared = self._expect.array, compared_mask(self._expect)
        for (field, leaf), (_, moved), (_, smooth) in zip(*map(leaves, (golden, self._any, self._smooth)), strict=True):
            if scalar(leaf.dtype).eps and leaf.size:
                mask = np.broadcast_to(compared[(..., *[None] * (leaf.ndim - golden.ndim))], leaf.shape)
                counted = mask & np.isfinite(_workable(leaf))
                _discount_jumps(moved, smooth, counted)
                moved /= math.sqrt(max(self.pairs, 1))
                moved[...] = self._of_field(field, leaf, moved.reshape(-1), counted, at_least_default).reshape(
                    leaf.shape
                )
        return self._any

    def _of_field(self, field: str, golden: Array, moved: Array, counted: Array, at_least_default: bool) -> Array:
        """Turns the RMS of each element's movement into its limit, in place."""
        row, size = scalar(golden.dtype), abs(_finite(_workable(golden)))
        caps, sizes = _MOST_EPS * row.eps * _row_scale(size, counted).reshape(-1), size.reshape(-1)
        is_fitted = rule_for_field(self._expect.rule, field).name == "fitted"
        # With its few nudges, `fitted` may see an element stay nearly still by chance.
        least_moved = _lowest_decile(moved) if is_fitted else 0.0
        scale = min(1.0, float(root_mean_square(golden[counted])))
        low_scale = _DECILES * _lowest_decile(size[counted])
        precision = min(1.0, row.eps / TABLE["float32"].eps)
        floor = scale * (row.eps if at_least_default or not moved.any() else 2**-19 * precision)
        floor = max(floor, float(row.limits.smallest_subnormal))
        # No cap applies to what arithmetic in float32 loses, which grows with the length of a sum.
        unavoidable = precision * (1e-6 + 2.5e-7 * math.sqrt(self._terms)) / self._nudge
        for piece in _pieces(sizes):
            own = np.maximum(moved[piece], least_moved)
            cap = caps[(piece.start + np.arange(own.size)) // (sizes.size // caps.size)]
            limit = _norm(row.eps * sizes[piece], np.maximum(np.minimum(_SHARE * own, cap), unavoidable * own))
            if is_fitted:
                widened = np.maximum(np.minimum(_WIDE_FACTOR * limit, sizes[piece] / 4), row.eps * low_scale)
                limit = np.maximum(limit, np.minimum(widened, row.eps * scale))
            moved[piece] = np.fmin(np.maximum(limit, floor), np.finfo(moved.dtype).max)
        return moved


def _discount_jumps(moved: Array, smooth: Array, counted: Array) -> None:
    """At a kink, such as ReLU's, only one side moves. That counts, up to what is usual in this output."""
    smooth *= counted
    np.maximum(smooth, float(root_mean_square(smooth[smooth > 0])), out=smooth)
    np.minimum(moved, smooth, out=moved)


def _pieces(values: Array) -> list[slice]:
    return [slice(start, start + _PIECE) for start in range(0, len(values), _PIECE)]


def _workable(values: Array) -> Array:
    """Returns floats in a type that NumPy computes quickly and that holds them all."""
    return values if scalar(values.dtype).bits >= 32 else values.astype(np.float32)


def _finite(values: Array) -> Array:
    return values if np.isfinite(values).all() else finite_part(values)


def _norm(first: Array, *others: Array) -> Array:
    """Returns the root of their sum of squares. It is `np.hypot`, which is slow, only where a square could overflow."""
    if first.dtype == np.float64:
        return np.asarray(reduce(np.hypot, others, first))
    return np.asarray(np.sqrt(sum(np.square(each, dtype=np.float64) for each in (first, *others))), np.float32)


def _row_scale(size: Array, counted: Array) -> Array:
    """Returns the RMS of each row. A short row joins its neighbours, since its few values may be small by chance."""
    first = next((axis for axis in reversed(range(size.ndim)) if math.prod(size.shape[axis:]) >= _SHORTEST_ROW), 0)
    axes = tuple(range(first, size.ndim))
    count = np.maximum(counted.sum(axes, keepdims=True), 1)
    rows = (size * counted).reshape(count.size, -1)
    squares = np.einsum("ij,ij->i", rows, rows, dtype=np.float64).reshape(count.shape)
    return np.asarray(np.sqrt(squares / count * np.maximum(1, _SHORTEST_ROW / count)))


def _lowest_decile(sizes: Array) -> float:
    """Returns the size that a tenth of the elements other than zeros are below."""
    sample = sizes if sizes.size <= _SAMPLE else np.random.default_rng(0).choice(sizes, _SAMPLE)
    return float(np.quantile(sample[sample > 0], 0.1, method="higher")) if sample.any() else 0.0


def _limit_dtype(dtype: DType) -> DType:
    if dtype.names:
        return np.dtype([(name, _limit_dtype(dtype[name].base), dtype[name].shape) for name in dtype.names])
    return np.dtype(np.float64 if scalar(dtype).name in ("float64", "complex128") else np.float32)
