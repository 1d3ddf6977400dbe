"""Writes a tensor map as copies.cpp reads it. The driver's own bytes are not documented."""

import struct
from collections.abc import Sequence
from ctypes import CFUNCTYPE, c_uint32, c_uint64, memmove

from goldenkit.device.tensor_maps import DATA_TYPES, SWIZZLES, TensorMap

_LAYOUT = struct.Struct("<Q4QI5I5HH5BBBB")
_INVALID_VALUE, NOT_SUPPORTED = 1, 801
_MAGIC, _NAN = 0x70616D74, 0x7FF7


def encode(made: TensorMap) -> bytes:
    def padded(values: Sequence[int], length: int = 5) -> list[int]:
        return [*values, *[0] * length][:length]

    extents = padded([min(extent, 2**32 - 1) for extent in made.extents])
    numbers = (made.address, *padded(made.strides, 4), _MAGIC, *extents, *padded(made.box), _NAN * made.fills_with_nan)
    return _LAYOUT.pack(*numbers, *padded(made.steps), len(made.extents), made.element_size, made.swizzle).ljust(
        128, b"\0"
    )


def encode_tiled(*words: int) -> int:
    """Stands in for cuTensorMapEncodeTiled."""
    out, _, _, address, extents, strides, box, steps = words[:8]
    data_type, rank, interleave, swizzle, _, fill = (word % 2**32 for word in (*words[1:3], *words[8:]))
    if interleave or data_type >= len(DATA_TYPES) or swizzle >= len(SWIZZLES):
        return NOT_SUPPORTED
    if not 1 <= rank <= 5:
        return _INVALID_VALUE
    kinds = (
        (extents, c_uint64 * rank),
        (strides, c_uint64 * (rank - 1)),
        (box, c_uint32 * rank),
        (steps, c_uint32 * rank),
    )
    a, b, c, d = ([*kind.from_address(at)] if at else [] for at, kind in kinds)
    if (made := TensorMap(data_type, address, a, b, c, d, SWIZZLES[swizzle], bool(fill))).flaw:
        return _INVALID_VALUE
    memmove(out, encode(made), 128)
    return 0


ENCODE_TILED = CFUNCTYPE(c_uint32, *[c_uint64] * 12)(encode_tiled)
