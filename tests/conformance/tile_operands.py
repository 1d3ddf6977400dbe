"""The matrices of the tensor cores' checks. Each block draws its values from a range of its own."""

import hashlib
from functools import cache

import numpy as np

BLOCKS, THREADS, WORDS = 8, 128, 32
# The bits of an element, of its exponent and of its fraction. A kind that starts with c is an addend.
FLOATS = {
    **dict.fromkeys(("f16", "cf16"), (16, 5, 10)),
    **dict.fromkeys(("tf32", "cf32"), (32, 8, 23)),
    **dict.fromkeys(("f64", "cf64"), (64, 11, 52)),
    "bf16": (16, 8, 7),
    "e4m3": (8, 4, 3),
    "e5m2": (8, 5, 2),
}
KINDS = ("bits", "cs32", *FLOATS)
NEAR_ONE, SPREAD, CARRYING, TINY, HUGE, ANY, SPECIAL, SPARSE = range(BLOCKS)


def noise(count, *key):
    return np.frombuffer(hashlib.shake_128(repr(key).encode()).digest(8 * count), "<u8")


def floats(kind, block):
    bits, exponent, fraction = FLOATS[kind]
    count, bias, top = 2 * WORDS * THREADS * 32 // bits, 2 ** (exponent - 1) - 1, 2**exponent - 1
    digits = noise(count, kind, block, "digits") % 2**fraction
    sign, pick, rare = ((noise(count, kind, block, part) >> 1).astype(np.int64) for part in ("sign", "pick", "rare"))
    # Products, and addends to match, lie where the sum underflows or overflows.
    far = bias if kind[0] == "c" or exponent < 5 else bias // 2
    power = {
        SPREAD: pick % 17 - 8,
        CARRYING: 0 * pick,
        TINY: np.where(rare % 3, -far - 8 + pick % 10, pick % 10 - 30 if kind == "cf32" else -far - 4),
        HUGE: far - pick % 4,
        ANY: pick % top - bias,
        SPARSE: np.where(rare % 64 < 4, -bias, pick % 25 - 12),
    }.get(block, pick % 5 - 2)
    field = np.clip(power + bias, 0, top - 1)
    if block == CARRYING:
        sign, digits = 0 * sign, digits | (2**fraction - 2 ** (fraction // 2))
    if block == SPECIAL:
        digits = np.where(rare % 300 == 0, 0, np.where(rare % 900 == 1, 2**fraction - 1, digits))
        field = np.where((rare % 300 == 0) | (rare % 900 == 1), top, field)
    size = (field.astype(np.uint64) << fraction | digits) * ((rare % 64 < 12) | (block != SPARSE))
    return ((sign % 2).astype(np.uint64) << bits - 1 | size).astype(f"<u{bits // 8}").view("<u4")


def integers(kind, block):
    words = noise(WORDS * THREADS, kind, block).view("<u4")
    # So that sums overflow.
    return words % 2**12 + (2**31 - 2**11) if kind == "cs32" and block % 2 else words


@cache
def tile_table():
    return np.array([[(floats if kind in FLOATS else integers)(kind, b) for b in range(BLOCKS)] for kind in KINDS])
