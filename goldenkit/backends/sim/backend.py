"""The sim backend's side of the interface."""

import re
from functools import lru_cache

from goldenkit.backends.host.backend import HostBackend
from goldenkit.backends.sim.card import ARCHITECTURE
from goldenkit.backends.sim.executable import Executable
from goldenkit.backends.sim.program import SimProgram
from goldenkit.backends.sim.ptx import Module
from goldenkit.backends.sim.unoptimised import compile_unoptimised
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.cudasrc.compiling import compile_cubin
from goldenkit.cudasrc.cubin import Cubin
from goldenkit.cudasrc.source import KernelSource

_SOURCE_POSITIONS = re.compile(
    r"//.*|^\s*\.(loc|file)\b.*|\.section\b[^}]*\}|_GLOBAL__N_\w*|_INTERNAL_\w*", re.MULTILINE
)
_module = lru_cache(maxsize=16)(Module)


@lru_cache(maxsize=64)
def _executable(source: KernelSource, files_digest: str, cubin: Cubin, twin: Executable | None) -> Executable:
    """Decoding can take longer than a launch, so a worker's cases share the result."""
    return Executable(source, _module(cubin.ptx), cubin.symbol, twin)


class SimBackend(HostBackend):
    name = "sim"

    def compile(self, source: KernelSource) -> SimProgram:
        cubin = compile_cubin(source, ARCHITECTURE)
        optimised = _executable(source, source.files_digest, cubin, None)
        try:
            plain = _executable(source, source.files_digest, compile_unoptimised(source, ARCHITECTURE), optimised)
        except (CompileError, UnsupportedError) as error:
            cause = error.subject or error
            note = f"{source.name} was not checked for faults that the optimiser erases, since with -G: {cause}"
            return SimProgram(source, optimised, None, (*cubin.notes, note))
        return SimProgram(source, optimised, plain, cubin.notes)

    def machine_code(self, source: KernelSource) -> list[bytes]:
        return _SOURCE_POSITIONS.sub("", compile_cubin(source, ARCHITECTURE).ptx).encode().split()
