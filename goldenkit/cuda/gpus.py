"""Asks the NVIDIA driver what GPUs there are. It needs no CuPy."""

import ctypes
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

from goldenkit.core.errors import UnsupportedError

_COMPUTE_MODE, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 20, 75, 76  # in CUdevice_attribute


class Gpus(Struct, frozen=True):
    """The first GPU and all of its model, so that it does not matter which of them a case lands on."""

    name: str
    capability: int  # 90 for sm_90
    cuda: tuple[int, int]  # the newest version that the driver supports
    selectors: tuple[str, ...]  # a CUDA_VISIBLE_DEVICES for each
    exclusive: bool  # some serve only one process at a time

    @property
    def extra(self) -> str:
        """The extra of goldenkit that suits the driver. CUDA 13 compiles for nothing older than sm_75."""
        return "cuda13" if self.cuda[0] >= 13 and self.capability >= 75 else "cuda12"


@cache
def find_gpus() -> Gpus:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise UnsupportedError("no GPU was found (there is no NVIDIA driver)") from None

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        if status := driver.cuInit(0) or getattr(driver, function)(ctypes.byref(answer), *arguments):
            raise UnsupportedError(f"no GPU was found (the NVIDIA driver answers with error {status})")
        return answer.value

    def name_of(ordinal: int) -> str:
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), ask("cuDeviceGet", ordinal))
        return name.value.decode()

    def attribute(which: int, ordinal: int = 0) -> int:
        return ask("cuDeviceGetAttribute", which, ask("cuDeviceGet", ordinal))

    capability = 10 * attribute(_CAPABILITY_MAJOR) + attribute(_CAPABILITY_MINOR)
    names, version = [name_of(ordinal) for ordinal in range(ask("cuDeviceGetCount"))], ask("cuDriverGetVersion")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    selectors = visible.split(",") if visible else map(str, range(len(names)))
    alike = tuple(selector.strip() for selector, name in zip(selectors, names, strict=False) if name == names[0])
    exclusive = any(attribute(_COMPUTE_MODE, ordinal) for ordinal in range(len(names)))
    return Gpus(names[0], capability, (version // 1000, version % 1000 // 10), alike, exclusive)


def driver_release() -> str:
    with suppress(OSError):
        return Path("/sys/module/nvidia/version").read_text().strip()
    return ""
