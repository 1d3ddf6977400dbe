"""Stands between a launcher and the real CUDA runtime: it guards its memory, and holds its streams back."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import cast

from cuda import pathfinder
from cuda.bindings import driver

from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.compile.launcher import NVIDIAS_LIBRARY, Built, Linkage, build_library
from goldenkit.compile.source import KernelSource
from goldenkit.compile.symbols import demangled
from goldenkit.compile.toolkit.pytorch import with_pytorch
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.structs import replace
from goldenkit.cuda.driver import checked, compute_capability, new_stream, synchronize
from goldenkit.cuda.function import Function
from goldenkit.cuda.program import SharedPoisoner
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.device.conditions import Order
from goldenkit.device.launchers.bridge import CALL_THE_REAL_ONE
from goldenkit.device.launchers.runtime import (
    PER_THREAD_SUFFIXES,
    SUCCESS,
    Configuration,
    Runtime,
    fault,
    serves,
    status_name,
)
from goldenkit.device.session import Session

_HOLD_NANOSECONDS, _MOST_HOLDS = 20_000_000, 4  # of one stream in one call


def build(source: KernelSource) -> Built:
    return _build(with_pytorch(source, on_sim=False))


def _build(source: KernelSource) -> Built:
    names = ["cudart", *(found[1] for option in source.linked if (found := NVIDIAS_LIBRARY.fullmatch(option)))]
    try:
        files = [_file_of(name) for name in dict.fromkeys(names) if name != "cudadevrt"]
    except RuntimeError as error:
        raise UnsupportedError(f"a library cannot be loaded: {str(error).splitlines()[0]}") from None
    targeted = replace(source, architecture=source.architecture or f"sm_{compute_capability()}")
    return build_library(targeted, Linkage(find_toolchain().command, tuple(files), CudaRuntime.wrapped()))


def _file_of(library: str) -> str:
    return "-l:libcuda.so.1" if library == "cuda" else str(pathfinder.load_nvidia_dynamic_lib(library).abs_path)


class CudaLibrary:
    notes = ()

    def __init__(self, source: KernelSource) -> None:
        built = _build(source := with_pytorch(source, on_sim=False))
        self.image, self.missing, self.uses_pytorch = built.image, built.missing, source.uses_pytorch
        self.overlaps = False  # some launch used a second stream, or a copy that the host does not wait for


@cache
def _holder() -> Function:
    return Function(KernelSource.parse(Path(__file__).parent, "timing.cu", "evict_and_wait", ()))


_own_stream = cache(new_stream)


class CudaRuntime(Runtime):
    def __init__(self, session: Session, poisoner: SharedPoisoner | None) -> None:
        super().__init__(session)
        self.stream, self._poisoner = _own_stream(), poisoner
        self._symbols: dict[int, str] = {}  # by the address of a kernel's stub
        self._kernel = "a kernel"  # the latest
        self._holds: dict[int, int] = {}  # for each stream that this call has used

    @classmethod
    def wrapped(cls) -> tuple[str, ...]:
        return tuple(name + suffix for name in cls._methods if "cuda" in name for suffix in ("", *PER_THREAD_SUFFIXES))

    @property
    def _library(self) -> CudaLibrary:
        return cast(CudaLibrary, self.library)

    def call(self, function: Callable[[], None], *, on_stream: bool) -> None:
        self._holds = {}
        synchronize("a kernel")
        if self._library.overlaps:
            self._load_kernels()
        try:
            function()
        finally:
            synchronize(f"a kernel of {self.caller}")
        self._library.overlaps |= len(self._holds) > 1

    def _load_kernels(self) -> None:
        """Loading one at its first launch may wait for all streams, which would undo their holding back."""
        runtime, attributes = ctypes.CDLL(_file_of("cudart")), ctypes.create_string_buffer(1024)
        _holder()
        for stub in self._symbols:
            runtime.cudaFuncGetAttributes(attributes, ctypes.c_uint64(stub))
        runtime.cudaGetLastError()

    def _before_work(self, stream: int) -> int:
        """The second launch of a case holds back the stream that a call uses first, and the third all others."""
        stream, order = self.stream_meant(stream), self.session.conditions.order
        held = self._holds.setdefault(stream, 0)
        holding = Order.REVERSE if stream == next(iter(self._holds)) else Order.INTERLEAVED
        if self._library.overlaps and held < _MOST_HOLDS and order is holding:
            self._holds[stream] += 1
            arguments = [struct.pack("<Q", number) for number in (0, 0, _HOLD_NANOSECONDS)]
            _holder().enqueue(stream, 1, 1, arguments, 0)
            name = {0: "the default stream", self.stream: "dev.stream"}.get(stream, "a stream of its own")
            words = f"it is wrong when {name} is held back. --backend sim names the work that nothing orders"
            self.session.clues.append(Clue(ClueKind.STREAMS, "", partial(str, words)))
        return CALL_THE_REAL_ONE

    @serves("__cudaRegisterFunction")
    def _register(self, handle: int, stub: int, symbol: int) -> int:
        self._symbols[stub] = self.host.text(symbol)
        return CALL_THE_REAL_ONE

    @serves("cudaMalloc", "cudaMallocAsync")
    def _allocate(self, out: int, size: int) -> int:
        return self.allocate(out, size)

    @serves("cudaMallocPitch")
    def _allocate_rows(self, out: int, pitch_out: int, width: int, height: int) -> int:
        return self.allocate(out, self.pitched_size(pitch_out, width, height))

    @serves("cudaFree")
    def _free(self, address: int) -> int:
        synchronize(f"a kernel of {self.caller}")
        return SUCCESS if self.release(address) else CALL_THE_REAL_ONE

    @serves("cudaFreeAsync")
    def _free_in_turn(self, address: int, stream: int) -> int:
        checked(driver.cuStreamSynchronize(self.stream_meant(stream)))
        return SUCCESS if self.release(address) else CALL_THE_REAL_ONE

    @serves("cudaMemset", "cudaMemcpy", "cudaMemcpyToSymbol", "cudaMemcpyFromSymbol")
    def _on_default_stream(self) -> int:
        return self._before_work(0)

    @serves("cudaMemsetAsync")
    def _fill(self, address: int, byte: int, size: int, stream: int) -> int:
        return self._before_work(stream)

    @serves("cudaMemcpyAsync")
    def _copy(self, target: int, source: int, size: int, kind: int, stream: int) -> int:
        self._library.overlaps |= not (self.span_at(target) and self.span_at(source))
        return self._before_work(stream)

    @serves("__cudaLaunchKernel", "cudaLaunchKernel", "cudaLaunchCooperativeKernel")
    def _launch_plainly(self, stub: int, a: int, b: int, c: int, d: int, places: int, shared: int, stream: int) -> int:
        return self._launch(stub, Configuration.of_words(a, b, c, d, shared, stream))

    @serves("cudaLaunchKernelExC")
    def _launch_configured(self, configuration: int, stub: int) -> int:
        return self._launch(stub, Configuration.at(configuration, self.host))

    def _launch(self, kernel: int, given: Configuration) -> int:
        self._kernel = demangled(self._symbols.get(kernel) or checked(driver.cuKernelGetName(kernel)).decode())
        self.check_launch(self._kernel, given.grid, given.block)
        self._before_work(given.stream)
        if self._poisoner:
            self._poisoner.enqueue(self.session.conditions.shared_byte, self.stream_meant(given.stream))
        return CALL_THE_REAL_ONE

    @serves("refused")
    def _refused(self, name: int, status: int) -> None:
        if (call := self.host.text(name)) == "__cudaRegisterFunction":
            return  # it has no result
        synchronize(f"a kernel of {self.caller}")
        if "Launch" in call:
            advice = "Check its shared memory, __launch_bounds__ and use of registers."
            raise self.refusal(f"{self._kernel}: {status_name(status)}. {advice}")
        raise fault(Kind.LAUNCH, f"{call} in {self.caller} failed with {status_name(status)}")


class BareRuntime(CudaRuntime):
    """For timing: it leaves every call as it is, and puts all work where the stopwatch is."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, None)
        self.stream = 0

    def call(self, function: Callable[[], None], *, on_stream: bool) -> None:
        function()

    def serve(self, name: str, words: Sequence[int]) -> int:
        return CALL_THE_REAL_ONE if "cuda" in name else super().serve(name, words)
