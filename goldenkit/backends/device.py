"""The `dev` that `launch` receives, and the bookkeeping behind it."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from goldenkit.backends.arguments import pack_arguments
from goldenkit.backends.buffer import Allocation, Buffer, element_bits, flush_end_offset
from goldenkit.backends.conditions import Conditions
from goldenkit.backends.interface import Backend, Clue, Dim3, KernelCall, Program, Readings, Span
from goldenkit.backends.variables import pack_variables
from goldenkit.core.dtypes import Array, DType, resolve
from goldenkit.core.errors import LaunchError
from goldenkit.cudasrc.source import KernelSource
from goldenkit.formats.codec import byte_size

Extent: TypeAlias = int | Sequence[int]

_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)
_MOST_THREADS = 1024


class Session:
    """The memory and kernel calls of one launch of a case."""

    def __init__(self, backend: Backend, conditions: Conditions, compile: Callable[[KernelSource], Program]) -> None:
        self.backend, self.conditions, self.compile = backend, conditions, compile
        self.allocations: list[Allocation] = []
        self.clues: list[Clue] = []
        self.readings = Readings()
        self.blocks: set[Dim3] = set()  # of the kernels that ran
        self.scratch_buffers = 0

    def allocate(
        self, name: str, dtype: DType, shape: tuple[int, ...], content: Array | int | None, *, is_input: bool = False
    ) -> Allocation:
        """`content` is the raw bytes, one byte to repeat, or None for the caller to fill it."""
        size = byte_size(dtype, shape)
        shift = dict(self.conditions.shifted).get(name, 0)
        mapping = self.backend.map(name, size + shift)
        offset = shift or (max(0, flush_end_offset(mapping.size, size)) if self.conditions.flush_with_end else 0)
        span = Span(name, mapping.address + offset, size, element_bits(dtype), is_input)
        allocation = Allocation(mapping, span, self.conditions.slack_byte(len(self.allocations)))
        self.allocations.append(allocation)
        if self.conditions.hollow:
            return allocation
        mapping.fill(0, mapping.size, allocation.slack_byte)
        if isinstance(content, int):
            mapping.fill(offset, size, content)
        elif content is not None:
            mapping.write(offset, content)
        return allocation


class Kernel:
    def __init__(self, session: Session, source: KernelSource) -> None:
        self._session, self._source, self._program = session, source, session.compile(source)

    def __call__(
        self,
        grid: Extent,
        block: Extent,
        args: Sequence[object] = (),
        shared_mem: int = 0,
        *,
        variables: Mapping[str, object] | None = None,
        cooperative: bool = False,
    ) -> None:
        """Runs the kernel and waits for it. A grid with no blocks runs nothing.

        `variables` are copied to the __constant__ or __device__ variables of those names first.
        A `cooperative` launch runs all blocks at once, as grid.sync() needs.
        """
        session, name = self._session, self._source.name
        blocks, threads = _dim3(name, "grid", grid, 0, _LARGEST_GRID), _dim3(name, "block", block, 1, _LARGEST_BLOCK)
        if math.prod(threads) > _MOST_THREADS:
            raise LaunchError(f"{name}: block {block} has more than {_MOST_THREADS} threads.")
        (shared_bytes, _, _) = _dim3(name, "shared_mem", [shared_mem], 0, _LARGEST_GRID)
        if not isinstance(args, tuple | list):
            raise LaunchError(f"{name}: give the arguments as a tuple: kernel(grid, block, (a, b)).")
        packed, arrays = pack_arguments(self._source, self._program.parameters, args, session.backend)
        values = {} if variables is None else pack_variables(name, variables)
        if math.prod(blocks):
            spans = [*(allocation.span for allocation in session.allocations), *arrays]
            call = KernelCall(
                blocks, threads, shared_bytes, packed, spans, session.conditions, values, cooperative, session.readings
            )
            session.clues += self._program.launch(call)
            session.blocks.add(threads)


class Device:
    def __init__(self, session: Session, suite_directory: Path) -> None:
        self._session, self._directory = session, suite_directory

    @property
    def backend(self) -> str:
        return self._session.backend.name

    def kernel(self, file: str | Path, name: str, options: str | Sequence[str] = ()) -> Kernel:
        """`file` is relative to the suite. `name` is a C++ name: template, plain or extern "C"."""
        return Kernel(self._session, KernelSource.parse(self._directory, file, name, options))

    def empty(self, shape: Extent, dtype: object) -> Buffer:
        """Returns poisoned scratch memory."""
        return self._scratch(shape, resolve(dtype), self._session.conditions.scratch_byte(resolve(dtype)))

    def zeros(self, shape: Extent, dtype: object) -> Buffer:
        return self._scratch(shape, resolve(dtype), 0)

    def _scratch(self, extent: Extent, dtype: DType, byte: int) -> Buffer:
        shape = _whole_numbers(extent)
        if shape is None or min(shape, default=0) < 0:
            raise LaunchError(f"{extent!r} is not a shape. Give whole numbers, 0 or more.")
        self._session.scratch_buffers += 1
        name = f"scratch{self._session.scratch_buffers}"
        return Buffer(self._session.allocate(name, dtype, shape, byte), dtype, shape)


def _whole_numbers(extent: Any) -> tuple[int, ...] | None:
    try:
        return tuple(map(operator.index, extent if isinstance(extent, Sequence) else [extent]))
    except TypeError:
        return None


def _dim3(kernel: str, what: str, extent: Extent, lowest: int, highest: Dim3) -> Dim3:
    sizes = _whole_numbers(extent)
    if not sizes or len(sizes) > 3:
        raise LaunchError(f"{kernel}: {what} must be one to three whole numbers, not {extent!r}.")
    x, y, z, *_ = (*sizes, 1, 1)
    for axis, size, limit in zip("xyz", (x, y, z), highest, strict=True):
        if not lowest <= size <= limit:
            raise LaunchError(f"{kernel}: {what} {extent!r} is impossible: {axis} must be from {lowest} to {limit}.")
    return x, y, z
