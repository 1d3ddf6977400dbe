"""Arithmetic on elements of any dtype that neither overflows, underflows nor rounds an integer."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from goldenkit.comparison.rules.chunks import in_parallel, spans
from goldenkit.core.dtypes import Array, leaves, scalar


def widen(values: Array, *, extended: bool = False) -> Array:
    """Converts to float64, or to long double, whose range and 64-bit significand hold any product or 64-bit integer."""
    row = scalar(values.dtype)
    with np.errstate(all="ignore"):
        if row.kind == "complex":
            return values.astype(np.clongdouble if extended else np.complex128)
        if row.kind == "bool":
            values = values.view(np.uint8) != 0
        if not extended:
            return values.astype(np.float64)
        return (values if row.bits == 64 else values.astype(np.float64)).astype(np.longdouble)


def beyond_float64(output: Array, golden: Array) -> Array:
    """The pairs whose difference or limit float64 would get wrong."""
    row = scalar(golden.dtype)
    if row.bits < 64:
        return np.zeros(golden.shape, bool)
    size = np.maximum(np.abs(finite_part(widen(output))), np.abs(finite_part(widen(golden))))
    extreme: Array = (size > 1e280) | (size < 1e-280) if row.inexact else size >= 2.0**52
    return extreme


def finite_part(wide: Array) -> Array:
    """NaN and Inf become 0; in a complex value, each component on its own."""
    result: Array = np.nan_to_num(wide, nan=0.0, posinf=0.0, neginf=0.0)
    return result


def has_nan(array: Array) -> bool:
    return _any_float(array, lambda piece: np.isnan(piece).any())


def is_finite(array: Array) -> bool:
    return not _any_float(array, lambda piece: not np.isfinite(piece).all())


def _any_float(array: Array, test: Callable[[Array], object]) -> bool:
    """Tells whether the test holds for a piece of any float field."""
    floats = [leaf for _, leaf in leaves(array.reshape(-1)) if scalar(leaf.dtype).inexact]
    return any(any(in_parallel(partial(_of_piece, test, leaf), spans(len(leaf)))) for leaf in floats)


def _of_piece(test: Callable[[Array], object], values: Array, span: slice) -> object:
    return test(values[span])


def count_marked(mask: Array) -> int:
    """Costs nothing along the axes that the mask is only broadcast to."""
    stored = mask[tuple(slice(None if stride else 1) for stride in mask.strides)]
    return int(np.count_nonzero(stored)) * (mask.size // max(stored.size, 1))


def codes(values: Array) -> Array:
    return values.view(f"u{values.dtype.itemsize}")


def same_bits(left: Array, right: Array) -> Array:
    """Element by element; a record's padding does not count."""
    if left.dtype.names:
        same = np.ones(left.shape, bool)
        for (_, one), (_, other) in zip(leaves(left), leaves(right), strict=True):
            same &= same_bits(one, other).all(axis=tuple(range(left.ndim, one.ndim)))
        return same
    if scalar(left.dtype).kind == "complex":
        return np.asarray(same_bits(left.real, right.real) & same_bits(left.imag, right.imag))
    return np.asarray(codes(left) == codes(right))


def _sign_bit(values: Array) -> int:
    row = scalar(values.dtype)
    return 0 if row.name.endswith("fnu") else 1 << (row.bits - 1)


_MIDDLE = np.uint64(1 << 63)


def rank(values: Array) -> Array:
    """Each real value's place among those of its dtype, as uint64. Both zeros have one place."""
    kind = scalar(values.dtype).kind
    if kind == "uint":
        return values.astype(np.uint64)
    if kind == "bool":
        return np.asarray(codes(values) != 0, np.uint64)
    if kind == "int":
        return values.astype(np.int64).view(np.uint64) ^ _MIDDLE
    code = codes(values).astype(np.uint64)
    sign = np.uint64(_sign_bit(values))
    magnitude = code & ~sign
    return np.where(code & sign, _MIDDLE - magnitude, _MIDDLE + magnitude)


def steps_apart(output: Array, golden: Array) -> Array:
    """How many representable values apart finite elements are; for complex ones, in the further component."""
    if scalar(golden.dtype).kind == "complex":
        pairs = (output.real, golden.real), (output.imag, golden.imag)
        return np.asarray(np.maximum(*(steps_apart(a, b) * ~(np.isnan(a) & np.isnan(b)) for a, b in pairs)))
    one, other = rank(output), rank(golden)
    return np.asarray(np.maximum(one, other) - np.minimum(one, other))


def step_towards(start: Array, target: Array, steps: int) -> Array:
    """The values `steps` places on from `start` in the direction of `target`, stopping there."""
    kind = scalar(start.dtype).kind
    if kind == "complex":
        moved = np.empty_like(start)
        moved.real = step_towards(start.real, target.real, steps)
        moved.imag = step_towards(start.imag, target.imag, steps)
        return moved
    here, stride = rank(start), np.minimum(steps_apart(start, target), np.uint64(steps))
    place = np.where(rank(target) > here, here + stride, here - stride)
    if kind != "float":
        return np.asarray((place ^ _MIDDLE).view(np.int64) if kind == "int" else place).astype(start.dtype)
    code = np.where(place < _MIDDLE, (_MIDDLE - place) | np.uint64(_sign_bit(start)), place - _MIDDLE)
    return code.astype(f"u{start.dtype.itemsize}").view(start.dtype)


def root_mean_square(values: Array | Iterable[Array]) -> np.longdouble:
    """Returns the RMS of the finite values, given whole or in pieces, and 0 if there are none."""
    total, count = np.longdouble(0), 0
    for piece in [values] if isinstance(values, np.ndarray) else values:
        flat = piece.reshape(-1)
        for squares, finite in in_parallel(partial(_sum_of_squares, flat), spans(flat.size)):
            total, count = total + squares, count + finite
    return np.longdouble(np.sqrt(total / max(count, 1)))


def _sum_of_squares(values: Array, span: slice) -> tuple[np.longdouble, int]:
    """Sums the squares of the finite values, and counts them."""
    squares = widen(values[span]).view(np.float64)
    with np.errstate(all="ignore"):
        plain = np.square(squares, out=squares).sum()
        if 1e-200 < plain < np.inf:
            return np.longdouble(plain), values[span].size
        wide = widen(values[span])
        finite = wide[np.isfinite(wide)]
        parts = finite.view(np.float64)
        peak = np.abs(parts).max(initial=0.0) or 1.0
        return np.longdouble(peak) ** 2 * np.square(parts / peak).sum(), finite.size


def value_text(value: Array) -> str:
    """One element, with the fewest digits that tell it from its neighbours."""
    row = scalar(value.dtype)
    if not row.inexact:
        return str(bool(codes(value))) if row.kind == "bool" else str(int(value))
    if row.bits >= 32:
        return str(value[()])
    return f"{float(widen(value)):.{5 if row.bits == 16 else 6}g}"
