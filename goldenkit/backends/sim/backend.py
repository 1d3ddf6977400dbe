"""The sim backend's side of the interface."""

import re
from collections.abc import Callable

from goldenkit.backends.cpu.backend import HostBackend
from goldenkit.backends.sim.program import SimProgram
from goldenkit.backends.sim.ptx import Module
from goldenkit.core.results import Finding
from goldenkit.cudasrc.compiling import compile_cubin
from goldenkit.cudasrc.source import KernelSource

_ARCHITECTURE = "90"
_SOURCE_POSITIONS = re.compile(
    r"//.*|^\s*\.(loc|file)\b.*|\.section\b[^}]*\}|_GLOBAL__N_\w*|_INTERNAL_\w*", re.MULTILINE
)


class SimBackend(HostBackend):
    name = "sim"

    def compile(self, source: KernelSource) -> SimProgram:
        cubin = compile_cubin(source, _ARCHITECTURE)
        return SimProgram(source, Module(cubin.ptx), cubin.symbol, cubin.notes)

    def machine_code(self, source: KernelSource) -> list[bytes]:
        return _SOURCE_POSITIONS.sub("", compile_cubin(source, _ARCHITECTURE).ptx).encode().split()

    def locate(self, relaunch: Callable[[], object]) -> Finding | None:
        """Finds nothing more, since the engine's own fault already says all that is known."""
        return None
