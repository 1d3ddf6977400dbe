"""Keeps a variation from taking the machine's memory."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_ADDRESSES_PER_THREAD = 128 << 20  # that BLAS and malloc reserve and hardly touch
_ADDRESSES, _DATA = 0, 5  # columns of /proc/self/statm


@contextmanager
def at_most(more: int, *, only_writable: bool) -> Iterator[None]:
    """Makes an allocation past `more` bytes raise MemoryError, before the system has to find the memory.

    With `only_writable`, addresses that are merely reserved do not count, as those of a card or a hollow buffer.
    """
    limit, column = (resource.RLIMIT_DATA, _DATA) if only_writable else (resource.RLIMIT_AS, _ADDRESSES)
    soft, hard = resource.getrlimit(limit)
    used = int(Path("/proc/self/statm").read_text().split()[column]) * resource.getpagesize()
    wanted = used + more + _ADDRESSES_PER_THREAD * len(os.sched_getaffinity(0))
    resource.setrlimit(limit, (wanted if soft == resource.RLIM_INFINITY else min(wanted, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(limit, (soft, hard))


def leave_no_core() -> None:
    """Comes before work that may write to a hollow buffer, which ends the process."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
