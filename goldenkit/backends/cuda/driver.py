"""Checked calls into the CUDA driver, and what its errors say about a kernel."""

import ctypes
from typing import Any

from cuda.bindings import driver

from goldenkit.backends.interface import KernelFaultError
from goldenkit.backends.tensor_maps import SWIZZLES, TensorMap
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding

ILLEGAL_ADDRESS = "touched an illegal address"
_FAULTS = {
    "CUDA_ERROR_ILLEGAL_ADDRESS": (Kind.OUT_OF_BOUNDS, ILLEGAL_ADDRESS),
    "CUDA_ERROR_MISALIGNED_ADDRESS": (Kind.MISALIGNED, "used a misaligned address"),
    "CUDA_ERROR_ASSERT": (Kind.CRASH, "failed an assert"),
    "CUDA_ERROR_LAUNCH_TIMEOUT": (Kind.TIMEOUT, "ran until the driver's watchdog stopped it"),
}


def checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        # After a kernel's fault every call fails, and the fault is the news.
        synchronize("a kernel")
        raise UnsupportedError(
            f"the GPU refused a request: {_meaning(status)}. Check nvidia-smi for other users of it."
        )
    return values[0] if values else None


def synchronize(kernel: str) -> None:
    (status,) = driver.cuCtxSynchronize()
    if status != driver.CUresult.CUDA_SUCCESS:
        kind, deed = _FAULTS.get(status.name, (Kind.CRASH, f"crashed: {_meaning(status)}"))
        raise KernelFaultError(Finding(kind, f"{kernel} {deed}"), unlocated=deed == ILLEGAL_ADDRESS)


def encode_tensor_map(made: TensorMap) -> bytes:
    wide = ([*map(driver.cuuint64_t, numbers)] for numbers in (made.extents, made.strides or [16]))
    narrow = ([*map(driver.cuuint32_t, numbers)] for numbers in (made.box, made.steps))
    encoded = driver.cuTensorMapEncodeTiled(
        driver.CUtensorMapDataType(made.data_type),
        len(made.extents),
        made.address,
        *wide,
        *narrow,
        driver.CUtensorMapInterleave(0),
        driver.CUtensorMapSwizzle(SWIZZLES.index(made.swizzle)),
        driver.CUtensorMapL2promotion(0),
        driver.CUtensorMapFloatOOBfill(int(made.fills_with_nan)),
    )
    return ctypes.string_at(checked(encoded).getPtr(), 128)


def _meaning(status: Any) -> str:
    return f"{driver.cuGetErrorString(status)[1].decode()} ({status.name})"
