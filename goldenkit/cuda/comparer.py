"""Clears outputs where they lie, on the device. It never fails one: the host has the last word on any doubt."""

import math
import struct
import threading
from collections.abc import Iterable
from ctypes import addressof, c_uint64, create_string_buffer
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cuda.bindings import driver

from goldenkit.comparison.rules.language import PRESETS, Rule, parse_rule
from goldenkit.comparison.rules.limits import PLAINLY_WITHIN, Limit, limit_of
from goldenkit.compile.source import KernelSource
from goldenkit.core.codec import byte_size
from goldenkit.core.dtypes import Array, DType, ctype, label
from goldenkit.cuda.driver import attribute, checked, free_memory, on_device, synchronize
from goldenkit.cuda.function import Function
from goldenkit.cuda.memory import ExactMapping

# As in comparer.cu. A Sweep is two addresses and then the settings.
_SUMMARY, _SWEEP, _SETTINGS = struct.Struct("<dQfI"), struct.Struct("<2Q56s"), struct.Struct("<4Q3d")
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


class _Launch(NamedTuple):
    """All of a launch that does not depend on where the two arrays lie."""

    function: int
    blocks: int
    start: int  # bytes into both
    is_sample: bool  # it reads the golden alone
    settings: bytes


class _Plan(NamedTuple):
    kernels: _Kernels
    least_scale: float  # the dtype's smallest step keeps the limit from shrinking further
    launches: tuple[_Launch, ...]


class CudaComparer:
    """Compares memory of the current device, given by address.

    The GPU idles until the last kernel is queued, so what can be worked out ahead of a call is kept from earlier ones.
    """

    def __init__(self) -> None:
        self._memory, self._lock = ExactMapping(2 * _SUMMARY.size), threading.Lock()
        self._whole, self._sample = self._memory.address, self._memory.address + _SUMMARY.size
        self._blocks = _BLOCKS_PER_MULTIPROCESSOR * attribute("MULTIPROCESSOR_COUNT")
        self._kernel = cache(lambda name: Function(KernelSource.parse(Path(__file__).parent, "comparer.cu", name, ())))
        self._plan = lru_cache(maxsize=256)(self._make_plan)
        self._arguments = create_string_buffer(_SWEEP.size)
        # A kernel takes one Sweep, or four arguments that lie eight bytes apart.
        self._places = (c_uint64 * 4)(*(addressof(self._arguments) + 8 * n for n in range(4)))
        self._found = create_string_buffer(self._memory.size)
        self.context = _current_context()

    def has_room(self, size: int) -> bool:
        return size < free_memory()

    def upload(self, data: Array) -> ExactMapping:
        mapping = ExactMapping(data.size)
        mapping.write(0, data)
        return mapping

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            checked(driver.cuMemcpyDtoD(target, source, size))

    def holds(self, address: int, size: int, byte: int) -> bool:
        arguments = struct.pack("<4Q", address, size, self._whole, byte)
        return not self._run([(self._kernel("differ_from_byte").ptr, self._blocks, arguments)])[0].doubts

    def identical(self, one: int, other: int, size: int) -> bool:
        return not self._sweep(self._launches(_BYTES, size, _are_aligned(one, other)), one, other)[0].doubts

    def tolerance_used(self, output: int, golden: int, dtype: DType, count: int, rule: Rule) -> float | None:
        # Some presets reject equal values, and the host also says when one is more lenient than the default.
        if rule.name in PRESETS:
            return None
        plan = self._plan(dtype, count, rule.text, _are_aligned(output, golden))
        used = self._within(plan, (output, golden), dtype, count, rule) if plan else None
        return 0.0 if used is None and self.identical(output, golden, byte_size(dtype, (count,))) else used

    def _make_plan(self, dtype: DType, count: int, rule_text: str, aligned: bool) -> _Plan | None:
        """The default rule's scale comes from all of the golden. Estimating it from a sample saves a second pass."""
        rule, size = parse_rule(rule_text), byte_size(dtype, (count,))
        if rule.name not in ("default", "close") or not (kernels := _measuring(dtype)):
            return None
        widest, narrowest = limit_of(rule, dtype, lambda: _ONE), limit_of(rule, dtype, lambda: _ONE * _SMALLEST_RMS)
        if not (widest.suits_float32 and narrowest.suits_float32):
            return None
        scaled, step = rule.name == "default", size // (_TILE * _PACK_BYTES * _SAMPLED_TILES) | 1
        sampling = self._launches(kernels, size, aligned, widest, sampling_step=step) * scaled
        launches = sampling + self._launches(kernels, size, aligned, widest, scaled=scaled)
        return _Plan(kernels, float(narrowest.atol / widest.atol), launches)

    def _within(self, plan: _Plan, pair: tuple[int, int], dtype: DType, count: int, rule: Rule) -> float | None:
        whole, sample = self._sweep(plan.launches, *pair)
        rms, scaled = whole.rms, rule.name == "default"
        if scaled and rms < _SMALLEST_RMS:
            return None
        excess = min(1.0, sample.rms) / max(min(1.0, rms), plan.least_scale) if scaled else 1.0
        if abs(excess - 1) > _SCALE_ERROR:
            limit = limit_of(rule, dtype, lambda: np.longdouble(rms))
            again = self._launches(plan.kernels, count * dtype.itemsize, _are_aligned(*pair), limit)
            whole, excess = self._sweep(again, *pair)[0], 1.0
        return whole.used if not whole.doubts and whole.used * max(excess, 1) < PLAINLY_WITHIN else None

    def _launches(
        self,
        kernels: _Kernels,
        size: int,
        aligned: bool,
        limit: Limit = _NO_LIMIT,
        *,
        sampling_step: int = 0,
        scaled: bool = False,
    ) -> tuple[_Launch, ...]:
        body, step = (size - size % _PACK_BYTES) * aligned, sampling_step or 1
        parts = (kernels.packs, 0, body // _PACK_BYTES), (kernels.rest, body, (size - body) // kernels.element)
        floor, offset = (limit.atol, 0.0) if limit.larger_of_both else (0.0, limit.atol)
        summary = self._sample if sampling_step else self._whole
        return tuple(
            _Launch(
                self._kernel(name).ptr,
                min(self._blocks, -(-count // (_TILE * step))),
                start,
                bool(sampling_step),
                _SETTINGS.pack(count, step, summary, self._sample * scaled, floor, offset, limit.rtol),
            )
            for name, start, count in parts
            if count
        )

    def _sweep(self, launches: Iterable[_Launch], output: int, golden: int) -> list[_Summary]:
        return self._run(
            (function, blocks, _SWEEP.pack((golden if is_sample else output) + start, golden + start, settings))
            for function, blocks, start, is_sample, settings in launches
        )

    def _run(self, calls: Iterable[tuple[int, int, bytes]]) -> list[_Summary]:
        """Runs kernels, each with its blocks and arguments, and returns the whole's summary and the sample's."""
        with self._lock:
            # The data may still be on its way, on any stream.
            synchronize("a kernel")
            checked(driver.cuMemsetD8(self._whole, 0, self._memory.size))
            for function, blocks, arguments in calls:
                self._arguments.raw = arguments
                checked(driver.cuLaunchKernel(function, blocks, 1, 1, _THREADS, 1, 1, 0, 0, addressof(self._places), 0))
            checked(driver.cuMemcpyDtoH(addressof(self._found), self._whole, self._memory.size))
            return [*map(_Summary._make, _SUMMARY.iter_unpack(self._found.raw))]


def _are_aligned(one: int, other: int) -> bool:
    return not (one | other) % _PACK_BYTES


def _current_context() -> int:
    """Returns 0 where this thread has none."""
    return int(driver.cuCtxGetCurrent()[1] or 0)


_comparers: dict[int, CudaComparer] = {}


def tolerance_used_on(device: int, dtype: DType, count: int, rule: Rule, output: int, golden: int) -> float | None:
    """Compares arrays that the user's own program holds."""
    if (comparer := _comparers.get(device)) and comparer.context == _current_context():
        return comparer.tolerance_used(output, golden, dtype, count, rule)
    with on_device(device):
        _comparers[device] = comparer = comparer or CudaComparer()
        return comparer.tolerance_used(output, golden, dtype, count, rule)
