"""Device memory between guard regions. CuPy's pool would hide overruns and hand back old answers."""

import weakref
from contextlib import ExitStack
from functools import cache
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver

from goldenkit.backends.cuda.driver import checked
from goldenkit.core.dtypes import Array, DType, scalar

# Wide enough that any 32-bit index, wrapped or negative, into elements of up to 8 bytes stays inside.
WIDEST_GUARD = 32 << 30
_FILLER = 256 << 20
_HEADROOM = 8  # a guard is taken only where that many would fit, so that later buffers find addresses too


@cache
def _properties() -> Any:
    properties = driver.CUmemAllocationProp()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = cupy.cuda.Device().id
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
        memory = cupy.cuda.UnownedMemory(self.address, self.size, self, cupy.cuda.Device().id)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, offset), strides)


class GuardedMapping(DeviceMapping):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = max(1, -(-size // _granularity())) * _granularity()
        self.guard = _affordable_guard(self.size)
        reserved = self.size + 2 * self.guard
        base = int(checked(driver.cuMemAddressReserve(reserved, 0, 0, 0)))
        self._cleanup.callback(driver.cuMemAddressFree, base, reserved)
        self._contents = self._cleanup.enter_context(ExitStack())
        self.stays_usable = False  # once it is retired
        self.address = base + self.guard
        memory = checked(driver.cuMemCreate(self.size, _properties(), 0))
        self._contents.callback(driver.cuMemRelease, memory)
        self._map(self.address, self.size, memory)
        _allow(self.address, self.size, writable=True)

    def retire(self) -> None:
        """Its addresses stay reserved, so that nothing else comes to lie there."""
        if not self.stays_usable:
            self._contents.close()

    def open_guard(self, *, after: bool, writable: bool) -> None:
        start, piece = self.address + self.size if after else self.address - self.guard, min(_FILLER, self.guard)
        for address in range(start, start + self.guard, piece):
            self._map(address, piece, _filler(piece))
        _allow(start, self.guard, writable=writable)
        if writable:
            self.fill(start - self.address, piece, 0)

    def _map(self, address: int, size: int, memory: Any) -> None:
        checked(driver.cuMemMap(address, size, 0, memory, 0))
        self._contents.callback(driver.cuMemUnmap, address, size)


class ExactMapping(DeviceMapping):
    """A plain allocation with no slack, whose bounds compute-sanitizer then knows to the byte."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.address = int(checked(driver.cuMemAlloc(max(size, 1))))
        self._cleanup.callback(driver.cuMemFree, self.address)
