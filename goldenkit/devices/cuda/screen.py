"""Clears outputs where they lie, on the device. It never fails one: the host has the last word on any doubt."""

import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cupy
import numpy as np
from cuda.bindings import driver

from goldenkit.codec import byte_size
from goldenkit.comparison.limits import PLAINLY_WITHIN, Limit, limit_of
from goldenkit.comparison.rules import PRESETS, Rule
from goldenkit.devices.cuda.driver import checked, synchronize
from goldenkit.devices.cuda.function import Function
from goldenkit.devices.cuda.memory import ExactMapping
from goldenkit.devices.source import KernelSource
from goldenkit.dtypes import Array, DType, label, scalar

_SUMMARY = struct.Struct("<dQfI")
_THREADS, _TILE, _PACK_BYTES = 256, 1024, 16
_BLOCKS_PER_MULTIPROCESSOR = 3  # as in the launch bounds
_SAMPLED_TILES = 128
_REALS = {"float64": "double", "float32": "float", "float16": "float", "bfloat16": "float"}
_SMALLEST_RMS = 1e-15  # below it, squares in float32 lose their precision
_SCALE_ERROR = 0.005  # that a sample may have before the pass is made again


@dataclass(frozen=True)
class _Summary:
    squares: float
    finite: int
    used: float
    doubts: int

    def rms(self) -> np.longdouble:
        return np.longdouble(np.sqrt(self.squares / max(self.finite, 1)))


class DeviceScreen:
    """For the current device. It takes addresses."""

    def __init__(self) -> None:
        self._memory, self._lock = ExactMapping(2 * _SUMMARY.size), threading.Lock()
        self._whole, self._sample = _word(self._memory.address), _word(self._memory.address + _SUMMARY.size)
        self._blocks = _BLOCKS_PER_MULTIPROCESSOR * cupy.cuda.Device().attributes["MultiProcessorCount"]
        self._kernel = cache(lambda name: Function(KernelSource.parse(Path(__file__).parent, "screen.cu", name, ())))

    def has_room(self, size: int) -> bool:
        free: int = cupy.cuda.runtime.memGetInfo()[0]
        return size < free

    def upload(self, data: Array) -> ExactMapping:
        mapping = ExactMapping(data.size)
        mapping.write(0, data)
        return mapping

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            checked(driver.cuMemcpyDtoD(target, source, size))

    def holds(self, address: int, size: int, byte: int) -> bool:
        with self._summaries() as found:
            self._enqueue("differ_from_byte", self._blocks, _word(address), _word(size), bytes([byte]), self._whole)
        return not found[0].doubts

    def identical(self, one: int, other: int, size: int) -> bool:
        with self._summaries() as found:
            self._sweep(("differ<unsigned, 4>", "differ<unsigned char, 1>"), (one, other), size, 1, 1, self._whole)
        return not found[0].doubts

    def tolerance_used(self, output: int, golden: int, dtype: DType, count: int, rule: Rule) -> float | None:
        """None unless every element surely passes the rule."""
        # Some presets reject equal values, and the host also says when one is more lenient than the default.
        if rule.name in PRESETS:
            return None
        size, used = byte_size(dtype, (count,)), None
        if rule.name in ("default", "close") and label(dtype) in _REALS:
            used = self._within((output, golden), dtype, size, rule)
        return 0.0 if used is None and self.identical(output, golden, size) else used

    def _within(self, pair: tuple[int, int], dtype: DType, size: int, rule: Rule) -> float | None:
        """The default rule's scale comes from all of the golden. Estimating it from a sample saves a second pass."""
        unscaled, scaled = limit_of(rule, dtype, lambda: np.longdouble(1)), rule.name == "default"
        with self._summaries() as found:
            if scaled:
                step = size // (_TILE * _PACK_BYTES * _SAMPLED_TILES) | 1
                self._measure((pair[1], pair[1]), dtype, size, unscaled, self._sample, step=step)
            self._measure(pair, dtype, size, unscaled, self._whole, sample=self._sample if scaled else _word(0))
        whole, sample = found
        limit = limit_of(rule, dtype, whole.rms)
        if not limit.suits_float32 or (scaled and whole.rms() < _SMALLEST_RMS):
            return None
        excess = float(unscaled.atol * min(1, sample.rms()) / limit.atol) if scaled else 1.0
        if abs(excess - 1) > _SCALE_ERROR:
            with self._summaries() as found:
                self._measure(pair, dtype, size, limit, self._whole)
            whole, excess = found[0], 1.0
        return whole.used if not whole.doubts and whole.used * max(excess, 1) < PLAINLY_WITHIN else None

    def _measure(
        self,
        pair: tuple[int, int],
        dtype: DType,
        size: int,
        limit: Limit,
        summary: bytes,
        *,
        sample: bytes = bytes(8),
        step: int = 1,
    ) -> None:
        row = scalar(dtype)
        wide, narrow = (f"measure<{row.ctype}, {_REALS[row.name]}, {n}>" for n in (_PACK_BYTES // dtype.itemsize, 1))
        floor, offset = (limit.atol, 0.0) if limit.larger_of_both else (0.0, limit.atol)
        numbers = [struct.pack("<d", number) for number in (floor, offset, limit.rtol)]
        self._sweep((wide, narrow), pair, size, dtype.itemsize, step, summary, sample, *numbers)

    def _sweep(
        self, kernels: tuple[str, str], pair: tuple[int, int], size: int, element: int, step: int, *more: bytes
    ) -> None:
        """The first kernel takes whole aligned packs, and the second the elements that are left."""
        body = 0 if (pair[0] | pair[1]) % _PACK_BYTES else size - size % _PACK_BYTES
        for name, start, count in zip(kernels, (0, body), (body // _PACK_BYTES, (size - body) // element), strict=True):
            if count:
                words = map(_word, (pair[0] + start, pair[1] + start, count, step))
                self._enqueue(name, min(self._blocks, -(-count // (_TILE * step))), *words, *more)

    def _enqueue(self, name: str, blocks: int, *arguments: bytes) -> None:
        self._kernel(name).enqueue((blocks, 1, 1), (_THREADS, 1, 1), arguments, 0, cupy.cuda.Stream.null)

    @contextmanager
    def _summaries(self) -> Iterator[list[_Summary]]:
        """Around the kernels. Afterwards the list holds the whole's summary and the sample's."""
        found: list[_Summary] = []
        with self._lock:
            # The data may still be on its way, on any stream.
            synchronize("a kernel")
            checked(driver.cuMemsetD8(self._memory.address, 0, self._memory.size))
            yield found
            found += [
                _Summary(*values) for values in _SUMMARY.iter_unpack(self._memory.read(0, self._memory.size).data)
            ]


def _word(number: int) -> bytes:
    return struct.pack("<Q", number)


@cache
def _screen_of(device: int) -> DeviceScreen:
    return DeviceScreen()


def tolerance_used_on(device: int, output: int, golden: int, dtype: DType, count: int, rule: Rule) -> float | None:
    """For arrays that the user's own program holds."""
    with cupy.cuda.Device(device):
        cupy.cuda.runtime.free(0)  # makes its context current
        return _screen_of(device).tolerance_used(output, golden, dtype, count, rule)
