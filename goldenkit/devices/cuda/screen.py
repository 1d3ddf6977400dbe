"""Clears outputs where they lie, on the device. It never fails one: the host has the last word on any doubt."""

import struct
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
_BLOCKS_PER_MULTIPROCESSOR = 8
_SAMPLED_TILES = 256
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
        self._summary = ExactMapping(_SUMMARY.size)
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
        self._clear()
        self._enqueue("differ_from_byte", self._blocks, _word(address), _word(size), bytes([byte]), self._at_summary)
        return not self._read().doubts

    def identical(self, one: int, other: int, size: int) -> bool:
        return not self._sweep(("differ<unsigned, 4>", "differ<unsigned char, 1>"), one, other, size, 1).doubts

    def tolerance_used(self, output: int, golden: int, dtype: DType, count: int, rule: Rule) -> float | None:
        """None unless every element surely passes the rule."""
        # Some presets reject equal values, and the host also says when one is more lenient than the default.
        if rule.name in PRESETS:
            return None
        size = byte_size(dtype, (count,))
        if rule.name in ("default", "close") and label(dtype) in _REALS:
            limit = self._estimated_limit(golden, dtype, size, rule)
            if limit.suits_float32:
                return self._within(output, golden, dtype, size, rule, limit)
        return 0.0 if self.identical(output, golden, size) else None

    def _estimated_limit(self, golden: int, dtype: DType, size: int, rule: Rule) -> Limit:
        """The default rule's scale comes from all of the golden. A sample of it saves a second pass."""
        step = size // (_TILE * _PACK_BYTES * _SAMPLED_TILES) | 1
        return limit_of(rule, dtype, lambda: self._measure(golden, golden, dtype, size, Limit(1.0), step).rms())

    def _within(self, output: int, golden: int, dtype: DType, size: int, rule: Rule, limit: Limit) -> float | None:
        summary = self._measure(output, golden, dtype, size, limit)
        if summary.doubts:
            return None
        exact = limit_of(rule, dtype, summary.rms)
        if not exact.suits_float32 or (rule.name == "default" and summary.rms() < _SMALLEST_RMS):
            return None
        excess = float(limit.atol / exact.atol)
        if abs(excess - 1) > _SCALE_ERROR:
            summary, excess = self._measure(output, golden, dtype, size, exact), 1.0
        return summary.used if summary.used * max(excess, 1) < PLAINLY_WITHIN and not summary.doubts else None

    def _measure(self, output: int, golden: int, dtype: DType, size: int, limit: Limit, step: int = 1) -> _Summary:
        row = scalar(dtype)
        wide, narrow = (f"measure<{row.ctype}, {_REALS[row.name]}, {n}>" for n in (_PACK_BYTES // dtype.itemsize, 1))
        floor, offset = (limit.atol, 0.0) if limit.larger_of_both else (0.0, limit.atol)
        numbers = [struct.pack("<d", number) for number in (floor, offset, limit.rtol)]
        return self._sweep((wide, narrow), output, golden, size, dtype.itemsize, *numbers, step=step)

    def _sweep(
        self, kernels: tuple[str, str], one: int, other: int, size: int, element: int, *more: bytes, step: int = 1
    ) -> _Summary:
        """The first kernel takes whole aligned packs, and the second the elements that are left."""
        body = 0 if (one | other) % _PACK_BYTES else size - size % _PACK_BYTES
        self._clear()
        for name, start, count in zip(kernels, (0, body), (body // _PACK_BYTES, (size - body) // element), strict=True):
            if count:
                words = map(_word, (one + start, other + start, count, step))
                self._enqueue(name, min(self._blocks, -(-count // (_TILE * step))), *words, self._at_summary, *more)
        return self._read()

    @property
    def _at_summary(self) -> bytes:
        return _word(self._summary.address)

    def _enqueue(self, name: str, blocks: int, *arguments: bytes) -> None:
        with cupy.cuda.Stream.null:
            self._kernel(name).enqueue((blocks, 1, 1), (_THREADS, 1, 1), arguments, 0)

    def _clear(self) -> None:
        # The data may still be on its way, on any stream.
        synchronize("a kernel")
        checked(driver.cuMemsetD8(self._summary.address, 0, _SUMMARY.size))

    def _read(self) -> _Summary:
        return _Summary(*_SUMMARY.unpack(self._summary.read(0, _SUMMARY.size).data))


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
