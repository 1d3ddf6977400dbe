"""The device buffers that `launch` receives."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from goldenkit.comparison.rules.chunks import known_identical
from goldenkit.core.codec import byte_size, decode, encode, is_packed
from goldenkit.core.dtypes import Array, DType, label, resolve
from goldenkit.core.errors import LaunchError, UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.pytorch import tensor_over, torch_form, torch_module
from goldenkit.core.results import Finding
from goldenkit.core.striding import Striding
from goldenkit.core.words import counted, shape_text
from goldenkit.device.interface import DeviceComparer, Mapping
from goldenkit.device.spans import Span

_PIECE = 8 << 20


class Allocation:
    """One buffer, flush with one edge of its mapping. The rest of the mapping is slack that must not change."""

    def __init__(self, mapping: Mapping, span: Span, slack_byte: int) -> None:
        self.mapping, self.span, self.slack_byte = mapping, span, slack_byte
        self.offset = span.address - mapping.address
        self.exposed = False  # its address has left goldenkit's hands, so anything may have written to it
        self.striding: Striding | None = None
        self.as_tensor: Callable[[Any], Any] = lambda raw: raw  # puts an array of its bytes on the backend's device

    def read(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        if self.striding:
            return self.striding.gather(self.mapping.read(self.offset, self.span.size).view(dtype), shape)
        return decode(self.mapping.read(self.offset, self.span.size), dtype, shape)

    def pieces(self) -> Iterator[Array]:
        """Yields its bytes, without holding them all."""
        for start in range(0, self.span.size, _PIECE):
            yield self.mapping.read(self.offset + start, min(_PIECE, self.span.size - start))

    def surely_holds(self, array: Array) -> bool:
        """Spares a copy of the whole buffer where it is as it was given."""
        if self.striding:
            return False
        raw = encode(array)
        expected = (raw[start : start + _PIECE] for start in range(0, raw.size, _PIECE))
        return raw.size == self.span.size and all(map(known_identical, self.pieces(), expected))

    def overrun(self, comparer: DeviceComparer | None) -> Finding | None:
        end = self.offset + self.span.size
        for start, size in ((end, self.mapping.size - end), (0, self.offset)):
            if not size or (comparer and comparer.holds(self.mapping.address + start, size, self.slack_byte)):
                continue
            changed = start + np.flatnonzero(self.mapping.read(start, size) != self.slack_byte)
            if changed.size:
                nearest = self.mapping.address + int(changed[0] if start else changed[-1])
                amount = counted(changed.size, "byte")
                return Finding(
                    Kind.OUT_OF_BOUNDS,
                    f"the launch wrote {self.span.describe(nearest)} ({amount} changed)",
                    subject=self.span.name,
                )
        return None

    def write_in_gaps(self, shape: tuple[int, ...]) -> Finding | None:
        """The gaps of a strided buffer are slack too."""
        if not (self.striding and self.span.size):
            return None
        storage = self.mapping.read(self.offset, self.span.size).reshape(self.striding.extent(shape), -1)
        changed = np.flatnonzero((storage != self.slack_byte).any(axis=1) & self.striding.gaps(shape))
        if not changed.size:
            return None
        name, first = self.span.name, changed[0] - self.striding.origin(shape)
        message = f"the launch wrote {counted(changed.size, 'place')} between the elements of {name}, the first at"
        return Finding(Kind.OUT_OF_BOUNDS, f"{message} {name}[{first}]; it is {self.striding}", subject=name)


def flush_end_offset(mapping_size: int, size: int) -> int:
    """Places a buffer as far up as it can go, aligned to the largest power of two from 16 to 256 in its size."""
    return mapping_size - (size + 15) // 16 * 16


class Buffer:
    """A typed part of an allocation. Pass it to a kernel; other libraries take `array`, `torch` or `ptr`."""

    def __init__(
        self,
        allocation: Allocation,
        dtype: DType,
        shape: tuple[int, ...],
        offset: int = 0,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        self._allocation, self._offset = allocation, offset
        self.dtype, self.shape = dtype, shape
        self.strides = _row_major(shape) if strides is None else strides  # in elements

    @classmethod
    def whole(cls, allocation: Allocation, dtype: DType, shape: tuple[int, ...]) -> "Buffer":
        if not (striding := allocation.striding):
            return cls(allocation, dtype, shape)
        return cls(allocation, dtype, shape, striding.origin(shape) * dtype.itemsize, striding.strides)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return byte_size(self.dtype, self.shape)

    @property
    def ptr(self) -> int:
        self._allocation.exposed = True
        return address_of(self)

    @property
    def array(self) -> Any:
        """A CuPy or NumPy view. Types that the library lacks, and packed four-bit types, appear as uint8."""
        allocation = self._allocation
        allocation.exposed = True
        dtype, shape = (np.dtype(np.uint8), (self.nbytes,)) if is_packed(self.dtype) else (self.dtype, self.shape)
        strides = None if self._is_dense else tuple(stride * self.dtype.itemsize for stride in self.strides)
        return allocation.mapping.array(allocation.offset + self._offset, dtype, shape, strides)

    @property
    def torch(self) -> Any:
        """A tensor over the same memory. A type that PyTorch lacks appears as its flat bytes."""
        torch, form = torch_module(), torch_form(self.dtype, self.shape)
        is_typed = form is not None and not is_packed(self.dtype)
        if self.size and not self._is_dense and (not is_typed or min(self.strides) < 0):
            raise LaunchError(f"PyTorch cannot describe {self} with the strides {self.strides}. Use buffer.array.")
        size = Striding(self.strides).extent(self.shape) * self.dtype.itemsize if is_typed else self.nbytes
        raw = Buffer(self._allocation, np.dtype(np.uint8), (size,), self._offset).array
        if not isinstance(raw, np.ndarray) and not torch.cuda.is_available():
            raise UnsupportedError(
                f"{self} is on the GPU, which PyTorch {torch.__version__} cannot use. Install a build for CUDA."
            )
        dtype, shape = form or (torch.uint8, raw.shape)
        flat = tensor_over(self._allocation.as_tensor(raw), dtype)
        return flat.as_strided(shape, [*map(abs, self.strides)]) if is_typed else flat.view(shape)

    def view(self, dtype: object) -> "Buffer":
        """Returns the same bytes as another dtype. The last axis takes up a change of width, or else it is flat."""
        target = resolve(dtype)
        old_bits, new_bits = element_bits(self.dtype), element_bits(target)
        if old_bits == new_bits:
            return Buffer(self._allocation, target, self.shape, self._offset, self.strides)
        self._require_dense("viewed at another width")
        if self.shape and self.shape[-1] * old_bits % new_bits == 0:
            shape = (*self.shape[:-1], self.shape[-1] * old_bits // new_bits)
        elif self.nbytes * 8 % new_bits == 0:
            shape = (self.nbytes * 8 // new_bits,)
        else:
            raise LaunchError(f"{self} has {self.nbytes} bytes, which is no whole number of {label(target)}.")
        return Buffer(self._allocation, target, shape, self._offset)

    def reshape(self, *shape: Any) -> "Buffer":
        self._require_dense("reshaped")
        return Buffer(self._allocation, self.dtype, self._layout().reshape(*shape).shape, self._offset)

    def __getitem__(self, key: Any) -> "Buffer":
        keys = key if isinstance(key, tuple) else (key,)
        if not all(item is Ellipsis or item is None or isinstance(item, int | np.integer | slice) for item in keys):
            raise LaunchError(f"{self} can only be indexed by integers and slices.")
        whole = self._layout()
        part = whole[keys if any(item is Ellipsis for item in keys) else (*keys, ...)]
        bits = (part.ctypes.data - whole.ctypes.data) * element_bits(self.dtype)
        if self._allocation.striding:
            return Buffer(self._allocation, self.dtype, part.shape, self._offset + bits // 8, part.strides)
        if not part.flags.c_contiguous or bits % 8:
            raise LaunchError(f"that slice of {self} is not a contiguous run of bytes. Pass the kernel a stride.")
        return Buffer(self._allocation, self.dtype, part.shape, self._offset + bits // 8)

    def _layout(self) -> Array:
        """Lets NumPy do the index arithmetic. Its memory is never touched."""
        return np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), self.shape, self.strides)

    @property
    def _is_dense(self) -> bool:
        return self._layout().flags.c_contiguous

    def _require_dense(self, use: str) -> None:
        if not self._is_dense:
            raise LaunchError(
                f"{self} has the strides {self.strides}, so it cannot be {use}. Pass `ptr` and `strides`."
            )

    def __len__(self) -> int:
        return len(self._layout())

    def __str__(self) -> str:
        return f"{self._allocation.span.name} ({label(self.dtype)} {shape_text(self.shape)})"

    __repr__ = __str__


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(length, 1) for length in shape[axis + 1 :]) for axis in range(len(shape)))


def address_of(buffer: Buffer) -> int:
    return buffer._allocation.span.address + buffer._offset


def bytes_of(buffer: Buffer) -> bytes:
    buffer._require_dense("copied to a variable")
    return buffer._allocation.mapping.read(buffer._allocation.offset + buffer._offset, buffer.nbytes).tobytes()


def element_bits(dtype: DType) -> int:
    return 4 if is_packed(dtype) else 8 * dtype.itemsize
