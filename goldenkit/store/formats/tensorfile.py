"""Tensors in raw, .npy, .npz and .safetensors files, all read as native row-major elements."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
from msgspec import Struct

from goldenkit.core.codec import byte_size, decode, is_packed
from goldenkit.core.dtypes import Array, DType, as_array, label, resolve, scalar
from goldenkit.core.errors import InvalidValueError, StoreError
from goldenkit.core.structs import replace
from goldenkit.core.words import did_you_mean, shape_text
from goldenkit.store.formats.archive import open_archive
from goldenkit.store.formats.damage import NPY_MAGIC, ZIP_MAGIC, require_fetched, require_raw, wrong_size
from goldenkit.store.formats.headers import Header, is_unnamed, npy_header, safetensors_headers
from goldenkit.store.formats.member import Member, Reader
from goldenkit.store.formats.transposing import row_major

SUFFIXES = (".bin", ".npy", ".npz", ".safetensors")
_MOST_LISTED = 20


class FormError(StoreError):
    """A file is readable, but does not hold the dtype or shape that was asked for."""


class StoredTensor(Struct, frozen=True):
    """A tensor as its file describes it. A raw file has no header, and describes nothing."""

    name: str  # for messages
    file: Member
    header: Header | None = None
    refusal: StoreError | None = None  # of one tensor among others, raised only if it is asked for

    def usable(self) -> "StoredTensor":
        if self.refusal:
            raise self.refusal
        return self

    @property
    def dtype(self) -> DType | None:
        return None if not self.header or is_unnamed(self.header.stored) else resolve(self.header.stored)

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.header.shape if self.header else None

    def typed(self, dtype: DType, shape: Sequence[int] | None, original: Member | None = None) -> "Tensor":
        """Reads it as that dtype and shape, in which one length may be -1. `original` helps to explain a wrong size."""
        if self.header:
            self._require_holds(self.header.stored, dtype)
            count = math.prod(self.header.shape)
            shape = self.header.shape if shape is None else _completed(shape, count)
            if math.prod(shape) != count:
                raise FormError(f"{self.name} has {count} elements, which is not {shape_text(shape)}.")
            return Tensor(self.name, self.file, self.header, dtype, shape)
        size = self.file.size
        shape = _completed(
            [-1] if shape is None else shape, size * 2 if is_packed(dtype) else -(-size // dtype.itemsize)
        )
        if byte_size(dtype, shape) != size:
            raise FormError(wrong_size(self.file, dtype, shape, original=original))
        return Tensor(self.name, self.file, Header(dtype, shape, 0, packed=True), dtype, shape)

    def _require_holds(self, stored: DType, dtype: DType) -> None:
        if is_unnamed(stored):
            if stored.itemsize != dtype.itemsize:
                raise FormError(f"{self.name} holds {stored.itemsize}-byte elements, which is not {label(dtype)}.")
            return
        # People store the types that NumPy lacks as unsigned bits.
        as_bits = stored.kind == "u" and stored.itemsize == dtype.itemsize
        if not as_bits and label(resolve(stored)) != label(dtype):
            raise FormError(f"{self.name} holds {label(resolve(stored))}, not {label(dtype)}. Convert it with astype.")


class Tensor(Struct, frozen=True):
    """A stored tensor whose dtype and shape are settled, and fit its file."""

    name: str
    file: Member
    header: Header
    dtype: DType
    shape: tuple[int, ...]

    @contextmanager
    def open(self) -> Iterator[Callable[[int, int], Array]]:
        """Yields a function from a first position and a count to those elements, flat."""
        if self.header.fortran and 0 not in self.shape:
            with row_major(self.file, self.header) as reader:
                moved = replace(self, header=replace(self.header, offset=0))
                yield lambda start, count: moved._elements(reader, start, count)
        else:
            with self.file.reader() as reader:
                yield lambda start, count: self._elements(reader, start, count)

    def whole(self) -> Array:
        with self.open() as read:
            return read(0, math.prod(self.shape)).reshape(self.shape)

    def _elements(self, reader: Reader, start: int, count: int) -> Array:
        stored, offset = self.header.stored, self.header.offset
        if self.header.packed and is_packed(stored):
            raw = np.frombuffer(reader.read(offset + start // 2, (start % 2 + count + 1) // 2), np.uint8)
            return decode(raw, stored, [start % 2 + count])[start % 2 :]
        values = np.frombuffer(reader.read(offset + start * stored.itemsize, count * stored.itemsize), stored)
        if stored.names:
            return values if stored == self.dtype else _record_copy(values, self.dtype)
        if not stored.isnative:
            values = as_array(values)
        if not self.dtype.names and (bits := scalar(self.dtype).bits) < 8:
            values = values.view(np.uint8) & (1 << bits) - 1
        return values.view(self.dtype)


def _record_copy(values: Array, dtype: DType) -> Array:
    records = np.zeros(values.shape, dtype)
    records[...] = values
    return records


def _completed(shape: Sequence[int], count: int) -> tuple[int, ...]:
    if min(shape, default=0) < -1 or list(shape).count(-1) > 1:
        raise InvalidValueError(f"{shape_text(shape)} is not a shape. Give lengths of 0 or more, and at most one -1.")
    rest = math.prod(length for length in shape if length != -1)
    return tuple(-(-count // max(rest, 1)) if length == -1 else length for length in shape)


@contextmanager
def open_tensors(
    file: Member, dtype: DType | None = None, raw_size: int | None = None
) -> Iterator[dict[str, StoredTensor]]:
    """Yields a file's tensors by name. The one tensor of a raw or .npy file is named ''.

    A file with the `raw_size` that a manifest gives it is raw, whatever its bytes look like.
    """
    head = file.head(64)
    if file.size == raw_size and file.suffix == ".bin":
        yield {"": StoredTensor(file.name, file)}
        return
    require_fetched(file.name, head)
    if file.suffix == ".npy" or head.startswith(NPY_MAGIC):
        yield {"": StoredTensor(file.name, file, npy_header(file))}
    elif file.suffix == ".safetensors" or (head[4:10] == b'\0\0\0\0{"' and b'":' in head):
        headers = safetensors_headers(file).items()
        yield _some(file, {name: _among_others(f"{file.name}[{name}]", file, read) for name, read in headers})
    elif file.suffix == ".npz" or (head.startswith(ZIP_MAGIC) and b".npy" in head):
        with open_archive(file) as members:
            names = {"/".join(parts).removesuffix(".npy"): member for parts, member in members.items()}
            yield _some(file, {name: _among_others(m.name, m, partial(npy_header, m)) for name, m in names.items()})
    else:
        require_raw(file)
        yield {"": StoredTensor(file.name, file)}


def _among_others(name: str, file: Member, read_header: Callable[[], Header]) -> StoredTensor:
    try:
        return StoredTensor(name, file, read_header())
    except StoreError as error:
        return StoredTensor(name, file, refusal=error)


def _some(file: Member, tensors: dict[str, StoredTensor]) -> dict[str, StoredTensor]:
    if not tensors:
        raise StoreError(f"{file.name} holds no tensor. Save it again.")
    return tensors


def choose(file: Member, tensors: dict[str, StoredTensor], name: str | None, how: str) -> StoredTensor:
    """Picks the tensor `name`, or the only one. `how` tells the user how to name one of several."""
    if "" in tensors and len(tensors) == 1:
        return tensors[""].usable()
    if name in tensors or (name is None and len(tensors) == 1):
        return tensors[next(iter(tensors)) if name is None else name].usable()
    names = ", ".join([*tensors][:_MOST_LISTED]) + (", ..." if len(tensors) > _MOST_LISTED else "")
    if name is None:
        raise StoreError(f"{file.name} holds {len(tensors)} tensors: {names}. {how}")
    raise StoreError(f"{file.name} has no tensor {name!r}.{did_you_mean(name, tensors)} It has: {names}.")
