"""Opens a tensor file that is named by itself, which a manifest beside it may describe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from goldenkit.core.codec import byte_size
from goldenkit.core.digests import depends_on
from goldenkit.core.dtypes import DType
from goldenkit.core.errors import StoreError
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.member import Member
from goldenkit.store.formats.tensorfile import Tensor, choose, open_tensors
from goldenkit.store.names import MANIFEST


@contextmanager
def open_alone(
    path: Path,
    dtype: DType | None,
    shape: Sequence[int] | None,
    name: str | None,
    how_to_choose: str,
    *,
    strict: bool = False,
) -> Iterator[Tensor]:
    """`name` picks one of a file's several tensors. With `strict`, a file whose one tensor has no name refuses it."""
    depends_on([path])
    file = Member.at(path)
    try:
        entry, damage = CaseDirectory(path.parent).entry_of(path.name), None
    except StoreError as error:
        entry, damage = None, error
    with open_tensors(file, dtype, byte_size(entry.dtype, entry.shape) if entry else None) as tensors:
        if strict and name is not None and [*tensors] == [""]:
            raise StoreError(f"{file.name} holds one tensor with no name, so none is called {name!r}. Leave that out.")
        stored = choose(file, tensors, name, how_to_choose)
        if dtype is None and not stored.header and entry:
            dtype, shape = entry.dtype, entry.shape if shape is None else shape
        if dtype is None and (dtype := stored.dtype) is None:
            if stored.header:
                width = stored.header.stored.itemsize
                raise StoreError(f"{stored.name} holds {width}-byte elements of no named type. Give their dtype.")
            raise damage or StoreError(f"{stored.name} is raw data and no {MANIFEST} describes it. Give its dtype.")
        yield stored.typed(dtype, shape)
