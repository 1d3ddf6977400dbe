"""Lets a worker get ready while the command is still finding cases. It imports little, to begin at once."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import pairwise

_VARIABLE = "GOLDENKIT_FOR_GPU"
FOR_GPU = {_VARIABLE: "1"}  # in the environment of each worker of the cuda backend


def likely_backend(words: Sequence[str]) -> str:
    """Guesses it from a command line. A wrong guess costs only time."""
    parts = (part for word in words for part in word.split("=", 1))
    if named := [name for option, name in pairwise(parts) if option == "--backend" and name not in ("auto", "cuda")]:
        return named[-1]
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        return "cuda"
    return "sim"


@contextmanager
def head_start(backend: str, has_work: Callable[[], bool]) -> Iterator[None]:
    """Goes around a worker's own imports. Any error is left for the backend to meet and report."""
    if os.environ.pop(_VARIABLE, ""):
        # That takes about as long as all the imports, and needs no interpreter.
        threading.Thread(target=_open_context, daemon=True).start()
        backend = "cuda"
    yield
    with suppress(Exception):
        for name in ("goldenkit.run.tasks", "goldenkit.api", "numpy.random", f"goldenkit.backends.{backend}.backend"):
            if backend == "cuda" or not has_work():
                import_module(name)
        if backend == "cuda":
            from goldenkit.cudasrc.nvrtc import find_nvrtc, include_folders

            find_nvrtc()
            include_folders()


def _open_context() -> None:
    """Opens the context that the cuda backend will use."""
    with suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
