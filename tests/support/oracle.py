"""The rules once more, one element at a time in exact rational arithmetic. It shares no code with the product."""

import bisect
import math
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np

EPS = {"float64": 1e-7, "float32": 1e-4, "float16": 1e-3, "bfloat16": 8e-3, "complex128": 1e-7, "complex64": 1e-4}
# The product multiplies in floating point, so a pair this near a limit may fall on either side of it.
HAIR = Fraction(1, 10**14)


def exact(array):
    """Each element as (real, imaginary): Fractions, or floats for NaN and Inf."""
    name = array.dtype.name
    if "int" in name or name == "bool":
        return [(Fraction(int(value)), Fraction(0)) for value in array]
    with np.errstate(all="ignore"):
        values = array.astype(np.complex128) if "complex" in name else array.astype(np.float64)
    return [
        tuple(Fraction(p) if math.isfinite(p) else p for p in (value.real, value.imag)) for value in values.tolist()
    ]


def finite(value):
    return all(isinstance(part, Fraction) for part in value)


def squares(output, golden):
    """|output - golden| and |golden|, both squared; None where a NaN or Inf is not matched."""
    error = size = Fraction(0)
    for got, wanted in zip(output, golden, strict=True):
        if isinstance(got, Fraction) and isinstance(wanted, Fraction):
            error, size = error + (got - wanted) ** 2, size + wanted**2
        elif str(got) != str(wanted):
            return None
    return error, size


def over(value, limit):
    """True, False, or None for too near to call."""
    if value != 0 and abs(value - limit) <= HAIR * limit:
        return None
    return value > limit


def root(square):
    return Fraction(math.isqrt(square.numerator * square.denominator * 4**80), square.denominator * 2**80)


def default_wrong(output, golden, eps=None):
    wanted = exact(golden)
    pairs = [squares(*pair) for pair in zip(exact(output), wanted, strict=True)]
    if golden.dtype.name not in EPS:
        return [pair is None or pair[0] > 0 for pair in pairs]
    eps = Fraction(EPS[golden.dtype.name] if eps is None else eps)
    sizes = [real**2 + imaginary**2 for real, imaginary in filter(finite, wanted)]
    scale = min(1, sum(sizes) / len(sizes)) if sizes else 0
    smallest = Fraction(float(ml_dtypes.finfo(golden.dtype).smallest_subnormal))
    return [
        pair is None or (pair[0] > smallest**2 and over(pair[0], max(eps**2 * pair[1], eps**2 * scale)))
        for pair in pairs
    ]


def close_wrong(output, golden, atol, rtol):
    verdicts = []
    for pair in map(squares, exact(output), exact(golden)):
        if pair is None:
            verdicts.append(True)
        else:
            verdicts.append(over(root(pair[0]), Fraction(atol) + Fraction(rtol) * root(pair[1])))
    return verdicts


def every_value(dtype):
    bits = 8 if dtype.name == "bool" else (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype).bits
    return np.arange(2 if dtype.name == "bool" else 2**bits, dtype=f"u{dtype.itemsize}").view(dtype)


@cache
def ladder(dtype):
    return sorted({value[0] for value in exact(every_value(dtype)) if finite(value)})


def steps(got, wanted, dtype):
    if "float" not in dtype.name:
        return abs(got - wanted)
    if dtype.itemsize <= 2:
        return abs(bisect.bisect_left(ladder(dtype), got) - bisect.bisect_left(ladder(dtype), wanted))
    low, high = sorted(dtype.type(float(value)) for value in (got, wanted))
    for count in range(64):
        if low == high:
            return count
        low = np.nextafter(low, high)
    return math.inf


def ulp_wrong(output, golden, allowed):
    component = np.empty(0, golden.dtype).real.dtype if "complex" in golden.dtype.name else golden.dtype
    return [
        squares(got, wanted) is None
        or any(steps(a, b, component) > allowed for a, b in zip(got, wanted, strict=True) if a != b and finite((a, b)))
        for got, wanted in zip(exact(output), exact(golden), strict=True)
    ]
