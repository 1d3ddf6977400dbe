"""The sim backend's side of the interface."""

import re
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from goldenkit.compile.compiling import compile_cubin
from goldenkit.compile.elf import host_sections
from goldenkit.compile.emitted import EmittedSource
from goldenkit.compile.source import KernelSource
from goldenkit.compile.toolkit.targets import for_an_h100
from goldenkit.device.conditions import Conditions
from goldenkit.device.host import HostBackend
from goldenkit.device.interface import Library
from goldenkit.device.launch import Program
from goldenkit.sim.card import ARCHITECTURE
from goldenkit.sim.engine.library import load_engine
from goldenkit.sim.executable import Executable, executable, module_of
from goldenkit.sim.kernel import EmittedProgram, SimProgram
from goldenkit.sim.unoptimised import compile_unoptimised

if TYPE_CHECKING:
    from goldenkit.device.launchers.runtime import Runtime
    from goldenkit.device.session import Session
    from goldenkit.device.tensor_maps import TensorMap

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

    name, torch_device = "sim", "cuda"

    def begin(self, conditions: Conditions) -> None:
        load_engine().reset_card()

    def compile(self, source: KernelSource) -> Program | Library:
        if source.functions:
            from goldenkit.sim.runtime.library import SimLibrary

            return SimLibrary(source)
        if isinstance(source, EmittedSource):
            return EmittedProgram(source)
        cubin = _compile(source := for_an_h100(source))
        optimised = executable(source, source.files_digest, module_of(cubin.ptx), cubin.symbol, None)
        if source.is_ptx:
            return SimProgram(optimised, lambda: None, ())
        # Where includes are not known, an edit may change the unoptimised build alone.
        unoptimised = _unoptimised if source.includes_known else _unoptimised.__wrapped__
        return SimProgram(optimised, partial(unoptimised, source, optimised), cubin.notes)

    def runtime(self, session: "Session") -> "Runtime":
        from goldenkit.sim.runtime.runtime import SimRuntime

        return SimRuntime(session)

    def encode(self, tensor_map: "TensorMap") -> bytes:
        from goldenkit.sim.tensor_maps import encode

        return encode(tensor_map)

    def machine_code(self, source: KernelSource) -> list[bytes]:
        if not source.functions:
            return _SOURCE_POSITIONS.sub("", _compile(for_an_h100(source)).ptx).encode().split()
        from goldenkit.sim.runtime.library import build

        built = build(source)
        return [*host_sections(built.image), *_SOURCE_POSITIONS.sub("", "".join(built.ptx)).encode().split()]
