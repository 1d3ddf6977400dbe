"""Times work on the GPU with CUDA events, leaving out the host's time to ask for it."""

import struct
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from cuda.bindings import driver
from msgspec import Struct

from goldenkit.compile.source import KernelSource
from goldenkit.cuda.arrays import current_stream, load_cupy
from goldenkit.cuda.backend import CudaBackend
from goldenkit.cuda.driver import attribute, checked, free_memory, synchronize
from goldenkit.cuda.function import Function
from goldenkit.cuda.launchers import BareRuntime, CudaLibrary
from goldenkit.cuda.memory import ExactMapping
from goldenkit.device.clues import Clue
from goldenkit.device.interface import Library
from goldenkit.device.launch import Launch, Program
from goldenkit.device.session import Session

_COPY_BYTES = 1 << 30
_HEAD_START = 100e-6  # seconds, beyond twice the time that the host last took
_LONGEST_HEAD_START = 0.05


class _UnwatchedProgram:
    def __init__(self, source: KernelSource) -> None:
        self._function = Function(source)
        self.parameters, self.notes = self._function.parameters, self._function.notes

    def launch(self, call: Launch) -> list[Clue]:
        self._function.variables.prepare(call)
        self._function.enqueue_call(current_stream(), call)
        return []


class BareBackend(CudaBackend):
    """A backend with no guards, no poison, and no waiting between kernels."""

    def __init__(self) -> None:
        super().__init__(sanitized=True)

    def compile(self, source: KernelSource) -> Program | Library:
        return CudaLibrary(source) if source.functions else _UnwatchedProgram(source)

    def runtime(self, session: Session) -> BareRuntime:
        return BareRuntime(session)


class Lap(Struct, frozen=True):
    seconds: float
    waited: bool  # the GPU got to the work before the host had asked for all of it


class Stopwatch:
    def __init__(self) -> None:
        self._prepare = Function(KernelSource.parse(Path(__file__).parent, "timing.cu", "evict_and_wait", ()))
        self._blocks = 8 * attribute("MULTIPROCESSOR_COUNT")
        self._filler = ExactMapping(4 * attribute("L2_CACHE_SIZE"))
        self._filler.fill(0, self._filler.size, 0)
        self._host_seconds = 0.0

    def time(self, work: Callable[[], object]) -> Lap:
        """`work` must use the default stream. A kernel holds that stream up while the host queues the work."""
        cupy = load_cupy()
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        delay = min(_HEAD_START + 2 * self._host_seconds, _LONGEST_HEAD_START)
        numbers = self._filler.address, self._filler.size // 16, int(delay * 1e9)
        synchronize("a kernel")
        self._prepare.enqueue(current_stream(), self._blocks, 256, [struct.pack("<Q", n) for n in numbers], 0)
        start.record()
        began = time.perf_counter()
        work()
        end.record()
        waited, self._host_seconds = start.done, time.perf_counter() - began
        synchronize("a kernel")
        return Lap(cupy.cuda.get_elapsed_time(start, end) / 1e3, waited)

    def copy_speed(self) -> float:
        """Measures the bytes read and written per second, in a large device-to-device copy."""
        size = min(_COPY_BYTES, free_memory() // 4)
        source, target = ExactMapping(size), ExactMapping(size)
        laps = [
            self.time(lambda: checked(driver.cuMemcpyDtoDAsync(target.address, source.address, size, 0)))
            for _ in range(9)
        ]
        return 2 * size / median(lap.seconds for lap in laps)
