"""The library of a launcher's files, as `dev.function` builds it for one case."""

from collections.abc import Sequence
from functools import lru_cache, partial

from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.compile.launcher import Built, Linkage, build_library, device_code
from goldenkit.compile.source import KernelSource
from goldenkit.compile.toolkit.pytorch import with_pytorch
from goldenkit.compile.toolkit.targets import for_an_h100
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.structs import replace
from goldenkit.device.launch import Kernel
from goldenkit.sim.card import ARCHITECTURE
from goldenkit.sim.runtime.units import DeviceCode, Unit
from goldenkit.sim.unoptimised import compile_unoptimised


def _for_sim(source: KernelSource) -> KernelSource:
    source = with_pytorch(for_an_h100(source), on_sim=True)
    return replace(source, architecture=source.architecture or f"sm_{ARCHITECTURE}")


def build(source: KernelSource) -> Built:
    return _build(_for_sim(source))


def _build(source: KernelSource) -> Built:
    return build_library(source, Linkage(find_toolchain().command))


class SimLibrary:
    def __init__(self, source: KernelSource) -> None:
        built = _build(source := _for_sim(source))
        self.image, self.missing, self.uses_pytorch = built.image, built.missing, source.uses_pytorch
        self.overlaps = False  # some launch had work on two streams with nothing to order it
        self.kernels: dict[object, Kernel] = {}
        try:
            twins: tuple[str, ...] | str = compile_unoptimised(source, device_code)
        except (CompileError, UnsupportedError) as error:
            twins = error.subject or str(error)
        self.units = _units(source, source.files_digest, built.ptx, twins)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note for kernel in self.kernels.values() for note in kernel.notes)


@lru_cache(maxsize=32)
def _units(source: KernelSource, files_digest: str, ptx: tuple[str, ...], twins: tuple[str, ...] | str) -> list[Unit]:
    """`twins` is the PTX of a build with -G, or why there is none."""

    def unoptimised(part: slice) -> Sequence[str]:
        if isinstance(twins, str):
            raise UnsupportedError(twins)
        return twins[part]

    if source.is_relocatable:
        code = DeviceCode(ptx, partial(unoptimised, slice(None)))
        return [Unit(source, code, number) for number in range(len(ptx))]
    parts = (slice(number, number + 1) for number in range(len(ptx)))
    return [Unit(source, DeviceCode(ptx[part], partial(unoptimised, part))) for part in parts]
