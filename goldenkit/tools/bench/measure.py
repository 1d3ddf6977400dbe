"""What a worker does for `bench`: it launches one case again and again on plain buffers, under a stopwatch."""

import time
from collections.abc import Callable
from functools import cache
from statistics import quantiles
from typing import TYPE_CHECKING, Any

from goldenkit.attach.cases import attached
from goldenkit.check.buffers import Layout
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.codec import byte_size, encode
from goldenkit.core.digests import digest
from goldenkit.core.dtypes import Array, DType, label
from goldenkit.core.errors import SuiteError
from goldenkit.core.files import shown
from goldenkit.core.phases import Phase
from goldenkit.core.results import CaseResult, Status, Timing
from goldenkit.device.buffer import Allocation
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import STANDARD_LAUNCHES
from goldenkit.device.dev import Device
from goldenkit.device.interface import Backend, DeviceComparer
from goldenkit.device.session import Session, from_the_start
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.workers.messages import Done

if TYPE_CHECKING:
    from goldenkit.cuda.timing import Stopwatch

_WARM_UP_SECONDS, _LEAST_WARM_UPS = 0.05, 3
_SAMPLING_SECONDS, _LEAST_SAMPLES, _MOST_SAMPLES = 0.3, 11, 201


class _Replay(Session):
    """Gives each launch the scratch buffers of the one before, because allocating would be timed."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, STANDARD_LAUNCHES[0], cache(backend.compile))
        self._scratch: dict[tuple[str, int, int], Allocation] = {}

    def allocate(
        self, name: str, dtype: DType, shape: tuple[int, ...], content: Array | int | None, **placement: Any
    ) -> Allocation:
        if not (isinstance(content, int) and self.scratch_buffers):
            return super().allocate(name, dtype, shape, content, **placement)
        key = name, byte_size(dtype, shape), content
        if key not in self._scratch:
            self._scratch[key] = super().allocate(name, dtype, shape, content)
        return self._scratch[key]

    def rewind(self) -> None:
        self.scratch_buffers = 0
        for (_, size, byte), allocation in self._scratch.items():
            allocation.mapping.fill(allocation.offset, size, byte)


class _Buffers:
    """One case's buffers, which can be put back as they were before the launch."""

    def __init__(self, case: Case, tensors: Tensors, backend: Backend, comparer: DeviceComparer) -> None:
        self._case, self._session, self._comparer = case, _Replay(backend), comparer
        inputs = {name: encode(array) for name, array in tensors.inputs.items()}
        allocations, self._buffers = Layout.of(tensors).allocate(self._session, inputs.get)
        self._device = Device(self._session, case.module.directory)
        self._starts = []
        for name in tensors.outputs:
            if (start := tensors.start_of(name)) is not None:
                striding = tensors.striding_of(name)
                original = comparer.upload(encode(striding.spread(start) if striding else start))
                self._starts.append((allocations[name].span, original))

    def rewind(self) -> None:
        self._session.rewind()
        for span, start in self._starts:
            self._comparer.copy(span.address, start.address, span.size)

    def launch(self) -> None:
        self._session.is_timed = True
        with attached(self._session):
            self._case.launch(self._device, self._buffers)


@cache
def _instruments() -> tuple[Backend, DeviceComparer, "Stopwatch", float]:
    from goldenkit.cuda.comparer import CudaComparer
    from goldenkit.cuda.timing import BareBackend, Stopwatch

    backend, stopwatch = BareBackend(), Stopwatch()
    return backend, CudaComparer(), stopwatch, stopwatch.copy_speed()


def measure(given: TaskContext) -> Done:
    return from_the_start(lambda: _measure(given))


def _measure(given: TaskContext) -> Done:
    case, tensors = given.case, given.options.store.open(given.case).tensors
    moved = _bytes_moved(case, tensors)
    backend, comparer, stopwatch, copy_speed = _instruments()
    buffers = _Buffers(case, tensors, backend, comparer)
    waits = []

    def lap() -> float:
        given.send(Phase("launch"))
        buffers.rewind()
        timed = stopwatch.time(buffers.launch)
        waits.append(timed.waited)
        return timed.seconds

    try:
        lap()  # loads the kernels
        _repeat(lap, _WARM_UP_SECONDS, _LEAST_WARM_UPS)
        waits.clear()
        samples = _repeat(lap, _SAMPLING_SECONDS, _LEAST_SAMPLES)
    except KernelFaultError as fault:
        return Done(CaseResult(case.id, Status.FAIL, (fault.finding,)), spent=True)
    low, middle, high = quantiles(samples)
    timing = Timing(middle, high - low, len(samples), moved, copy_speed, _workload(tensors))
    notes = ("launch() waits for the GPU, so its time includes the host's",) if 2 * sum(waits) > len(waits) else ()
    return Done(CaseResult(case.id, Status.PASS, notes=notes, timing=timing))


def _repeat(lap: Callable[[], float], seconds: float, least: int) -> list[float]:
    samples: list[float] = []
    deadline = time.monotonic() + seconds
    while len(samples) < least or (time.monotonic() < deadline and len(samples) < _MOST_SAMPLES):
        samples.append(lap())
    return samples


def _bytes_moved(case: Case, tensors: Tensors) -> int:
    stated = getattr(case.operation, "bytes_moved", None)
    if stated is None:
        return tensors.nbytes
    if not hasattr(stated, "__index__") or stated < 0:
        raise SuiteError(f"{shown(case.module.path)}: bytes_moved must be a whole number, 0 or more, not {stated!r}.")
    return int(stated)


def _workload(tensors: Tensors) -> str:
    return digest(ascii([(name, label(array.dtype), array.shape) for name, array in tensors.arrays.items()]))
