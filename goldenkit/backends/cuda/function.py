"""One kernel, compiled and loaded on the current device."""

import math
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver

from goldenkit.backends.cuda.driver import checked, synchronize
from goldenkit.backends.cuda.image import cubin_for_this_gpu
from goldenkit.backends.cuda.symbols import module_variables
from goldenkit.backends.interface import Dim3, KernelCall
from goldenkit.core.errors import LaunchError, UnsupportedError
from goldenkit.cudasrc.signature import read_signature
from goldenkit.cudasrc.source import KernelSource

CUDA_ERRORS = (cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError)
_ATTRIBUTES = driver.CUfunction_attribute
_MOST_SHARED = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN


class Function:
    def __init__(self, source: KernelSource) -> None:
        device = cupy.cuda.Device()
        cubin = cubin_for_this_gpu(source)
        self.name, self.parameters, self.notes = source.name, read_signature(cubin.image), cubin.notes
        # RawModule would keep the module, and with it its __device__ variables, from one case to the next.
        module = cupy.cuda.Module()
        try:
            module.load(cubin.image)
            self._function = module.get_function(cubin.symbol)
        except CUDA_ERRORS as error:
            synchronize("a kernel")
            raise UnsupportedError(
                f"this GPU (sm_{device.compute_capability}) cannot load {source.name}: {error}. "
                "Check the architecture in its options, and that the driver is as new as NVRTC."
            ) from None
        self.ptr: int = self._function.ptr
        self._multiprocessors: int = device.attributes["MultiProcessorCount"]
        self.variables = module_variables(source, cubin.image, module)
        static = checked(driver.cuFuncGetAttribute(_ATTRIBUTES.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self._function.ptr))
        self.most_shared: int = checked(driver.cuDeviceGetAttribute(_MOST_SHARED, device.id)) - static
        opt_in = _ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(driver.cuFuncSetAttribute(self._function.ptr, opt_in, self.most_shared))

    def enqueue_call(self, call: KernelCall) -> None:
        if call.cooperative:
            self._require_room(call)
        if call.cluster or call.dependent:
            self._enqueue_with_attributes(call)
            return
        self.enqueue(call.grid, call.block, call.arguments, call.shared_bytes, cooperative=call.cooperative)

    def _enqueue_with_attributes(self, call: KernelCall) -> None:
        config, attributes, names = driver.CUlaunchConfig(), [], driver.CUlaunchAttributeID
        config.gridDimX, config.gridDimY, config.gridDimZ = call.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = call.block
        config.sharedMemBytes, config.hStream = call.shared_bytes, cupy.cuda.get_current_stream().ptr

        def attribute(name: str) -> Any:
            attributes.append(added := driver.CUlaunchAttribute())
            added.id = getattr(names, f"CU_LAUNCH_ATTRIBUTE_{name}")
            return added.value

        if call.cluster:
            size = attribute("CLUSTER_DIMENSION").clusterDim
            size.x, size.y, size.z = call.cluster
        if call.dependent:
            attribute("PROGRAMMATIC_STREAM_SERIALIZATION").programmaticStreamSerializationAllowed = 1
        if call.cooperative:
            attribute("COOPERATIVE").cooperative = 1
        config.attrs, config.numAttrs = attributes, len(attributes)
        values = [np.frombuffer(data, np.uint8) for data in call.arguments]
        places = np.array([value.ctypes.data for value in values], np.uint64)
        if (status := driver.cuLaunchKernelEx(config, self._function.ptr, places.ctypes.data, 0)[0]).value:
            raise LaunchError(
                f"{self.name} cannot be launched with grid {call.grid} and cluster {call.cluster}: {status.name}."
            )

    def _require_room(self, call: KernelCall) -> None:
        """Refuses a cooperative grid that the GPU cannot hold at once, which CuPy would cut down to size."""
        threads, blocks = math.prod(call.block), math.prod(call.grid)
        each = checked(
            driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(self._function.ptr, threads, call.shared_bytes)
        )
        if blocks > (most := each * self._multiprocessors):
            raise call.too_many_blocks(self.name, most)

    def enqueue_on(self, stream: int, blocks: int, threads: int, arguments: Sequence[bytes], shared_bytes: int) -> None:
        """Queues the kernel on a stream that CuPy need not know of."""
        values = [np.frombuffer(data, np.uint8) for data in arguments]
        places = np.array([value.ctypes.data for value in values], np.uint64)
        geometry = (blocks, 1, 1, threads, 1, 1)
        checked(driver.cuLaunchKernel(self._function.ptr, *geometry, shared_bytes, stream, places.ctypes.data, 0))

    def enqueue(
        self,
        grid: Dim3,
        block: Dim3,
        arguments: Sequence[bytes],
        shared_bytes: int,
        stream: object = None,
        *,
        cooperative: bool = False,
    ) -> None:
        """Queues the kernel on `stream`, or else on CuPy's current one."""
        # CuPy passes a one-element array by value, whatever its dtype.
        values = tuple(np.frombuffer(data, f"V{len(data)}") for data in arguments)
        self._function(
            grid, block, values, shared_mem=shared_bytes, stream=stream, enable_cooperative_groups=cooperative
        )
