"""Checked calls into the CUDA driver, and what its errors say about a kernel."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver

from goldenkit.core.errors import UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.tensor_maps import SWIZZLES, TensorMap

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
        raise UnsupportedError(f"the GPU refused a request: {meaning(status)}. Check nvidia-smi for other users of it.")
    return values[0] if values else None


def synchronize(kernel: str) -> None:
    (status,) = driver.cuCtxSynchronize()
    if status != driver.CUresult.CUDA_SUCCESS:
        kind, deed = _FAULTS.get(status.name, (Kind.CRASH, f"crashed: {meaning(status)}"))

        def worded(deed: str) -> Finding:
            return Finding(kind, f"{kernel} {deed}")

        raise KernelFaultError(worded(deed), reworded=worded if deed is ILLEGAL_ADDRESS else None)


def primary_context(ordinal: int) -> Any:
    """Returns the context that CuPy, PyTorch and CUDA's runtime all use on that device."""
    try:
        (status,) = driver.cuInit(0)
        if not status.value:
            status, context = driver.cuDevicePrimaryCtxRetain(ordinal)
        cause = meaning(status) if status.value else ""
    except RuntimeError as error:
        cause = str(error)
    if cause:
        raise UnsupportedError(f"the GPU cannot be used: {cause}. Check nvidia-smi, or use --backend cpu.")
    return context


@contextmanager
def on_device(ordinal: int) -> Iterator[None]:
    checked(driver.cuCtxPushCurrent(primary_context(ordinal)))
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


def current_device() -> int:
    return int(checked(driver.cuCtxGetDevice()))


def attribute(name: str) -> int:
    """Returns one of the current device's CUdevice_attribute, named without their prefix."""
    which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(checked(driver.cuDeviceGetAttribute(which, current_device())))


def compute_capability() -> str:
    return f"{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}"


def free_memory() -> int:
    return int(checked(driver.cuMemGetInfo()))


def new_stream() -> int:
    """Makes a stream that does not wait for the default one, and that lasts as long as the process."""
    return int(checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)))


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


def meaning(status: Any) -> str:
    return f"{driver.cuGetErrorString(status)[1].decode()} ({status.name})"
