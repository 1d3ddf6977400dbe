"""Has runs of nvcc take turns for the machine's memory, and says which of them take long."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

from goldenkit.core.cache import entry_folder
from goldenkit.core.files import locked
from goldenkit.core.processes import machine_memory

PROGRESS = "GOLDENKIT_PROGRESS"  # a file whose lines `goldenkit exec` shows, since a build tool may hide its own
_BYTES_EACH = 4 << 30  # a file with all of PyTorch's headers takes nearly three GiB
_SECONDS_UNTIL_SAID = 10


@contextmanager
def compiling(what: str) -> Iterator[None]:
    """Waits until fewer compilers are at work than the memory holds, among all processes that share the cache."""
    places = [entry_folder(["compiler's turn", str(number)]) for number in range(machine_memory() // _BYTES_EACH or 1)]
    with saying_if_slow(what):
        for place in cycle(places):
            with locked(place, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_ours:
                if is_ours or not _has_locks(place):
                    yield
                    return
            time.sleep(0.2 if place is places[-1] else 0)


def _has_locks(place: Path) -> bool:
    with locked(place.parent) as held:
        return held


@contextmanager
def saying_if_slow(what: str) -> Iterator[None]:
    def say() -> None:
        with suppress(KeyError, OSError), Path(os.environ[PROGRESS]).open("a", errors="replace") as file:
            file.write(f"compiling {what}\n")

    (timer := threading.Timer(_SECONDS_UNTIL_SAID, say)).start()
    try:
        yield
    finally:
        timer.cancel()
