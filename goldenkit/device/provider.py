"""What is known about a backend before it is opened. Commands ask this, and never compare backends' names."""

import os
import signal
import sys
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.core.dtypes import library_versions
from goldenkit.core.kinds import Kind
from goldenkit.core.processes import usable_cores

if TYPE_CHECKING:
    from goldenkit.device.interface import Backend


class Provider(ABC):
    """It is imported by every command, so it loads its backend's libraries only in `open`."""

    name: str
    needs: tuple[str, ...]  # the subjects of `doctor`'s checks
    blind_spots = ""  # what sim would find and it does not
    runs_ptx = True  # what NVIDIA's compiler makes of a kernel
    is_gpu = False  # so its times mean something, and compute-sanitizer can watch it
    simulated: int | None = None  # the architecture that it stands in for
    observes = False  # it heeds `Conditions.watch` and `witness`, so it can tell coverage and overflow
    harmless_faults: tuple[Kind, ...] = ()  # it stops a kernel for these before the process is harmed
    time_up_signal: int | None = None  # makes a worker name the line that a kernel is stuck at

    @abstractmethod
    def device(self) -> str:
        """Describes what kernels would run on, or raises UnsupportedError with the reason why they cannot."""

    @abstractmethod
    def open(self, *, sanitized: bool) -> "Backend": ...

    def load_arrays(self) -> None:  # noqa: B027 - NumPy is loaded already
        """Loads the library of `buffer.array`, which otherwise waits until a case uses that."""

    def capability(self) -> int | None:
        """Returns 90 for a GPU of sm_90, and None for anything but a GPU."""
        return None

    def is_exclusive(self) -> bool:
        """Tells whether the device serves only one process at a time."""
        return False

    def default_jobs(self) -> int:
        return usable_cores()

    def environment(self, worker: int) -> dict[str, str]:
        """Returns the environment variables that give the worker of that number its device."""
        # Triton's interpreter would keep its kernels from the backend.
        return {"TRITON_INTERPRET": "0"} if self.runs_ptx and "TRITON_INTERPRET" in os.environ else {}

    def versions(self) -> dict[str, str]:
        return {"python": ".".join(map(str, sys.version_info[:3])), **library_versions()}


class HostProvider(Provider):
    """The provider of a backend that runs kernels in the worker's own process."""

    harmless_faults = (Kind.OUT_OF_BOUNDS, Kind.MISALIGNED, Kind.BARRIER, Kind.TIMEOUT, Kind.LAUNCH)
    time_up_signal = signal.SIGURG

    def device(self) -> str:
        return f"{os.uname().machine}, {find_toolchain().version}"
