"""Loads and launches cubins."""

import struct
from collections.abc import Sequence
from pathlib import Path

import cupy
import numpy as np
from cuda.bindings import driver

from goldenkit.devices.backend import Clue, Dim3, KernelCall
from goldenkit.devices.cuda.driver import checked, synchronize
from goldenkit.devices.cuda.nvrtc import compile_cubin
from goldenkit.devices.signature import read_signature
from goldenkit.devices.source import KernelSource
from goldenkit.errors import LaunchError, UnsupportedError

_ATTRIBUTES = driver.CUfunction_attribute
_CUDA_ERRORS = (cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError)


class _Function:
    def __init__(self, source: KernelSource) -> None:
        device = cupy.cuda.Device()
        cubin = compile_cubin(source, device.compute_capability)
        self.name, self.parameters = source.name, read_signature(cubin.image)
        # RawModule would keep the module, and with it its __device__ variables, from one case to the next.
        module = cupy.cuda.Module()
        try:
            module.load(cubin.image)
            self._function = module.get_function(cubin.symbol)
        except _CUDA_ERRORS as error:
            synchronize("a kernel")
            raise UnsupportedError(
                f"this GPU (sm_{device.compute_capability}) cannot load {source.name}: {error}. "
                "Check the architecture in its options, and that the driver is as new as NVRTC."
            ) from None
        static = checked(driver.cuFuncGetAttribute(_ATTRIBUTES.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self._function.ptr))
        self.most_shared: int = device.attributes["MaxSharedMemoryPerBlockOptin"] - static
        opt_in = _ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(driver.cuFuncSetAttribute(self._function.ptr, opt_in, self.most_shared))

    def enqueue(self, grid: Dim3, block: Dim3, arguments: Sequence[bytes], shared_bytes: int) -> None:
        # CuPy passes a one-element array by value, whatever its dtype.
        values = tuple(np.frombuffer(data, f"V{len(data)}") for data in arguments)
        self._function(grid, block, values, shared_mem=shared_bytes)


class SharedPoisoner:
    def __init__(self) -> None:
        self._function = _Function(KernelSource.parse(Path(__file__).parent, "poison.cu", "poison_shared", ()))
        self._blocks = 2 * cupy.cuda.Device().attributes["MultiProcessorCount"]

    def enqueue(self, byte: int) -> None:
        size = self._function.most_shared
        self._function.enqueue(
            (self._blocks, 1, 1), (1024, 1, 1), [bytes([byte] * 4), struct.pack("<i", size // 4)], size
        )


class CudaProgram:
    def __init__(self, source: KernelSource, poisoner: SharedPoisoner | None) -> None:
        self._function, self._poisoner = _Function(source), poisoner
        self.parameters = self._function.parameters

    def launch(self, call: KernelCall) -> list[Clue]:
        name, most_shared = self._function.name, self._function.most_shared
        if call.shared_bytes > most_shared:
            raise LaunchError(
                f"{name}: shared_mem={call.shared_bytes} is more than a block can have ({most_shared} bytes)."
            )
        synchronize("a kernel")
        try:
            self._run(call)
        except _CUDA_ERRORS as error:
            synchronize(name)
            raise LaunchError(
                f"{name} cannot be launched with grid {call.grid} and block {call.block}: {error}. "
                "Check its __launch_bounds__, cluster size and use of registers."
            ) from None
        return []

    def _run(self, call: KernelCall) -> None:
        """The poison and the kernel go as one graph. In any gap between them the GPU would turn to other processes,
        and it clears shared memory when it does."""
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                if self._poisoner:
                    self._poisoner.enqueue(call.conditions.shared_byte)
                self._function.enqueue(call.grid, call.block, call.arguments, call.shared_bytes)
            except _CUDA_ERRORS:
                driver.cuStreamEndCapture(stream.ptr)
                raise
            graph = stream.end_capture()
            graph.launch(stream)
            synchronize(self._function.name)
