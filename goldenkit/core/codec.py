"""Arrays as raw bytes, the same in a .bin file and in device memory: little-endian, row-major, no header."""

import math
from collections.abc import Sequence

import numpy as np

from goldenkit.core.dtypes import Array, DType, scalar


def is_packed(dtype: DType) -> bool:
    """Four-bit types go two to a byte, low half first."""
    return not dtype.names and scalar(dtype).packed


def byte_size(dtype: DType, shape: Sequence[int]) -> int:
    count = math.prod(shape)
    return (count + 1) // 2 if is_packed(dtype) else count * dtype.itemsize


def encode(array: Array) -> Array:
    """The bytes of a row-major array, as flat uint8."""
    raw = array.reshape(-1).view(np.uint8)
    if not is_packed(array.dtype):
        return raw
    packed = raw[0::2] & 0x0F
    packed[: raw.size // 2] |= raw[1::2] << 4
    return packed


def decode(raw: Array, dtype: DType, shape: Sequence[int]) -> Array:
    if is_packed(dtype):
        raw = np.stack([raw & 0x0F, raw >> 4], axis=1).reshape(-1)[: math.prod(shape)]
    elif not dtype.names and scalar(dtype).bits == 6:
        raw = raw & 0x3F
    return raw.view(dtype).reshape(shape)
