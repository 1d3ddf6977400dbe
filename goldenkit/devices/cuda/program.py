"""Loads and launches one cubin."""

from collections.abc import Callable, Sequence

import cupy
import numpy as np
from cuda.bindings import driver

from goldenkit.devices.backend import Clue, Dim3, KernelCall
from goldenkit.devices.conditions import Conditions
from goldenkit.devices.cuda.driver import checked, synchronize
from goldenkit.devices.cuda.nvrtc import compile_cubin
from goldenkit.devices.signature import read_signature
from goldenkit.devices.source import KernelSource
from goldenkit.errors import LaunchError, UnsupportedError

_ATTRIBUTES = driver.CUfunction_attribute


class CudaProgram:
    def __init__(self, source: KernelSource, prepare: Callable[[Conditions], None]) -> None:
        self._name, self._prepare = source.name, prepare
        device = cupy.cuda.Device()
        cubin = compile_cubin(source, device.compute_capability)
        self.parameters = read_signature(cubin.image)
        # RawModule would keep the module, and with it its __device__ variables, from one case to the next.
        module = cupy.cuda.Module()
        try:
            module.load(cubin.image)
            self._function = module.get_function(cubin.symbol)
        except cupy.cuda.driver.CUDADriverError as error:
            synchronize("a kernel")
            raise UnsupportedError(
                f"this GPU (sm_{device.compute_capability}) cannot load {source.name}: {error}. "
                "Check the architecture in its options, and that the driver is as new as NVRTC."
            ) from None
        static = checked(driver.cuFuncGetAttribute(_ATTRIBUTES.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self._function.ptr))
        self.most_shared: int = device.attributes["MaxSharedMemoryPerBlockOptin"] - static

    def launch(self, call: KernelCall) -> list[Clue]:
        self._prepare(call.conditions)
        self.run(call.grid, call.block, call.arguments, call.shared_bytes)
        return []

    def run(self, grid: Dim3, block: Dim3, arguments: Sequence[bytes], shared_bytes: int) -> None:
        if shared_bytes > self.most_shared:
            raise LaunchError(
                f"{self._name}: shared_mem={shared_bytes} is more than a block can have ({self.most_shared} bytes)."
            )
        opt_in = _ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(driver.cuFuncSetAttribute(self._function.ptr, opt_in, shared_bytes))
        # CuPy passes a one-element array by value, whatever its dtype.
        values = tuple(np.frombuffer(data, f"V{len(data)}") for data in arguments)
        try:
            self._function(grid, block, values, shared_mem=shared_bytes)
        except cupy.cuda.driver.CUDADriverError as error:
            synchronize(self._name)
            raise LaunchError(
                f"{self._name} cannot be launched with grid {grid} and block {block}: {error}. "
                "Check its __launch_bounds__, cluster size and use of registers."
            ) from None
        synchronize(self._name)
