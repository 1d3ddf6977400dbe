"""Where the elements of a strided input lie in memory. Its file holds only their values, row-major."""

import numpy as np
from msgspec import Struct

from goldenkit.core.dtypes import Array

ALIGNMENT = 16  # bytes; every buffer has it, as does every array that NumPy, CuPy or PyTorch allocates


class Striding(Struct, frozen=True):
    """All its numbers count elements. The storage ends with the element that lies highest."""

    strides: tuple[int, ...]
    lead: int = 0  # ahead of the lowest element, so that a view which starts unaligned stays so

    def __str__(self) -> str:
        return f"strided by {self.strides}" + (f" from element {self.lead}" if self.lead else "")

    def origin(self, shape: tuple[int, ...]) -> int:
        """Returns the place of the element whose indices are all 0."""
        return 0 if 0 in shape else self.lead - sum(min(reach, 0) for reach in self._reaches(shape))

    def extent(self, shape: tuple[int, ...]) -> int:
        return 0 if 0 in shape else self.lead + sum(map(abs, self._reaches(shape))) + 1

    def _reaches(self, shape: tuple[int, ...]) -> list[int]:
        return [(length - 1) * stride for length, stride in zip(shape, self.strides, strict=True)]

    def resized(self, old: tuple[int, ...], new: tuple[int, ...]) -> "Striding":
        """Returns the layout for another shape, with the axes in the same order and the same gaps and broadcasts."""
        strides, old_end, end = list(self.strides), 1, 1
        for axis in sorted(range(len(old)), key=lambda axis: (strides[axis], old[axis] > 1)) if old != new else ():
            if stride := strides[axis]:
                strides[axis] = end + max(0, stride - old_end)
                old_end, end = max(old_end, stride * old[axis]), strides[axis] * max(1, new[axis])
        return Striding(tuple(strides), self.lead)

    def view(self, storage: Array, shape: tuple[int, ...]) -> Array:
        width = storage.itemsize
        strides = [stride * width for stride in self.strides]
        return np.ndarray(shape, storage.dtype, storage.view(np.uint8), self.origin(shape) * width, strides)

    def spread(self, values: Array, gap_byte: int = 0) -> Array:
        """Returns the flat storage."""
        storage = np.full(self.extent(values.shape) * values.itemsize, gap_byte, np.uint8).view(values.dtype)
        self.view(_opaque(storage), values.shape)[...] = _opaque(values)
        return storage

    def gather(self, storage: Array, shape: tuple[int, ...]) -> Array:
        return self.view(_opaque(storage), shape).copy().view(storage.dtype)

    def gaps(self, shape: tuple[int, ...]) -> Array:
        """Masks the places of the storage at which no element lies."""
        return ~self.spread(np.ones(shape, bool))


def _opaque(array: Array) -> Array:
    """Copying a record would leave out its padding."""
    return array.view(f"V{array.itemsize}")
