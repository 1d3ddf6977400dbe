"""Lets a worker get ready for the GPU while the command is still finding cases. It imports little, to begin at once."""

import ctypes
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import pairwise

_VARIABLE = "GOLDENKIT_FOR_GPU"
FOR_GPU = {_VARIABLE: "1"}  # in the environment of each worker of the cuda backend


def likely_environment(words: Sequence[str]) -> dict[str, str]:
    """Guesses it from a command line. A worker that was started on a wrong guess is replaced."""
    parts = (part for word in words for part in word.split("=", 1))
    if any(option == "--backend" and name not in ("auto", "cuda") for option, name in pairwise(parts)):
        return {}
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        return FOR_GPU
    return {}


@contextmanager
def head_start() -> Iterator[None]:
    """Goes around a worker's own imports. Any error is left for the backend to meet and report."""
    if is_for_gpu := os.environ.pop(_VARIABLE, ""):
        # That takes about as long as all the imports, and needs no interpreter.
        threading.Thread(target=_open_context, daemon=True).start()
    yield
    if is_for_gpu:
        with suppress(Exception):
            for name in ("backends.cuda.backend", "run.tasks", "api"):
                import_module(f"goldenkit.{name}")
            from goldenkit.cudasrc.nvrtc import find_nvrtc, include_folders

            find_nvrtc()
            include_folders()


def _open_context() -> None:
    """Opens the context that the backend will use."""
    with suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
