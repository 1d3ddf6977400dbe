"""What commands know about the cpu backend."""

import os
import signal
from typing import TYPE_CHECKING

from goldenkit.backends.host.toolchain import find_toolchain
from goldenkit.backends.provider import Provider
from goldenkit.core.kinds import Kind

if TYPE_CHECKING:
    from goldenkit.backends.interface import Backend


class CpuProvider(Provider):
    name = "cpu"
    needs: tuple[str, ...] = ("compiler",)
    blind_spots = "cpu cannot see a missing fence or wait, nor run launchers, Triton or inline PTX"
    runs_ptx = False
    harmless_faults = (Kind.OUT_OF_BOUNDS, Kind.MISALIGNED, Kind.BARRIER, Kind.TIMEOUT, Kind.LAUNCH)
    time_up_signal = signal.SIGURG

    def device(self) -> str:
        version = find_toolchain().version
        return f"{os.uname().machine}, {version}"

    def open(self, *, sanitized: bool) -> "Backend":
        from goldenkit.backends.cpu.backend import CpuBackend

        return CpuBackend()
