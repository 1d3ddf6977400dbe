"""Loads CuPy for the cases that use its arrays. Importing it takes as long as a dozen small cases."""

import sys
from functools import cache
from typing import Any

from goldenkit.core.errors import UnsupportedError


@cache
def load_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise UnsupportedError(f"CuPy cannot be loaded: {error}. Reinstall it, or use --backend cpu.") from None
    return cupy


def is_cupy_array(value: object) -> bool:
    return "cupy" in sys.modules and isinstance(value, load_cupy().ndarray)


def current_stream() -> int:
    """Returns the stream that the case has chosen through CuPy, or else the default one."""
    return int(load_cupy().cuda.get_current_stream().ptr) if "cupy" in sys.modules else 0
