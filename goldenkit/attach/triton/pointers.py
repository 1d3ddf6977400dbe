"""Lets Triton, which takes only tensors, take buffers and NumPy and CuPy arrays as well."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from goldenkit.core.codec import is_packed
from goldenkit.core.dtypes import label
from goldenkit.device.buffer import Buffer, address_of


class Pointer:
    """An array with what Triton and its autotuner use of a tensor. A grid's function may read any other attribute."""

    def __init__(self, array: Any, address: int) -> None:
        self.base, self._address = array, address
        # Triton caches what it makes of a dtype by the object's identity.
        self.dtype = sys.intern("uint8" if is_packed(array.dtype) else label(array.dtype))

    def data_ptr(self) -> int:
        return self._address

    def zero_(self) -> None:
        self._elements[...] = 0

    def clone(self) -> Any:
        return self._elements.copy()

    def copy_(self, saved: Any) -> None:
        self._elements[...] = saved

    @property
    def _elements(self) -> Any:
        return self.base.array if isinstance(self.base, Buffer) else self.base

    def __getattr__(self, name: str) -> Any:
        return getattr(self.base, name)


def with_pointers(value: Any) -> Any:
    """Returns an argument, or a tuple of them, with a Pointer in the place of each array."""
    if isinstance(value, Buffer):
        return Pointer(value, address_of(value))
    if isinstance(value, np.ndarray):
        return Pointer(value, value.ctypes.data)
    if type(value).__module__ == "cupy" and hasattr(value, "data"):
        return Pointer(value, value.data.ptr)
    if isinstance(value, tuple):
        items = map(with_pointers, value)
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return value


def arrays_in(arguments: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    """Yields each buffer, array and tensor with its address, also from within tuples, descriptors and wrappers."""
    for value in arguments:
        if isinstance(value, tuple):
            yield from arrays_in(value)
        elif isinstance(value, Pointer):
            yield value.base, value.data_ptr()
        elif hasattr(value, "untyped_storage"):
            yield value, value.data_ptr()
        elif hasattr(value, "base"):
            yield from arrays_in([value.base])
