"""The cpu backend's side of the interface."""

from typing import NoReturn

from goldenkit.compile.elf import WRITABLE, loaded_sections
from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import UnsupportedError
from goldenkit.cpu.compiler import build_kernel
from goldenkit.cpu.program import CpuProgram
from goldenkit.device.host import HostBackend


class CpuBackend(HostBackend):
    name = "cpu"

    def compile(self, source: KernelSource) -> CpuProgram:
        return CpuProgram(source)

    def machine_code(self, source: KernelSource) -> list[bytes]:
        # The sanitizers keep their source positions in writable data.
        return list(loaded_sections(build_kernel(source)[0].read_bytes(), ignored_flags=WRITABLE))

    def runtime(self, session: object) -> NoReturn:
        raise UnsupportedError(
            "the cpu backend cannot run host functions. Use --backend sim, which needs no GPU; "
            'requires = "ptx" on the operation skips it here.'
        )

    def encode(self, tensor_map: object) -> NoReturn:
        raise UnsupportedError('the cpu backend has no tensor maps. Use --backend sim, or requires = "compute_90".')
