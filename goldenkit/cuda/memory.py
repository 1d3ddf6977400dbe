"""Device memory between guard regions. CuPy's pool would hide overruns and hand back old answers."""

import weakref
from collections import deque
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver

from goldenkit.core.dtypes import Array, DType, scalar
from goldenkit.cuda.arrays import load_cupy
from goldenkit.cuda.driver import checked, current_device

# Wide enough that any 32-bit index, wrapped or negative, into elements of up to 8 bytes stays inside.
WIDEST_GUARD = 32 << 30
_FILLER = 256 << 20
_MOST_SPARES = 64
_HEADROOM = 8  # a guard is taken only where that many would fit, so that later buffers find addresses too


@cache
def _properties() -> Any:
    properties = driver.CUmemAllocationProp()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = current_device()
    return properties


@cache
def _granularity() -> int:
    smallest = driver.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    return int(checked(driver.cuMemGetAllocationGranularity(_properties(), smallest)))


@cache
def _filler(size: int) -> Any:
    """Returns one piece of memory that stands in for all the guards that are opened."""
    return checked(driver.cuMemCreate(size, _properties(), 0))


def _affordable_guard(size: int) -> int:
    for guard in (WIDEST_GUARD, _FILLER):
        status, address = driver.cuMemAddressReserve(wanted := size + 2 * guard * _HEADROOM, 0, 0, 0)
        if status == driver.CUresult.CUDA_SUCCESS:
            driver.cuMemAddressFree(address, wanted)
            return guard
    return _granularity()


def _allow(address: int, size: int, *, writable: bool) -> None:
    access, flags = driver.CUmemAccessDesc(), driver.CUmemAccess_flags
    access.location = _properties().location
    access.flags = flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE if writable else flags.CU_MEM_ACCESS_FLAGS_PROT_READ
    checked(driver.cuMemSetAccess(address, size, [access], 1))


class DeviceMapping:
    address: int
    size: int

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close).atexit = False

    def fill(self, offset: int, size: int, byte: int) -> None:
        if size:
            checked(driver.cuMemsetD8(self.address + offset, byte, size))
            # A memset may still be running when a kernel on another stream starts.
            checked(driver.cuCtxSynchronize())

    def write(self, offset: int, data: Array) -> None:
        if data.size:
            checked(driver.cuMemcpyHtoD(self.address + offset, data.ctypes.data, data.size))

    def read(self, offset: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        if size:
            checked(driver.cuMemcpyDtoH(data.ctypes.data, self.address + offset, size))
        return data

    def retire(self) -> None:
        self._cleanup.close()

    def array(self, offset: int, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...] | None = None) -> Any:
        if dtype.names:
            dtype, shape, strides = np.dtype(np.uint8), (*shape, dtype.itemsize), strides and (*strides, 1)
        elif scalar(dtype).kind == "float" and dtype.itemsize == 1:
            dtype = np.dtype(np.uint8)
        cupy = load_cupy()
        memory = cupy.cuda.UnownedMemory(self.address, self.size, self, current_device())
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, offset), strides)


class _Pages:
    """Memory in the middle of a range of addresses that are otherwise unmapped."""

    def __init__(self, size: int) -> None:
        self.guard = _affordable_guard(size)
        self.is_reusable = size == _granularity() and self.guard == WIDEST_GUARD
        with ExitStack() as cleanup:
            base = int(checked(driver.cuMemAddressReserve(size + 2 * self.guard, 0, 0, 0)))
            cleanup.callback(driver.cuMemAddressFree, base, size + 2 * self.guard)
            self._contents = cleanup.enter_context(ExitStack())
            self.address = base + self.guard
            memory = checked(driver.cuMemCreate(size, _properties(), 0))
            self._contents.callback(driver.cuMemRelease, memory)
            self.map(self.address, size, memory)
            _allow(self.address, size, writable=True)
            self._cleanup = cleanup.pop_all()

    def map(self, address: int, size: int, memory: Any) -> None:
        checked(driver.cuMemMap(address, size, 0, memory, 0))
        self._contents.callback(driver.cuMemUnmap, address, size)

    def unmap(self) -> None:
        self.is_reusable = False
        self._contents.close()

    def release(self) -> None:
        if self.is_reusable and len(_spares) < _MOST_SPARES:
            _spares.append(self)
        else:
            self._cleanup.close()


# Mapping takes longer than running a small kernel. A session fills whatever it maps, so no old answer is left.
_spares: deque[_Pages] = deque()


class GuardedMapping(DeviceMapping):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = max(1, -(-size // _granularity())) * _granularity()
        self._pages = _spares.popleft() if _spares and self.size == _granularity() else _Pages(self.size)
        self._cleanup.callback(self._pages.release)
        self.address, self.guard = self._pages.address, self._pages.guard
        self.stays_usable = False  # once it is retired

    def retire(self) -> None:
        """Its addresses stay reserved, so that nothing else comes to lie there."""
        if not self.stays_usable:
            self._pages.unmap()

    def open_guard(self, *, after: bool, writable: bool) -> None:
        self._pages.is_reusable = False
        start, piece = self.address + self.size if after else self.address - self.guard, min(_FILLER, self.guard)
        for address in range(start, start + self.guard, piece):
            self._pages.map(address, piece, _filler(piece))
        _allow(start, self.guard, writable=writable)
        if writable:
            self.fill(start - self.address, piece, 0)


class ExactMapping(DeviceMapping):
    """A plain allocation with no slack, whose bounds compute-sanitizer then knows to the byte."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.address = int(checked(driver.cuMemAlloc(max(size, 1))))
        self._cleanup.callback(driver.cuMemFree, self.address)
