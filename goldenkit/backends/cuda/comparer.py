"""Clears outputs where they lie, on the device. It never fails one: the host has the last word on any doubt."""

import math
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cupy
import numpy as np
from cuda.bindings import driver

from goldenkit.backends.cuda.driver import checked, synchronize
from goldenkit.backends.cuda.function import Function
from goldenkit.backends.cuda.memory import ExactMapping
from goldenkit.core.dtypes import Array, DType, ctype, label
from goldenkit.cudasrc.source import KernelSource
from goldenkit.formats.codec import byte_size
from goldenkit.rules.language import PRESETS, Rule
from goldenkit.rules.limits import PLAINLY_WITHIN, Limit, limit_of

_SUMMARY, _SWEEP = struct.Struct("<dQfI"), struct.Struct("<6Q3d")  # as in comparer.cu
_ONE, _NO_LIMIT = np.longdouble(1), Limit()
_THREADS, _TILE, _PACK_BYTES = 256, 1024, 16
_BLOCKS_PER_MULTIPROCESSOR = 3  # as in the launch bounds
_SAMPLED_TILES = 128
_REALS = {"float64": "double", "float32": "float", "float16": "float", "bfloat16": "float"}
_SMALLEST_RMS = 1e-15  # below it, squares in float32 lose their precision
_SCALE_ERROR = 0.005  # that a sample may have before the pass is made again


class _Summary(NamedTuple):
    squares: float
    finite: int
    used: float
    doubts: int

    @property
    def rms(self) -> float:
        return math.sqrt(self.squares / max(self.finite, 1))


class _Kernels(NamedTuple):
    packs: str  # for whole aligned packs
    rest: str  # for the elements that are left
    element: int  # bytes


_BYTES = _Kernels("differ<unsigned, 4>", "differ<unsigned char, 1>", 1)


@cache
def _measuring(dtype: DType) -> _Kernels | None:
    if (real := _REALS.get(label(dtype))) is None:
        return None
    packs, rest = (f"measure<{ctype(dtype)}, {real}, {lanes}>" for lanes in (_PACK_BYTES // dtype.itemsize, 1))
    return _Kernels(packs, rest, dtype.itemsize)


class CudaComparer:
    """Compares memory of the current device, given by address."""

    def __init__(self) -> None:
        self._memory, self._lock = ExactMapping(2 * _SUMMARY.size), threading.Lock()
        self._whole, self._sample = self._memory.address, self._memory.address + _SUMMARY.size
        self._blocks = _BLOCKS_PER_MULTIPROCESSOR * cupy.cuda.Device().attributes["MultiProcessorCount"]
        self._kernel = cache(lambda name: Function(KernelSource.parse(Path(__file__).parent, "comparer.cu", name, ())))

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
            words = (struct.pack("<Q", number) for number in (address, size, self._whole))
            self._enqueue("differ_from_byte", self._blocks, *words, bytes([byte]))
        return not found[0].doubts

    def identical(self, one: int, other: int, size: int) -> bool:
        with self._summaries() as found:
            self._sweep(_BYTES, (one, other), size, self._whole)
        return not found[0].doubts

    def tolerance_used(self, output: int, golden: int, dtype: DType, count: int, rule: Rule) -> float | None:
        # Some presets reject equal values, and the host also says when one is more lenient than the default.
        if rule.name in PRESETS:
            return None
        size, used = byte_size(dtype, (count,)), None
        if rule.name in ("default", "close") and (kernels := _measuring(dtype)):
            used = self._within(kernels, (output, golden), dtype, size, rule)
        return 0.0 if used is None and self.identical(output, golden, size) else used

    def _within(self, kernels: _Kernels, pair: tuple[int, int], dtype: DType, size: int, rule: Rule) -> float | None:
        """The default rule's scale comes from all of the golden. Estimating it from a sample saves a second pass."""
        unscaled, scaled = limit_of(rule, dtype, lambda: _ONE), rule.name == "default"
        with self._summaries() as found:
            if scaled:
                step = size // (_TILE * _PACK_BYTES * _SAMPLED_TILES) | 1
                self._sweep(kernels, (pair[1], pair[1]), size, self._sample, unscaled, step=step)
            self._sweep(kernels, pair, size, self._whole, unscaled, sample=self._sample * scaled)
        whole, sample = found
        limit = limit_of(rule, dtype, lambda: np.longdouble(whole.rms))
        if not limit.suits_float32 or (scaled and whole.rms < _SMALLEST_RMS):
            return None
        excess = float(unscaled.atol / limit.atol) * min(1.0, sample.rms) if scaled else 1.0
        if abs(excess - 1) > _SCALE_ERROR:
            with self._summaries() as found:
                self._sweep(kernels, pair, size, self._whole, limit)
            whole, excess = found[0], 1.0
        return whole.used if not whole.doubts and whole.used * max(excess, 1) < PLAINLY_WITHIN else None

    def _sweep(
        self,
        kernels: _Kernels,
        pair: tuple[int, int],
        size: int,
        summary: int,
        limit: Limit = _NO_LIMIT,
        *,
        sample: int = 0,
        step: int = 1,
    ) -> None:
        body = 0 if (pair[0] | pair[1]) % _PACK_BYTES else size - size % _PACK_BYTES
        parts = (kernels.packs, 0, body // _PACK_BYTES), (kernels.rest, body, (size - body) // kernels.element)
        floor, offset = (limit.atol, 0.0) if limit.larger_of_both else (0.0, limit.atol)
        for name, start, count in parts:
            if count:
                sweep = _SWEEP.pack(
                    pair[0] + start, pair[1] + start, count, step, summary, sample, floor, offset, limit.rtol
                )
                self._enqueue(name, min(self._blocks, -(-count // (_TILE * step))), sweep)

    def _enqueue(self, name: str, blocks: int, *arguments: bytes) -> None:
        self._kernel(name).enqueue((blocks, 1, 1), (_THREADS, 1, 1), arguments, 0, cupy.cuda.Stream.null)

    @contextmanager
    def _summaries(self) -> Iterator[list[_Summary]]:
        """Goes around the kernels. Afterwards the list holds the whole's summary and the sample's."""
        found: list[_Summary] = []
        with self._lock:
            # The data may still be on its way, on any stream.
            synchronize("a kernel")
            checked(driver.cuMemsetD8(self._memory.address, 0, self._memory.size))
            yield found
            found += [
                _Summary(*values) for values in _SUMMARY.iter_unpack(self._memory.read(0, self._memory.size).data)
            ]


@cache
def _comparer_of(device: int) -> CudaComparer:
    return CudaComparer()


def tolerance_used_on(device: int, output: int, golden: int, dtype: DType, count: int, rule: Rule) -> float | None:
    """Compares arrays that the user's own program holds."""
    with cupy.cuda.Device(device):
        cupy.cuda.runtime.free(0)  # makes its context current
        return _comparer_of(device).tolerance_used(output, golden, dtype, count, rule)
