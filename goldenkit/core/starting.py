"""What a process needs at its very start, and what shortens that and its end."""

import gc
import os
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


def python_environment() -> dict[str, str]:
    """Returns the environment for a Python process that imports what this one would, and that keeps its asserts."""
    folders = dict.fromkeys([*filter(None, sys.path), __file__.rsplit("/", 3)[0]])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(folders), "PYTHONOPTIMIZE": ""}
