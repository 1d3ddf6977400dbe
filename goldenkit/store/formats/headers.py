"""The headers of .npy and .safetensors files: what they hold, and where. No data is read here."""

import ast
import json
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from goldenkit.core.codec import byte_size
from goldenkit.core.dtypes import DType, label, resolve
from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.words import shape_text
from goldenkit.store.formats import limits
from goldenkit.store.formats.damage import NPY_MAGIC, wrong_size
from goldenkit.store.formats.member import Member

_LONGEST_NPY_HEADER = 1 << 16  # Python's parser reads it, and is not made for more
_SAFETENSORS_NAMES = {"F8_E4M3": "float8_e4m3fn", "F4": "float4_e2m1fn"}


class Header(Struct, frozen=True):
    stored: DType  # in the file's byte order; void where np.save forgot the type
    shape: tuple[int, ...]
    offset: int
    fortran: bool = False
    packed: bool = False  # four-bit types go two to a byte


@contextmanager
def parsing(name: str, problem: str, advice: str = "") -> Iterator[None]:
    """Turns whatever a malformed document raises into one error."""
    try:
        yield
    except StoreError:
        raise
    except KeyError as error:
        raise StoreError(f"{name} is damaged: {error} is missing.{advice}") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError, GoldenkitError) as error:
        raise StoreError(f"{name} {problem}: {str(error)[:300].rstrip('.')}.{advice}") from None


def checked_count(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} should be a whole number, 0 or more")
    return value


def checked_shape(lengths: Any) -> tuple[int, ...]:
    if not isinstance(lengths, list | tuple):
        raise TypeError(f"{lengths!r} should be a list of whole numbers")
    if len(lengths) > limits.RANK:
        raise ValueError(f"a tensor has rank {len(lengths)}, past the limit of {limits.RANK}")
    shape = tuple(map(checked_count, lengths))
    if math.prod(filter(None, shape)) > limits.ELEMENTS:
        raise ValueError(f"shape {shape_text(shape)} is past the limit of {limits.ELEMENTS} elements")
    return shape


def checked_record(dtype: DType) -> DType:
    if not 0 < dtype.itemsize <= limits.RECORD_BYTES:
        raise ValueError(f"an element has {dtype.itemsize} bytes, and goldenkit reads 1 to {limits.RECORD_BYTES}")
    if (count := _field_count(dtype)) > limits.RECORD_FIELDS:
        raise ValueError(f"a record has {count} fields, past the limit of {limits.RECORD_FIELDS}")
    return dtype


def _field_count(dtype: DType, rank: int = 0) -> int:
    if rank > limits.RANK - 1:
        raise ValueError(f"a record's fields are nested past the limit of {limits.RANK - 1} axes and levels")
    if not dtype.names:
        return 1
    return sum(_field_count(dtype[name].base, rank + max(1, dtype[name].ndim)) for name in dtype.names)


def is_unnamed(dtype: DType) -> bool:
    return dtype.type is np.void and not dtype.names


def npy_header(file: Member) -> Header:
    with parsing(file.name, "is not a readable .npy file", " Save it again."):
        start = file.head(12)
        width = {b"\1": 2, b"\2": 4, b"\3": 4}.get(start[6:7])
        if not start.startswith(NPY_MAGIC) or not width:
            raise ValueError(
                f"its {file.size} bytes do not begin as one does; if they are raw data, name the file .bin"
                if file.size
                else "it is empty, with 0 bytes"
            )
        offset = 8 + width + int.from_bytes(start[8 : 8 + width], "little")
        if offset > _LONGEST_NPY_HEADER:
            raise ValueError(f"its header has {offset} bytes, past the limit of {_LONGEST_NPY_HEADER}")
        if offset > file.size:
            raise ValueError(f"it is cut short, with {file.size} bytes where its header alone takes {offset}")
        fields = _literal(file.head(offset)[8 + width :].decode("utf-8" if start[6] == 3 else "latin-1"))
        stored, shape, fortran = _npy_dtype(fields["descr"]), checked_shape(fields["shape"]), fields["fortran_order"]
        if not isinstance(fortran, bool):
            raise TypeError(f"fortran_order is {fortran!r}")
        needed = offset + math.prod(shape) * stored.itemsize
        if file.size != needed and is_unnamed(stored):
            raise ValueError(f"it has {file.size} bytes, but its header asks for {needed}")
        if file.size != needed:
            raise StoreError(wrong_size(file, stored, shape, offset))
        return Header(stored, shape, offset, fortran and sum(length > 1 for length in shape) > 1)


def _literal(text: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.literal_eval(text.strip())
        except (SyntaxError, MemoryError, ValueError):
            raise ValueError("its header is damaged") from None


def _npy_dtype(description: Any) -> DType:
    # np.save writes this for float8_e5m2, and np.load then rejects it.
    if description in ("<f1", "|f1"):
        return resolve("float8_e5m2")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            dtype: DType = np.lib.format.descr_to_dtype(description)
        except SyntaxError:
            raise ValueError(f"{description!r} is not a dtype") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which goldenkit never loads")
    if dtype.subdtype:
        raise ValueError(f"{description!r} is not an element's dtype")
    if not is_unnamed(dtype):
        resolve(dtype)
    return checked_record(dtype)


def safetensors_headers(file: Member) -> dict[str, Callable[[], Header]]:
    """Returns a function for each tensor that reads its header, so that a dtype which we lack stops no other."""

    def header(name: str, entry: dict[str, Any]) -> Header:
        with parsing(f"{file.name}[{name}]", "cannot be read"):
            dtype = resolve(_SAFETENSORS_NAMES.get(entry["dtype"]) or entry["dtype"].replace("F8_", "float8_"))
            shape, (first, last) = checked_shape(entry["shape"]), entry["data_offsets"]
            if last - first != byte_size(dtype, shape):
                raise ValueError(f"its offsets do not fit {label(dtype)} {shape_text(shape)}")
            return Header(dtype, shape, start + first, packed=True)

    with parsing(file.name, "is not a readable .safetensors file", " Save it again."):
        start = 8 + int.from_bytes(file.head(8), "little")
        if start > file.size:
            raise ValueError(f"it has {file.size} bytes, but its header alone takes {start}")
        if start > limits.MANIFEST_BYTES:
            raise ValueError(f"its header has {start} bytes, past the limit of {limits.MANIFEST_BYTES}")
        entries = json.loads(file.head(start)[8:], object_pairs_hook=without_repeats)
        entries.pop("__metadata__", None)
        end = 0
        for first, last in sorted(entry["data_offsets"] for entry in entries.values()):
            if checked_count(first) != end or checked_count(last) < first:
                raise ValueError("the offsets of its tensors overlap or leave a gap")
            end = last
        if start + end != file.size:
            raise ValueError(f"it has {file.size} bytes, but its header asks for {start + end}")
        return {name: partial(header, name, entry) for name, entry in entries.items()}


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        raise ValueError("a name is given twice")
    return table
