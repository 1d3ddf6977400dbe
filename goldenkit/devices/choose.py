"""Picks a backend without loading it, and loads it in the worker."""

import ctypes
import platform
from dataclasses import dataclass
from importlib.util import find_spec

from goldenkit.devices.backend import Backend
from goldenkit.devices.cpu.toolchain import find_toolchain
from goldenkit.errors import UnsupportedError


@dataclass(frozen=True)
class Choice:
    backend: str
    device: str
    reason: str = ""  # why `auto` did not take a GPU


def choose_backend(requested: str) -> Choice:
    reason = ""
    if requested != "cpu":
        try:
            return Choice("cuda", _usable_gpu())
        except UnsupportedError as error:
            if requested == "cuda":
                raise UnsupportedError(f"the cuda backend cannot run: {error}. --backend cpu needs no GPU.") from None
            reason = str(error)
    return Choice("cpu", f"{platform.machine()}, {find_toolchain().version}", reason)


def _usable_gpu() -> str:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise UnsupportedError("no GPU was found (there is no NVIDIA driver)") from None
    device, version, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if status := driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        raise UnsupportedError(f"no GPU was found (the NVIDIA driver answers with error {status})")
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDriverGetVersion(ctypes.byref(version))
    if not (find_spec("cupy") and find_spec("cuda") and find_spec("cuda.bindings")):
        extra = f"cuda{min(version.value // 1000, 13)}"
        raise UnsupportedError(f"there is a GPU, but no CuPy or cuda-bindings; install goldenkit's {extra} extra")
    return name.value.decode()


def open_backend(name: str, *, sanitized: bool = False) -> Backend:
    if name == "cpu":
        from goldenkit.devices.cpu.backend import CpuBackend

        return CpuBackend()
    try:
        from goldenkit.devices.cuda.backend import CudaBackend
    except ImportError as error:
        raise UnsupportedError(f"CuPy cannot be loaded: {error}. Reinstall it, or use --backend cpu.") from None
    return CudaBackend(sanitized=sanitized)
