"""Host memory between guard regions."""

import ctypes
import mmap
import weakref
from typing import Any

import numpy as np

from goldenkit.core.dtypes import Array, DType
from goldenkit.core.errors import UnsupportedError

_GUARD = 1 << 30
_NO_ACCESS, _NO_RESERVE, _MAP_FAILED = 0, 0x4000, 2**64 - 1

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_uint64
_libc.mmap.argtypes = (ctypes.c_uint64, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_libc.mprotect.argtypes = (ctypes.c_uint64, ctypes.c_size_t, ctypes.c_int)
_libc.munmap.argtypes = (ctypes.c_uint64, ctypes.c_size_t)


class HostMapping:
    def __init__(self, size: int, shift_pages: int = 0, *, guard: int = _GUARD) -> None:
        self.size = max(1, -(-size // mmap.PAGESIZE)) * mmap.PAGESIZE
        lead = guard + shift_pages * mmap.PAGESIZE
        reserved = lead + self.size + guard
        base = _libc.mmap(0, reserved, _NO_ACCESS, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE, -1, 0)
        if base != _MAP_FAILED:
            weakref.finalize(self, _libc.munmap, base, reserved).atexit = False
        self.address = base + lead
        if base == _MAP_FAILED or _libc.mprotect(self.address, self.size, mmap.PROT_READ | mmap.PROT_WRITE):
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

    def protect(self, *, accessible: bool) -> None:
        _libc.mprotect(self.address, self.size, (mmap.PROT_READ | mmap.PROT_WRITE) * accessible)

    def retire(self) -> None:
        self.protect(accessible=False)
        self._advise(mmap.MADV_DONTNEED)

    def _advise(self, advice: int) -> None:
        _libc.madvise(ctypes.c_uint64(self.address), ctypes.c_size_t(self.size), advice)

    def array(self, offset: int, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...] | None = None) -> Array:
        return np.ndarray(shape, dtype, np.asarray(self), offset, strides)
