"""Reads data files, and says plainly what is wrong with one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from goldenkit.codec import byte_size, decode
from goldenkit.dtypes import Array, DType, label
from goldenkit.errors import StoreError
from goldenkit.files import digest, shown
from goldenkit.words import shape_text

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class LfsPointerError(StoreError):
    pass


def read_bytes(path: Path) -> Array:
    try:
        raw = np.fromfile(path, np.uint8)
    except FileNotFoundError:
        raise StoreError(f"{shown(path)} is missing.") from None
    except OSError as error:
        raise StoreError(f"cannot read {shown(path)}: {error.strerror or error}.") from None
    if raw[: len(_LFS_POINTER)].tobytes() == _LFS_POINTER:
        raise LfsPointerError(f"{shown(path)} is a Git LFS pointer, not the data. Fetch the data with: git lfs pull")
    return raw


def read_tensor(path: Path, dtype: DType, shape: Sequence[int], expected_digest: str | None = None) -> Array:
    raw = read_bytes(path)
    if raw.size != (size := byte_size(dtype, shape)):
        raise StoreError(f"{shown(path)} has {raw.size} bytes, but {label(dtype)} {shape_text(shape)} takes {size}.")
    if expected_digest is not None and digest(raw) != expected_digest:
        raise StoreError(f"{shown(path)} was changed after it was generated: its digest is not the one in case.json.")
    return decode(raw, dtype, shape)
