"""Rewrites column-major data as row-major through a temporary file, a tile at a time."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import numpy as np

from goldenkit.core.files import writing
from goldenkit.store.formats.headers import Header
from goldenkit.store.formats.member import Member, Reader

_TILE_BYTES = 4 << 20


@contextmanager
def row_major(file: Member, header: Header) -> Iterator[Reader]:
    """A reader of the data alone."""
    shape, width = header.shape, header.stored.itemsize
    run = max(1, math.isqrt(_TILE_BYTES // width))
    # Long runs both along the first axes, which the source stores together, and along the last.
    tile = [max(pair) for pair in zip(_leading(shape, run), _leading(shape[::-1], run)[::-1], strict=True)]
    with ExitStack() as stack:
        with writing(Path(tempfile.gettempdir())):
            target = stack.enter_context(tempfile.TemporaryFile())
            with tempfile.TemporaryFile() as copy:
                # A compressed source cannot be read out of order.
                for piece in file.pieces():
                    copy.write(piece)
                source = Reader(file.name, copy)
                for corner in product(*(range(0, length, step) for length, step in zip(shape, tile, strict=True))):
                    extents = [min(step, length - at) for step, length, at in zip(tile, shape, corner, strict=True)]
                    starts, count = _runs(shape[::-1], corner[::-1], extents[::-1])
                    data = b"".join(source.read(header.offset + start * width, count * width) for start in starts)
                    starts, count = _runs(shape, corner, extents)
                    rows = np.frombuffer(data, f"V{width}").reshape(extents[::-1]).T.reshape(-1, count)
                    for start, row in zip(starts, rows, strict=True):
                        target.seek(start * width)
                        target.write(row.tobytes())
            target.flush()
        yield Reader(file.name, target)


def _leading(shape: Sequence[int], count: int) -> list[int]:
    """The smallest box at the origin that holds about `count` elements, filling the first axes first."""
    extents = []
    for length in shape:
        extents.append(max(1, min(length, count)))
        count //= extents[-1]
    return extents


def _runs(shape: Sequence[int], corner: Sequence[int], extents: Sequence[int]) -> tuple[list[int], int]:
    """Where each contiguous run of a box starts in a row-major array, and the runs' length."""
    axis = max((axis for axis, length in enumerate(shape) if extents[axis] < length), default=0)
    starts = np.array(0)
    for index, length in enumerate(shape):
        starts = starts[..., None] * length + corner[index] + np.arange(extents[index] if index < axis else 1)
    return starts.reshape(-1).tolist(), math.prod(extents[axis:])
