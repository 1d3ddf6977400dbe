"""What a process needs at its very start, and what shortens that and its end."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Spares the collector from searching modules for garbage: while they load, afterwards, and at the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def import_path() -> list[str]:
    """Returns the folders from which a worker imports what this process would, goldenkit itself included."""
    return list(dict.fromkeys([*filter(None, sys.path), __file__.rsplit("/", 3)[0]]))
