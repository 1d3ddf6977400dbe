"""The sim backend's side of the interface."""

import re
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from goldenkit.backends.host.backend import HostBackend
from goldenkit.backends.interface import Library, Program
from goldenkit.backends.sim.card import ARCHITECTURE
from goldenkit.backends.sim.decoded import executable, module_of
from goldenkit.backends.sim.emitted import EmittedProgram
from goldenkit.backends.sim.executable import Executable
from goldenkit.backends.sim.program import SimProgram
from goldenkit.backends.sim.unoptimised import compile_unoptimised
from goldenkit.cudasrc.compiling import compile_cubin
from goldenkit.cudasrc.elf import host_sections
from goldenkit.cudasrc.emitted import EmittedSource
from goldenkit.cudasrc.source import KernelSource

if TYPE_CHECKING:
    from goldenkit.backends.launchers.runtime import Runtime
    from goldenkit.backends.session import Session
    from goldenkit.backends.tensor_maps import TensorMap

_SOURCE_POSITIONS = re.compile(
    r"//.*|^\s*\.(loc|file)\b.*|\.section\b[^}]*\}|_GLOBAL__N_\w*|_INTERNAL_\w*", re.MULTILINE
)
_compile = partial(compile_cubin, architecture=ARCHITECTURE)


@lru_cache(maxsize=32)
def _unoptimised(source: KernelSource, optimised: Executable) -> Executable:
    """Any edit of the source's files gives another `optimised`."""
    plain = compile_unoptimised(source, _compile)
    return executable(source, source.files_digest, module_of(plain.ptx), plain.symbol, optimised)


class SimBackend(HostBackend):
    """It imports what host functions need only when a case calls one."""

    name = "sim"

    def compile(self, source: KernelSource) -> Program | Library:
        if source.functions:
            from goldenkit.backends.sim.launchers.library import SimLibrary

            return SimLibrary(source)
        if isinstance(source, EmittedSource):
            return EmittedProgram(source)
        cubin = _compile(source)
        optimised = executable(source, source.files_digest, module_of(cubin.ptx), cubin.symbol, None)
        # Where includes are not known, an edit may change the unoptimised build alone.
        unoptimised = _unoptimised if source.includes_known else _unoptimised.__wrapped__
        return SimProgram(optimised, partial(unoptimised, source, optimised), cubin.notes)

    def runtime(self, session: "Session") -> "Runtime":
        from goldenkit.backends.sim.launchers.runtime import SimRuntime

        return SimRuntime(session)

    def encode(self, tensor_map: "TensorMap") -> bytes:
        from goldenkit.backends.sim.tensor_maps import encode

        return encode(tensor_map)

    def machine_code(self, source: KernelSource) -> list[bytes]:
        if not source.functions:
            return _SOURCE_POSITIONS.sub("", _compile(source).ptx).encode().split()
        from goldenkit.backends.sim.launchers.library import build

        built = build(source)
        return [*host_sections(built.image), *_SOURCE_POSITIONS.sub("", "".join(built.ptx)).encode().split()]
