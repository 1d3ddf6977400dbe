"""One kernel, compiled and loaded on the current device, with its module's variables."""

import ctypes
import math
import weakref
from collections.abc import Sequence
from ctypes import addressof, c_char_p
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver

from goldenkit.compile.compiling import compile_cubin
from goldenkit.compile.cubin import Cubin
from goldenkit.compile.elf import data_symbols
from goldenkit.compile.signature import read_signature
from goldenkit.compile.source import KernelSource
from goldenkit.compile.symbols import stable_name
from goldenkit.core.errors import LaunchError, UnsupportedError
from goldenkit.core.structs import replace
from goldenkit.cuda.driver import attribute, checked, compute_capability, meaning, synchronize
from goldenkit.device.launch import Launch, Variable
from goldenkit.device.variables import Variables


def cubin_for_this_gpu(source: KernelSource) -> Cubin:
    cubin = compile_cubin(source, compute_capability())
    return cubin if cubin.image else replace(cubin, image=_assembled(cubin.ptx.encode() + b"\0"))


def _assembled(ptx: bytes) -> bytes:
    """Has the driver compile PTX, as it does for a program that was built for a compute_ architecture."""
    state = checked(driver.cuLinkCreate(0, [], []))
    try:
        kind = driver.CUjitInputType.CU_JIT_INPUT_PTX
        (status,) = driver.cuLinkAddData(state, kind, ptx, len(ptx), b"kernel.ptx", 0, [], [])
        if status == driver.CUresult.CUDA_SUCCESS:
            status, address, size = driver.cuLinkComplete(state)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise UnsupportedError(
                f"the driver cannot compile this PTX for its GPU ({status.name}). "
                "Ask for an older compute_ architecture or for an sm_ one, or upgrade the driver."
            )
        return ctypes.string_at(int(address), size)
    finally:
        driver.cuLinkDestroy(state)


def module_variables(source: KernelSource, image: bytes, module: Any) -> Variables:
    """`module` was loaded from `image`."""

    def read(address: Any, size: int) -> bytes:
        data = np.empty(size, np.uint8)
        checked(driver.cuMemcpyDtoH(data.ctypes.data, address, size))
        return data.tobytes()

    def write(address: Any, data: bytes) -> None:
        checked(driver.cuMemcpyHtoD(address, np.frombuffer(data, np.uint8).ctypes.data, len(data)))

    present = []
    for found in data_symbols(image):
        status, address, size = driver.cuModuleGetGlobal(module, found.symbol.encode())
        if not status.value:  # a shared array has a symbol too, but no address
            access = partial(read, address, size), partial(write, address)
            present.append(Variable(found.name, stable_name(found.symbol), size, *access))
    return Variables(source, present)


_ATTRIBUTES = driver.CUfunction_attribute


class Function:
    def __init__(self, source: KernelSource) -> None:
        cubin = cubin_for_this_gpu(source)
        self.name, self.parameters, self.notes = source.name, read_signature(cubin.image), cubin.notes

        def loaded(result: tuple[Any, Any]) -> Any:
            if result[0].value:
                synchronize("a kernel")
                raise UnsupportedError(
                    f"this GPU (sm_{compute_capability()}) cannot load {source.name}: {meaning(result[0])}. "
                    "Check the architecture in its options, and that the driver is as new as NVRTC."
                )
            return result[1]

        # A module that was kept would keep its __device__ variables too, from one case to the next.
        module = loaded(driver.cuModuleLoadData(cubin.image))
        weakref.finalize(self, driver.cuModuleUnload, module).atexit = False
        self.ptr = int(loaded(driver.cuModuleGetFunction(module, cubin.symbol.encode())))
        self.variables = module_variables(source, cubin.image, module)
        static = checked(driver.cuFuncGetAttribute(_ATTRIBUTES.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self.ptr))
        self.most_shared: int = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - static
        opt_in = _ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(driver.cuFuncSetAttribute(self.ptr, opt_in, self.most_shared))
        # A GPU without clusters refuses this, which does no harm.
        driver.cuFuncSetAttribute(self.ptr, _ATTRIBUTES.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)

    def enqueue(self, stream: int, blocks: int, threads: int, arguments: Sequence[bytes], shared_bytes: int) -> None:
        """Queues one of goldenkit's own kernels."""
        geometry, places = (blocks, 1, 1, threads, 1, 1), _places(arguments)
        checked(driver.cuLaunchKernel(self.ptr, *geometry, shared_bytes, stream, addressof(places), 0))

    def enqueue_call(self, stream: int, call: Launch) -> None:
        if call.cooperative:
            self._require_room(call)
        places = _places(call.arguments)
        if (status := driver.cuLaunchKernelEx(_configuration(stream, call), self.ptr, addressof(places), 0)[0]).value:
            raise self.refusal(call, status)

    def refusal(self, call: Launch, status: Any) -> LaunchError:
        cluster = f" in clusters of {call.cluster}" if call.cluster else ""
        return LaunchError(
            f"{self.name} cannot be launched with grid {call.grid} and block {call.block}{cluster}: "
            f"{meaning(status)}. Check its __launch_bounds__, cluster size and use of registers."
        )

    def _require_room(self, call: Launch) -> None:
        """Refuses a cooperative grid that the GPU cannot hold at once."""
        threads, blocks = math.prod(call.block), math.prod(call.grid)
        each = checked(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(self.ptr, threads, call.shared_bytes))
        if blocks > (most := each * attribute("MULTIPROCESSOR_COUNT")):
            raise call.too_many_blocks(self.name, most)


def _places(arguments: Sequence[bytes]) -> Any:
    return (c_char_p * len(arguments))(*arguments)


def _configuration(stream: int, call: Launch) -> Any:
    config, attributes = driver.CUlaunchConfig(), []
    config.gridDimX, config.gridDimY, config.gridDimZ = call.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = call.block
    config.sharedMemBytes, config.hStream = call.shared_bytes, stream

    def added(name: str) -> Any:
        attributes.append(new := driver.CUlaunchAttribute())
        new.id = getattr(driver.CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
        return new.value

    if call.cluster:
        size = added("CLUSTER_DIMENSION").clusterDim
        size.x, size.y, size.z = call.cluster
    if call.dependent:
        added("PROGRAMMATIC_STREAM_SERIALIZATION").programmaticStreamSerializationAllowed = 1
    if call.cooperative:
        added("COOPERATIVE").cooperative = 1
    if attributes:
        config.attrs, config.numAttrs = attributes, len(attributes)
    return config
