"""The device code of one compiled file. Each kernel of it is decoded when host code first wants it."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from goldenkit.compile.emitted import EmittedSource
from goldenkit.compile.launcher import device_code
from goldenkit.compile.source import KernelSource
from goldenkit.compile.symbols import demangled, stable_name
from goldenkit.compile.toolkit.origin import read_origin
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.core.structs import replace
from goldenkit.device.host import HostMapping
from goldenkit.device.spans import Span
from goldenkit.sim.executable import Executable, module_of
from goldenkit.sim.kernel import SimKernel
from goldenkit.sim.ptx.linking import Globals, Image
from goldenkit.sim.ptx.parser import Function, Module, Variable, linked
from goldenkit.sim.unoptimised import compile_unoptimised


class DeviceCode:
    """The files that share their functions and variables. Without -rdc that is one."""

    def __init__(self, ptx: Sequence[str], unoptimised: Callable[[], Sequence[str]]) -> None:
        self._ptx, self._unoptimised = ptx, unoptimised

    @cached_property
    def modules(self) -> Sequence[Module]:
        return _modules(self._ptx)

    @cached_property
    def globals(self) -> Globals:
        return Globals(*self.modules)

    @cached_property
    def twins(self) -> Sequence[Module] | CompileError | UnsupportedError:
        """The same, built with -G."""
        try:
            return _modules(self._unoptimised())
        except (CompileError, UnsupportedError) as error:
            return error


def _modules(ptx: Sequence[str]) -> Sequence[Module]:
    return linked(ptx) if len(ptx) > 1 else [module_of(ptx[0])]


class Unit:
    def __init__(self, source: KernelSource, code: DeviceCode, number: int = 0) -> None:
        self.source, self.code, self._number = source, code, number
        self._builds: dict[tuple[str, bool], Executable] = {}

    @property
    def module(self) -> Module:
        return self.code.modules[self._number]

    @property
    def ptx_version(self) -> int:
        """It is 80 for PTX that was compiled for compute_80."""
        return self.module.target

    def optimised(self, symbol: str) -> Executable:
        if symbol not in self.module.functions:
            raise UnsupportedError(f"{shown(self.source.path)} has no device code for {demangled(symbol)}.")
        if (symbol, True) not in self._builds:
            named = self.source.named(demangled(symbol))
            self._builds[symbol, True] = Executable(named, self.module, symbol, self.code.globals)
        return self._builds[symbol, True]

    def kernel(self, symbol: str) -> SimKernel:
        return SimKernel(self.optimised(symbol), partial(self._twin, symbol))

    def variable(self, symbol: str) -> tuple[Span, HostMapping] | None:
        found, shared = self.module.globals.get(symbol), self.code.globals
        if not isinstance(found, Variable):
            return None
        return shared.place(found, Image(self.module, Function("", None, [], ""), shared))

    def _twin(self, symbol: str) -> Executable:
        if isinstance(twins := self.code.twins, Exception):
            raise twins
        if (symbol, False) not in self._builds:
            module, optimised, wanted = twins[self._number], self.optimised(symbol), stable_name(symbol)
            if not (name := next((each for each in module.kernels if stable_name(each) == wanted), None)):
                raise UnsupportedError("the kernel has another name")
            self._builds[symbol, False] = Executable(optimised.lines.source, module, name, optimised)
        return self._builds[symbol, False]


def embedded_units(texts: Sequence[str]) -> list[Unit]:
    """Takes what the toolkit has put in the objects that are linked together."""
    origins = [read_origin(text.partition("\n")[0]) for text in texts]
    sources = [source for source, _ in origins]
    changed = [source.path for source, files_digest in origins if not _is_unchanged(source, files_digest)]

    def unoptimised() -> list[str]:
        if changed:
            raise UnsupportedError(f"{shown(changed[0])} or a header has changed since it was built")
        return [compile_unoptimised(source, device_code)[0] for source in sources]

    code = DeviceCode([re.sub(".*", "", text, count=1) for text in texts], unoptimised)
    paths = tuple(source.path for source in sources if source.path.is_file())
    if changed:
        return [
            Unit(EmittedSource(each.path, "", (), None, files=paths, by_triton=False), code, n)
            for n, each in enumerate(sources)
        ]
    return [Unit(replace(each, companions=paths), code, number) for number, each in enumerate(sources)]


def _is_unchanged(source: KernelSource, files_digest: str) -> bool:
    try:
        return source.files_digest == files_digest
    except CompileError:
        return False
