"""Reads a whole raw file, and says plainly what is wrong with one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from goldenkit.core.codec import byte_size, decode
from goldenkit.core.digests import digest
from goldenkit.core.dtypes import Array, DType
from goldenkit.core.errors import StoreError
from goldenkit.store.formats.damage import changed_file, require_raw, wrong_size
from goldenkit.store.formats.member import Member, reading


def read_tensor(path: Path, dtype: DType, shape: Sequence[int], listed_digest: str | None = None) -> Array:
    """A file with the digest that its manifest lists is raw data, whatever it looks like."""
    file = Member.at(path)
    with reading(file.name):
        raw = np.fromfile(path, np.uint8)
    intact = listed_digest is not None and digest(raw) == listed_digest
    if not intact:
        require_raw(file)
    if raw.size != byte_size(dtype, shape):
        raise StoreError(wrong_size(file, dtype, shape))
    if not intact and listed_digest is not None:
        raise StoreError(changed_file(file.name))
    return decode(raw, dtype, shape)
