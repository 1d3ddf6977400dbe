"""Has `torch.utils.cpp_extension` build with the toolkit, and keeps its results apart from those for a card."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

_LONG_AGO = 400_000_000  # seconds, and yet a time that a wheel can hold


def use_the_toolkit() -> None:
    """PyTorch's own compiler imports that module too, so nothing is built until an extension asks for CUDA."""
    from goldenkit.compile.nvcc import REAL_NVCC
    from goldenkit.compile.toolkit.folder import toolkit_environment
    from goldenkit.compile.toolkit.pytorch import cuda_libraries
    from goldenkit.core.errors import UnsupportedError

    module: Any = sys.modules["torch.utils.cpp_extension"]
    if os.environ.get(REAL_NVCC):
        module.CUDA_HOME = os.environ["CUDA_HOME"]

    def join_cuda_home(_: Callable[..., str], *parts: str) -> str:
        if not os.environ.get(REAL_NVCC):
            try:
                os.environ.update(toolkit_environment())
            except UnsupportedError as error:
                raise OSError(f"goldenkit cannot build for sim, since {error}. See `goldenkit doctor`.") from None
        module.CUDA_HOME = os.environ["CUDA_HOME"]
        return str(Path(module.CUDA_HOME, *parts))

    def library_paths(original: Callable[..., list[str]], *args: Any, **kwargs: Any) -> list[str]:
        paths = original(*args, **kwargs)
        return [str(cuda_libraries()), *paths] if "cuda" in (*args, *kwargs.values()) else paths

    def linker_flags(original: Callable[..., list[str]], flags: list[str], with_cuda: bool, *rest: Any) -> list[str]:
        return [*([f"-L{cuda_libraries()}"] if with_cuda else []), *original(flags, with_cuda, *rest)]

    def build_directory(original: Callable[..., str], name: str, verbose: bool) -> str:
        return original(f"{name}-goldenkit", verbose)

    _wrap(module, "_join_cuda_home", join_cuda_home)
    _wrap(module, "library_paths", library_paths)
    _wrap(module, "_prepare_ldflags", linker_flags)
    _wrap(module, "_get_build_directory", build_directory)
    _wrap(module.BuildExtension, "build_extensions", _build_afresh)


def _build_afresh(original: Callable[[Any], None], command: Any) -> None:
    """setuptools keeps a library that is newer than its sources. So ours replaces any, and looks older than all."""
    command.force = True
    original(command)
    for extension in command.extensions:
        if (library := Path(command.get_ext_fullpath(extension.name))).exists():
            os.utime(library, (_LONG_AGO, _LONG_AGO))


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))
