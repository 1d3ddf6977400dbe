"""Guesses a dtype from raw bytes. It is only ever a suggestion: no verdict rests on it."""

import numpy as np

from goldenkit.comparison.rules.values import widen
from goldenkit.core.dtypes import Array, resolve

SAMPLE_BYTES = 1 << 16

# The first that fits is taken. Each has the range in which most sizes lie when data really is of that type.
_CANDIDATES = {
    8: (("int64", 1, 2**31), ("float64", 1e-8, 1e8)),
    4: (("int32", 1, 2**23), ("float32", 1e-8, 1e8)),
    2: (("int16", 1, 2**10), ("bfloat16", 1e-3, 1e5), ("float16", 1e-4, 6e4)),
    1: (("int8", 1, 128),),
}


def likely_dtype(sample: bytes, width: int | None = None) -> str | None:
    """`width` is the bytes in an element, where that is known."""
    data = np.frombuffer(sample, np.uint8)
    for size in [width] if width else range(_period(data), 9):
        for name, least, most in _CANDIDATES.get(size, ()) if data.size % size == 0 else ():
            values = widen(data.view(resolve(name)))
            sizes = np.abs(values[values != 0])
            if sizes.size and np.mean((least <= sizes) & (sizes <= most)) >= 0.9:
                return f"u{name}" if name.startswith("int") and values.min() >= 0 else name
    return None


def _period(data: Array) -> int:
    """The shortest distance at which bytes are distributed alike, as the same byte of two elements is."""
    rows = data[: data.size // 8 * 8].reshape(-1, 8)
    if len(rows) < 8:
        return 4
    shares = np.stack([np.bincount(column >> 4, minlength=16) for column in rows.T]) / len(rows)
    noise = 0.05 + 6 / np.sqrt(len(rows))
    return next(size for size in (1, 2, 4, 8) if np.abs(shares - np.roll(shares, size, 0)).sum(1).max() < noise)
