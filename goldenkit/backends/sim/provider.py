"""What commands know about the sim backend."""

from typing import TYPE_CHECKING

from goldenkit.backends.cpu.provider import CpuProvider
from goldenkit.core.errors import UnsupportedError

if TYPE_CHECKING:
    from goldenkit.backends.interface import Backend


class SimProvider(CpuProvider):
    name = "sim"
    needs = ("NVRTC", "compiler")
    runs_ptx = True
    observes = True
    simulated = 90

    def device(self) -> str:
        try:
            from goldenkit.cudasrc.nvrtc import find_nvrtc, include_folders

            find_nvrtc()
            include_folders()
        except (ImportError, UnsupportedError):
            raise UnsupportedError("NVIDIA's compilers are missing. Install goldenkit with the extra [sim].") from None
        return f"a simulated sm_90 on {super().device()}"

    def open(self, *, sanitized: bool) -> "Backend":
        from goldenkit.backends.sim.backend import SimBackend

        return SimBackend()
