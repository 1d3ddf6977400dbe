"""The kernels and variables of a launcher's files, each decoded when host code first wants it."""

import re
from functools import lru_cache

from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.compile.launcher import Built, Linkage, build_library, device_code
from goldenkit.compile.source import KernelSource
from goldenkit.compile.symbols import demangled, stable_name
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.structs import replace
from goldenkit.device.spans import Span
from goldenkit.sim.card import ARCHITECTURE
from goldenkit.sim.executable import Executable, executable, module_of
from goldenkit.sim.kernel import SimKernel
from goldenkit.sim.ptx.linking import Globals, Image
from goldenkit.sim.ptx.parser import Function, Module, Variable
from goldenkit.sim.unoptimised import compile_unoptimised


def build(source: KernelSource) -> Built:
    targeted = replace(source, architecture=source.architecture or f"sm_{ARCHITECTURE}")
    return build_library(targeted, Linkage(find_toolchain().command))


@lru_cache(maxsize=32)
def _globals(module: Module, source: KernelSource) -> Globals:
    return Globals(module)


class SimLibrary:
    def __init__(self, source: KernelSource) -> None:
        built = build(source)
        self.image, self._source, self._modules = built.image, source, [*map(module_of, built.ptx)]
        self.globals = [_globals(module, source) for module in self._modules]
        self.overlaps = False  # some launch had work on two streams with nothing to order it
        self._kernels: dict[tuple[int, str], SimKernel] = {}
        try:
            self._unoptimised: tuple[str, ...] | Exception = compile_unoptimised(source, device_code)
        except (CompileError, UnsupportedError) as error:
            self._unoptimised = error

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note for kernel in self._kernels.values() for note in kernel.notes)

    def ptx_version(self, unit: int) -> int:
        """Returns 80 for PTX that was compiled for compute_80."""
        return int(re.findall(r"\.target\s+sm_(\d+)", self._modules[unit].text)[0])

    def function(self, unit: int, symbol: str) -> Function:
        """`unit` numbers the .cu files."""
        if unit >= len(self._modules) or symbol not in self._modules[unit].functions:
            raise UnsupportedError(f"the sim backend needs the source of {demangled(symbol)}. Add its file to options.")
        return self._modules[unit].functions[symbol]

    def optimised(self, unit: int, symbol: str) -> Executable:
        kernel = self.function(unit, symbol)
        return self._executable(self._modules[unit], kernel.name, self.globals[unit])

    def kernel(self, unit: int, symbol: str) -> SimKernel:
        if (unit, symbol) not in self._kernels:
            optimised = self.optimised(unit, symbol)
            self._kernels[unit, symbol] = SimKernel(optimised, lambda: self._twin(unit, symbol, optimised))
        return self._kernels[unit, symbol]

    def variable(self, unit: int, symbol: str) -> Span | None:
        module, shared = self._modules[unit], self.globals[unit]
        found = module.globals.get(symbol)
        if not isinstance(found, Variable):
            return None
        return shared.place(found, Image(module, Function("", None, [], ""), shared))[0]

    def _twin(self, unit: int, symbol: str, optimised: Executable) -> Executable:
        if isinstance(self._unoptimised, Exception):
            raise self._unoptimised
        module = module_of(self._unoptimised[unit])
        if not (twins := [name for name in module.functions if stable_name(name) == stable_name(symbol)]):
            raise UnsupportedError("the kernel has another name")
        return self._executable(module, twins[0], optimised)

    def _executable(self, module: Module, symbol: str, sharing: Globals | Executable) -> Executable:
        named = replace(self._source, name=demangled(symbol))
        return executable(named, self._source.files_digest, module, symbol, sharing)
