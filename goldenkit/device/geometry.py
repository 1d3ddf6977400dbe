"""The grids and blocks that a GPU accepts."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from goldenkit.core.errors import LaunchError

Dim3: TypeAlias = tuple[int, int, int]
Extent: TypeAlias = int | Sequence[int]

LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)
_MOST_THREADS = 1024


class TooManyError(LaunchError):
    """A grid or a block is longer than a GPU allows."""


def checked_geometry(kernel: str, grid: Extent, block: Extent, *, fewest_blocks: int) -> tuple[Dim3, Dim3]:
    blocks, threads = dim3(kernel, "grid", grid, fewest_blocks), dim3(kernel, "block", block, 1, _LARGEST_BLOCK)
    if math.prod(threads) > _MOST_THREADS:
        raise LaunchError(f"{kernel}: block {block} has more than {_MOST_THREADS} threads.")
    return blocks, threads


def whole_numbers(extent: Any) -> tuple[int, ...] | None:
    try:
        return tuple(map(operator.index, extent if isinstance(extent, Sequence) else [extent]))
    except TypeError:
        return None


def dim3(kernel: str, what: str, extent: Extent, lowest: int, highest: Dim3 = LARGEST_GRID) -> Dim3:
    sizes = whole_numbers(extent)
    if not sizes or len(sizes) > 3:
        raise LaunchError(f"{kernel}: {what} must be one to three whole numbers, not {extent!r}.")
    x, y, z, *_ = (*sizes, 1, 1)
    for axis, size, limit in zip("xyz", (x, y, z), highest, strict=True):
        if not lowest <= size <= limit:
            error = TooManyError if size > limit else LaunchError
            raise error(f"{kernel}: {what} {extent!r} is impossible: {axis} must be from {lowest} to {limit}.")
    return x, y, z


def index_text(linear: int, extent: Dim3) -> str:
    """Writes a thread's or a block's index with as many axes as its launch has."""
    x, y, z = linear % extent[0], linear // extent[0] % extent[1], linear // extent[0] // extent[1]
    return str(x) if extent[1:] == (1, 1) else f"({x}, {y})" if extent[2] == 1 else f"({x}, {y}, {z})"
