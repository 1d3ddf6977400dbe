"""Work on long arrays, a piece at a time: temporaries stay in the cache, and several cores can share the job."""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from goldenkit.core.dtypes import Array

T = TypeVar("T")

CHUNK = 1 << 18  # elements
_CHUNKS_PER_THREAD = 4  # with fewer, starting the thread costs more than it saves
_MOST_THREADS = min(os.cpu_count() or 1, 8)

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


def spans(size: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, size, CHUNK)]


def in_parallel(work: Callable[[slice], T], pieces: Sequence[slice]) -> list[T]:
    """Results in order. NumPy lets go of the interpreter while it loops, so threads are enough."""
    threads = min(len(pieces) // _CHUNKS_PER_THREAD, _MOST_THREADS)
    if threads < 2:
        return [work(piece) for piece in pieces]
    share = -(-len(pieces) // threads)
    with ThreadPoolExecutor(threads) as pool:
        shares = pool.map(lambda start: [*map(work, pieces[start : start + share])], range(0, len(pieces), share))
        return [result for results in shares for result in results]


def known_identical(left: Array, right: Array) -> bool:
    """True only if all bytes are equal. False says nothing about arrays with gaps or padding."""
    contiguous = left.flags.c_contiguous and right.flags.c_contiguous
    return contiguous and left.nbytes == right.nbytes and not _memcmp(left.ctypes.data, right.ctypes.data, left.nbytes)
