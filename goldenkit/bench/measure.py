"""What a worker does for `bench`: it launches one case again and again on plain buffers, under a stopwatch."""

import time
from collections.abc import Callable
from functools import cache
from statistics import quantiles
from typing import TYPE_CHECKING, Any

from goldenkit.backends.buffer import Allocation, Buffer
from goldenkit.backends.conditions import STANDARD_LAUNCHES
from goldenkit.backends.device import Device
from goldenkit.backends.interface import Backend, DeviceComparer, KernelFaultError
from goldenkit.backends.session import Session, from_the_start
from goldenkit.backends.triton.arrival import attending_to_triton
from goldenkit.core.dtypes import Array, DType, label
from goldenkit.core.errors import SuiteError
from goldenkit.core.files import digest, shown
from goldenkit.core.results import CaseResult, Status, Timing
from goldenkit.formats.codec import byte_size, encode
from goldenkit.formats.striding import Striding
from goldenkit.rules.tensors import Tensors
from goldenkit.suite.case import Case
from goldenkit.workers.messages import Assignment, Done, Phase

if TYPE_CHECKING:
    from goldenkit.backends.cuda.timing import Stopwatch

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
        self._buffers: dict[str, Buffer] = {}
        self._starts = []
        for name, array in tensors.inputs.items():
            if name not in tensors.in_place:
                self._add(name, array, encode(array), tensors.striding_of(name))
        for name, expect in tensors.outputs.items():
            allocation = self._add(name, expect.array, None, striding := tensors.striding_of(name))
            if (start := tensors.start_of(name)) is not None:
                self._starts.append(
                    (allocation.span, comparer.upload(encode(striding.spread(start) if striding else start)))
                )
        self._buffers |= {name: self._buffers[output] for name, output in tensors.in_place.items()}

    def _add(self, name: str, like: Array, content: Array | None, striding: Striding | None) -> Allocation:
        allocation = self._session.allocate(name, like.dtype, like.shape, content, striding=striding)
        self._buffers[name] = Buffer.whole(allocation, like.dtype, like.shape)
        return allocation

    def rewind(self) -> None:
        self._session.rewind()
        for span, start in self._starts:
            self._comparer.copy(span.address, start.address, span.size)

    def launch(self) -> None:
        with attending_to_triton(self._session, timed=True):
            self._case.launch(Device(self._session, self._case.module.directory), self._buffers)


@cache
def _instruments() -> tuple[Backend, DeviceComparer, "Stopwatch", float]:
    from goldenkit.backends.cuda.comparer import CudaComparer
    from goldenkit.backends.cuda.timing import BareBackend, Stopwatch

    backend, stopwatch = BareBackend(), Stopwatch()
    return backend, CudaComparer(), stopwatch, stopwatch.copy_speed()


def measure(given: Assignment) -> Done:
    return from_the_start(lambda: _measure(given))


def _measure(given: Assignment) -> Done:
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
    notes = ("launch() waits for the GPU, so its time includes the host's",) * (2 * sum(waits) > len(waits))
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
