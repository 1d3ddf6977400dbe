"""What the backends that run kernels in this process share: host memory between guards, and naming a wild address."""

import ctypes
import mmap
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from goldenkit.core.dtypes import Array, DType, is_torch_tensor, resolve
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.pytorch import torch_address
from goldenkit.core.results import Finding
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import Conditions

_GUARD = 1 << 30
_NO_ACCESS, _FIXED, _NO_RESERVE, _MAP_FAILED = 0, 0x10, 0x4000, 2**64 - 1
HOLLOW_BYTES = 4 << 20  # a dry run gives no memory to a larger buffer

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_uint64
_libc.mmap.argtypes = (ctypes.c_uint64, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_libc.mprotect.argtypes = (ctypes.c_uint64, ctypes.c_size_t, ctypes.c_int)
_libc.munmap.argtypes = (ctypes.c_uint64, ctypes.c_size_t)


class HostMapping:
    _allowed: ClassVar[range | None] = None
    _next: ClassVar[int] = 0

    @classmethod
    def confine_to(cls, addresses: range) -> None:
        """Has all later ones lie there, one after another and then from the start again."""
        cls._allowed, cls._next = addresses, addresses.start

    @classmethod
    def _reserve(cls, size: int) -> int:
        while True:
            if cls._allowed and cls._next + size > cls._allowed.stop:
                cls._next = cls._allowed.start
            base: int = _libc.mmap(
                cls._next, size, _NO_ACCESS, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE, -1, 0
            )
            if not cls._allowed or base == _MAP_FAILED:
                return base
            cls._next += size
            if base == cls._next - size:
                return base
            _libc.munmap(base, size)

    def __init__(self, size: int, shift_pages: int = 0, *, guard: int = _GUARD, is_hollow: bool = False) -> None:
        """A hollow mapping reads as zeros and cannot be written, so it takes no memory."""
        self._access = mmap.PROT_READ | (0 if is_hollow else mmap.PROT_WRITE)
        self.size = max(1, -(-size // mmap.PAGESIZE)) * mmap.PAGESIZE
        lead = guard + shift_pages * mmap.PAGESIZE
        reserved = lead + self.size + guard
        base = self._reserve(reserved)
        if base != _MAP_FAILED:
            weakref.finalize(self, _libc.munmap, base, reserved).atexit = False
        self.address = base + lead
        if base == _MAP_FAILED or _libc.mprotect(self.address, self.size, self._access):
            raise UnsupportedError(f"there is no memory for a buffer of {size} bytes and its guards. Check ulimit -v.")
        # Faulting small pages in takes longer than filling them.
        self._advise(mmap.MADV_HUGEPAGE)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """Views made through this keep the mapping alive."""
        return {"version": 3, "data": (self.address, False), "shape": (self.size,), "typestr": "|u1"}

    def fill(self, offset: int, size: int, byte: int) -> None:
        np.asarray(self)[offset : offset + size] = byte

    def write(self, offset: int, data: Array) -> None:
        np.asarray(self)[offset : offset + data.size] = data

    def read(self, offset: int, size: int) -> Array:
        return np.asarray(self)[offset : offset + size].copy()

    def back_with(self, file: int, offset: int) -> None:
        """Replaces its memory with part of a file, which another process can map too."""
        _libc.mmap(self.address, self.size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _FIXED, file, offset)

    def protect(self, *, accessible: bool) -> None:
        _libc.mprotect(self.address, self.size, self._access * accessible)

    def retire(self) -> None:
        self._advise(mmap.MADV_REMOVE)  # which frees that part of a file
        self.protect(accessible=False)
        self._advise(mmap.MADV_DONTNEED)

    def _advise(self, advice: int) -> None:
        _libc.madvise(ctypes.c_uint64(self.address), ctypes.c_size_t(self.size), advice)

    def array(self, offset: int, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...] | None = None) -> Array:
        return np.ndarray(shape, dtype, np.asarray(self), offset, strides)


class HostBackend:
    reorders = True
    torch_device = "cpu"
    comparer = None
    notes: tuple[str, ...] = ()

    def __init__(self) -> None:
        self._shifting, self._maps = False, 0

    def map(self, name: str, size: int) -> HostMapping:
        self._maps += 1
        return HostMapping(size, self._maps * self._shifting)

    def adopt(self, array: Any) -> tuple[int, int, DType] | None:
        if isinstance(array, np.ndarray) and array.flags.c_contiguous:
            return array.ctypes.data, array.nbytes, array.dtype
        if is_torch_tensor(array) and (address := torch_address(array, self.torch_device)) is not None:
            return address, array.nbytes, resolve(array.dtype)
        return None

    def begin(self, conditions: Conditions) -> None:
        """Does nothing, since shared memory is poisoned as each block starts."""

    def finish(self) -> None:
        """Kernels have ended when their call returns."""

    def locate(self, relaunch: Callable[[], object]) -> Finding | None:
        """Moves each buffer by a different amount. The address moves with the buffer that it was computed from."""
        faults = []
        self._shifting = True
        for _ in range(2):
            try:
                relaunch()
            except KernelFaultError as fault:
                faults.append(fault)
        self._shifting = False
        if len(faults) < 2:
            return None
        first, second = faults
        owners = [
            before
            for before, after in zip(first.buffers, second.buffers, strict=False)
            if first.address - before.address == second.address - after.address
        ]
        if len(owners) != 1 or not first.reworded:
            return None
        signed = owners[0].address + (first.address - owners[0].address + 2**63) % 2**64 - 2**63
        return first.reworded(owners[0].describe(signed))
