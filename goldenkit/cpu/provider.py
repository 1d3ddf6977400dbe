"""What commands know about the cpu backend."""

import shutil
from typing import TYPE_CHECKING

from goldenkit.core.errors import UnsupportedError
from goldenkit.device.provider import HostProvider

if TYPE_CHECKING:
    from goldenkit.device.interface import Backend


class CpuProvider(HostProvider):
    name = "cpu"
    needs: tuple[str, ...] = ("compiler",)
    blind_spots = "cpu cannot see a missing fence or wait, nor run launchers, Triton or inline PTX"
    runs_ptx = False

    def device(self) -> str:
        if missing := [tool for tool in ("nm", "addr2line") if not shutil.which(tool)]:
            super().device()  # a missing compiler is the likelier cause, and brings these with it
            raise UnsupportedError(f"the cpu backend needs {missing[0]}. Install binutils.")
        return super().device()

    def open(self, *, sanitized: bool) -> "Backend":
        from goldenkit.cpu.backend import CpuBackend

        return CpuBackend()
