"""Writes a tensor map as copies.cpp reads it. The driver's own bytes are not documented."""

import struct
from collections.abc import Sequence
from ctypes import CFUNCTYPE, c_uint32, c_uint64
from functools import partial

from goldenkit.device.launchers.runtime import Host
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


def encode_tiled(host: Host, *words: int) -> int:
    """Stands in for cuTensorMapEncodeTiled."""
    out, _, _, address, extents, strides, box, steps = words[:8]
    data_type, rank, interleave, swizzle, _, fill = (word % 2**32 for word in (*words[1:3], *words[8:]))
    if interleave or data_type >= len(DATA_TYPES) or swizzle >= len(SWIZZLES):
        return NOT_SUPPORTED
    if not 1 <= rank <= 5:
        return _INVALID_VALUE
    layouts = (extents, f"{rank}Q"), (strides, f"{rank - 1}Q"), (box, f"{rank}I"), (steps, f"{rank}I")
    a, b, c, d = ([*host.load(at, layout)] if at else [] for at, layout in layouts)
    if (made := TensorMap(data_type, address, a, b, c, d, SWIZZLES[swizzle], bool(fill))).flaw:
        return _INVALID_VALUE
    host.write(out, encode(made))
    return 0


ENCODE_TILED = CFUNCTYPE(c_uint32, *[c_uint64] * 12)(partial(encode_tiled, Host()))
