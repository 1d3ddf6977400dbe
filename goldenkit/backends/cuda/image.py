"""A kernel's cubin for the GPU in use."""

import ctypes

from cuda.bindings import driver
from msgspec.structs import replace

from goldenkit.backends.cuda.driver import checked, compute_capability
from goldenkit.core.errors import UnsupportedError
from goldenkit.cudasrc.compiling import compile_cubin
from goldenkit.cudasrc.cubin import Cubin
from goldenkit.cudasrc.source import KernelSource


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
