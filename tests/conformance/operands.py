"""Edge and random operands of each PTX type. They come from a hash, so no library's version can change them."""

import hashlib
from functools import cache

import ml_dtypes
import numpy as np

THREADS, EDGES = 2048, 32
# The bits of the exponent and of the fraction.
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
KINDS = ("b8", "b16", "b32", "b64", *FLOATS)
# Near these powers of two, some narrower type underflows, overflows or runs out of digits.
POWERS = (
    -150,
    -149,
    -134,
    -127,
    -126,
    -25,
    -24,
    -17,
    -15,
    -14,
    -10,
    -7,
    -1,
    0,
    0,
    1,
    7,
    8,
    15,
    16,
    23,
    31,
    32,
    63,
    127,
)


def noise(*key):
    return np.frombuffer(hashlib.shake_128(repr(key).encode()).digest(8 * THREADS), "<u8").tolist()


def integer_edges(bits):
    top = 1 << (bits - 1)
    small = [0, 1, 2, 3, 7, 8, 15, 16, 24, 31, 32, 33, 63, 64, 127, 128, 255, 256, 2**15, 2**16 - 1, 2**23, 2**24 + 1]
    return [*small, -1, -2, -32, -128, -129, top - 1, top, top + 1, 2**31 + 2**7, 2**bits // 3]


def float_edges(exponent, fraction):
    one, infinity, step = (2 ** (exponent - 1) - 1) << fraction, (2**exponent - 1) << fraction, 1 << fraction
    sizes = [0, 1, step - 1, step, one - step, one - 1, one, one + 1, one + step // 2, one + step + step // 4]
    sizes += [one + 15 * step, infinity - step, infinity - 1, infinity, infinity + 1, infinity + step // 2]
    return [*sizes, *(size | 1 << (exponent + fraction) for size in sizes)]


def random_integer(bits, value, choice):
    value = value % 2**bits >> (0 if choice % 3 == 0 else choice // 3 % bits)
    return -value if choice >> 20 & 3 == 0 else value


def random_float(exponent, fraction, value, choice):
    bias, pick = 2 ** (exponent - 1) - 1, choice >> 8
    power = (pick % 2**exponent - bias, POWERS[pick % len(POWERS)], pick % 9 - 4, pick % 25 - 12)[choice % 4]
    # Runs of zeros and ones at the end make ties, and carries into the exponent.
    run = (1 << (choice >> 32) % (fraction + 1)) - 1
    digits = (value, value & ~run, value & ~run, value | run)[choice >> 2 & 3] % 2**fraction
    return (choice >> 4 & 1) << (exponent + fraction) | min(max(power + bias, 0), 2 * bias) << fraction | digits


def column(kind, place):
    """The first two places meet in every pair of edges. Then come random values."""
    bits = np.dtype(DTYPES[kind]).itemsize * 8 if kind in FLOATS else int(kind[1:])
    edges = float_edges(*FLOATS[kind]) if kind in FLOATS else integer_edges(bits)
    pairs = zip(noise(kind, place, "value"), noise(kind, place, "choice"), strict=True)
    values = [
        edges[(thread, thread // EDGES, choice, choice)[place] % EDGES]
        if thread < EDGES**2
        else random_float(*FLOATS[kind], value, choice)
        if kind in FLOATS
        else random_integer(bits, value, choice)
        for thread, (value, choice) in enumerate(pairs)
    ]
    return np.array([value % 2**bits for value in values], f"<u{bits // 8}")


@cache
def table():
    """Returns 128 bits for each kind, place and thread. The lowest are the operand, and the rest fill its vector."""
    kinds = []
    for kind in KINDS:
        columns = [column(kind, place) for place in range(4)]
        if kind in FLOATS:  # so that a multiply-add cancels
            a, b = (each[-128:].view(DTYPES[kind]) for each in columns[:2])
            with np.errstate(all="ignore"):
                columns[2][-128:] = np.nan_to_num(-a * b).view(columns[2].dtype)
        vectors = [[np.roll(each, 37 * lane) for lane in range(16 // each.itemsize)] for each in columns]
        kinds.append(np.ascontiguousarray(np.moveaxis(vectors, 1, 2)).view("<u8"))
    return np.stack(kinds)
