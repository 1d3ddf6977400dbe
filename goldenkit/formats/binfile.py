"""Reads data files, and says plainly what is wrong with one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from goldenkit.core.dtypes import Array, DType
from goldenkit.core.errors import StoreError
from goldenkit.core.files import digest, shown
from goldenkit.formats.codec import byte_size, decode
from goldenkit.formats.damage import changed_file, require_fetched, wrong_size
from goldenkit.formats.member import Member


def read_bytes(path: Path) -> Array:
    try:
        raw = np.fromfile(path, np.uint8)
    except FileNotFoundError:
        raise StoreError(f"{shown(path)} is missing.") from None
    except OSError as error:
        raise StoreError(f"cannot read {shown(path)}: {error.strerror or error}.") from None
    require_fetched(shown(path), raw[:64].tobytes())
    return raw


def read_tensor(path: Path, dtype: DType, shape: Sequence[int], expected_digest: str | None = None) -> Array:
    raw = read_bytes(path)
    if raw.size != byte_size(dtype, shape):
        raise StoreError(wrong_size(Member.at(path), dtype, shape))
    if expected_digest is not None and digest(raw) != expected_digest:
        raise StoreError(changed_file(shown(path)))
    return decode(raw, dtype, shape)
