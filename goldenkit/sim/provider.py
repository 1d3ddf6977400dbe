"""What commands know about the sim backend."""

from typing import TYPE_CHECKING

from goldenkit.core.errors import UnsupportedError
from goldenkit.device.provider import HostProvider

if TYPE_CHECKING:
    from goldenkit.device.interface import Backend


class SimProvider(HostProvider):
    name = "sim"
    needs = ("NVRTC", "compiler")
    observes = True
    simulated = 90

    def device(self) -> str:
        try:
            from goldenkit.compile.nvrtc import find_nvrtc, include_folders

            find_nvrtc()
            include_folders()
        except (ImportError, UnsupportedError):
            raise UnsupportedError("NVIDIA's compilers are missing. Install goldenkit with the extra [sim].") from None
        return f"a simulated sm_90 on {super().device()}"

    def open(self, *, sanitized: bool) -> "Backend":
        from goldenkit.sim.backend import SimBackend
        from goldenkit.sim.engine.library import load_engine

        load_engine()  # now, since building it must not count as a case's time
        return SimBackend()
