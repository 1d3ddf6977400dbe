"""The limits of rule `auto`: how far each element of a golden moves when the inputs are nudged.

An element that is a sum of large terms which cancel moves much, and so does a right kernel's rounding error. One in the
tail of a softmax moves little. docs/rules.md states the rule and what it cannot tell.
"""

import math
from collections.abc import Mapping

import numpy as np

from goldenkit.core.dtypes import TABLE, Array, DType, leaves, scalar
from goldenkit.rules.expect import Expect, compared_mask
from goldenkit.rules.language import rule_for_field
from goldenkit.rules.values import finite_part, root_mean_square, widen

# A limit is this share of an element's movement. So the nudges allow 250 steps of float32, and two of a 16-bit type.
_SHARE = 0.25
_NUDGES = {"float64": 2**-23, "float32": 2**-13, "float16": 2**-7, "bfloat16": 2**-4}
_NUDGES |= {"complex128": _NUDGES["float64"], "complex64": _NUDGES["float32"]}
# A narrower float has no step that small, so one element in _SPARSE moves by an eighth.
_SPARSE, _SPARSE_NUDGE = 64, 2**-6
_MOST_EPS = 4  # times a row's RMS; a reference that is merely ill-conditioned earns no more
_SHORTEST_ROW = 16
_LONGEST_SUM = 2**20


def uses_auto(expect: Expect) -> bool:
    """Tells whether some field that can be rounded is under rule `auto`."""
    fields = leaves(expect.array)
    return any(scalar(leaf.dtype).eps and rule_for_field(expect.rule, field).name == "auto" for field, leaf in fields)


def nudged(array: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Returns two copies whose floats have moved by the same random shares, in opposite directions."""
    pair = array.copy(), array.copy()
    for (_, leaf), (_, up), (_, down) in zip(leaves(array), leaves(pair[0]), leaves(pair[1]), strict=True):
        row = scalar(leaf.dtype)
        if not row.inexact:
            continue
        draw = 2 * rng.random(leaf.shape, np.float32) - 1
        share = (
            (draw + np.copysign(0.5, draw)) * _NUDGES[row.name]
            if row.eps
            else np.sign(draw) / 8 * (abs(draw) * _SPARSE < 1)
        )
        wide = widen(leaf)
        for target, moved in ((up, wide + wide * share), (down, wide - wide * share)):
            np.copyto(target, np.asarray(moved).astype(leaf.dtype), where=abs(moved) <= float(row.limits.max))
    return pair


class Movement:
    """Gathers how far the elements of one output have moved, over pairs of opposite nudges."""

    def __init__(self, expect: Expect, inputs: Mapping[str, Array]) -> None:
        self._expect, self.pairs = expect, 0
        self._any = {field: np.zeros(leaf.shape) for field, leaf in leaves(expect.array)}
        self._smooth = {field: np.zeros(leaf.shape) for field, leaf in leaves(expect.array)}
        floats = [leaf for array in inputs.values() for _, leaf in leaves(array) if scalar(leaf.dtype).inexact]
        self._nudge = max((_NUDGES.get(scalar(leaf.dtype).name, _SPARSE_NUDGE) for leaf in floats), default=1.0)
        # The terms in one element are guessed from the axes and the bulk that the output lacks.
        lengths = [length for leaf in floats for length in leaf.shape if length not in expect.array.shape]
        self._terms = min(
            max([1, *lengths, *(leaf.size // max(expect.array.size, 1) for leaf in floats)]), _LONGEST_SUM
        )

    def add(self, up: Array, down: Array) -> None:
        self.pairs += 1
        for (field, leaf), (_, one), (_, other) in zip(
            leaves(self._expect.array), leaves(up), leaves(down), strict=True
        ):
            rise, fall = finite_part(widen(one) - widen(leaf)), finite_part(widen(leaf) - widen(other))
            self._any[field] = np.hypot(self._any[field], np.hypot(abs(rise), abs(fall)) / math.sqrt(2))
            # A slope shows on both sides. A jump, as of an argmax or a threshold, shows on one.
            slope = np.minimum(abs(rise), abs(fall)) * ((np.sign(rise) * np.conj(np.sign(fall))).real > 0)
            self._smooth[field] = np.hypot(self._smooth[field], slope)

    def limits(self, margin: float = 1.0, *, at_least_default: bool = False) -> Array:
        """Returns an array like the golden, of each element's limit. `margin` makes up for having few pairs."""
        golden, compared = self._expect.array, compared_mask(self._expect)
        limits = np.zeros(golden.shape, _limit_dtype(golden.dtype))
        for (field, leaf), (_, target) in zip(leaves(golden), leaves(limits), strict=True):
            if scalar(leaf.dtype).eps and leaf.size:
                mask = np.broadcast_to(compared[(..., *[None] * (leaf.ndim - golden.ndim))], leaf.shape)
                found = self._of_field(field, leaf, mask & np.isfinite(widen(leaf)), margin, at_least_default)
                target[...] = np.minimum(finite_part(found), np.finfo(target.dtype).max)
        return limits

    def _of_field(self, field: str, golden: Array, counted: Array, margin: float, at_least_default: bool) -> Array:
        row, size = scalar(golden.dtype), abs(finite_part(widen(golden)))
        smooth = self._smooth[field] * counted
        # At a kink, such as ReLU's, only one side moves. That counts, up to what is usual in this output.
        moved = np.minimum(self._any[field], np.maximum(smooth, float(root_mean_square(smooth[smooth > 0]))))
        moved *= margin / math.sqrt(max(self.pairs, 1))
        precision = min(1.0, row.eps / TABLE["float32"].eps)
        # No cap applies to what arithmetic in float32 loses, which grows with the length of a sum.
        unavoidable = moved / self._nudge * precision * (1e-6 + 2.5e-7 * math.sqrt(self._terms))
        allowed = np.maximum(np.minimum(_SHARE * moved, _MOST_EPS * row.eps * _row_scale(size, counted)), unavoidable)
        scale = min(1.0, float(root_mean_square(golden[counted])))
        floor = scale * (row.eps if at_least_default or not moved.any() else 2**-19 * precision)
        return np.asarray(
            np.maximum(np.hypot(row.eps * size, allowed), max(floor, float(row.limits.smallest_subnormal)))
        )


def _row_scale(size: Array, counted: Array) -> Array:
    """Returns the RMS of each row. A short row joins its neighbours, since its few values may be small by chance."""
    first = next((axis for axis in reversed(range(size.ndim)) if math.prod(size.shape[axis:]) >= _SHORTEST_ROW), 0)
    axes = tuple(range(first, size.ndim))
    count = np.maximum(counted.sum(axes, keepdims=True), 1)
    squares = np.square(size * counted).sum(axes, keepdims=True)
    return np.asarray(np.sqrt(squares / count * np.maximum(1, _SHORTEST_ROW / count)))


def _limit_dtype(dtype: DType) -> DType:
    if dtype.names:
        return np.dtype([(name, _limit_dtype(dtype[name].base), dtype[name].shape) for name in dtype.names])
    return np.dtype(np.float64 if scalar(dtype).name in ("float64", "complex128") else np.float32)
