"""What commands know about the sim backend."""

from importlib.util import find_spec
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
        if not (find_spec("cuda") and find_spec("cuda.bindings")):
            raise UnsupportedError("the sim backend needs NVIDIA's compilers. Install goldenkit with the extra [sim].")
        return f"a simulated sm_90 on {super().device()}"

    def open(self, *, sanitized: bool) -> "Backend":
        from goldenkit.backends.sim.backend import SimBackend

        return SimBackend()
