"""Chooses the compiler that makes a kernel's cubin: NVRTC, which is quick, or else nvcc, which takes any file."""

from contextlib import suppress
from functools import partial

from goldenkit.compile.cubin import Cubin
from goldenkit.compile.host_code import compile_device_code
from goldenkit.compile.large_files import compile_once
from goldenkit.compile.nvcc import find_nvcc
from goldenkit.compile.nvrtc import compile_with_nvrtc, find_nvrtc, nvrtc_identity
from goldenkit.compile.ptx_file import read_ptx
from goldenkit.compile.source import KernelSource
from goldenkit.compile.whole_file import compile_with_nvcc
from goldenkit.core.cache import recall, remember
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.core.structs import replace

_LINKED_LATER = ("-dlto", "--dlink-time-opt")


def compile_cubin(source: KernelSource, architecture: str) -> Cubin:
    """`architecture` is the device's, such as "90"; the source's own choice wins."""
    if source.is_ptx:
        return read_ptx(source)
    if options := source.options_starting(*_LINKED_LATER):
        raise CompileError(
            f"{shown(source.path)}: {options[0]} leaves the code to a linker, and dev.kernel links nothing. "
            "Leave that option out."
        )
    return compile_once(source.built_for(source.architecture or f"sm_{architecture}"), _compile_anew)


def _compile_anew(source: KernelSource) -> Cubin:
    # Spares later runs the attempt that is known to fail.
    key = ("needs nvcc", nvrtc_identity(), repr(source), source.files_digest)
    if not recall(key, source.build_folder):
        with suppress(CompileError):
            return compile_with_nvrtc(source)
    cubin = _beyond_nvrtc(source)
    remember(key, source.includes_known, source.build_folder)
    return cubin


def _beyond_nvrtc(source: KernelSource) -> Cubin:
    (cuda, _), _ = find_nvrtc()
    try:
        nvcc = find_nvcc(cuda)
        cubin, notes = compile_device_code(source, nvcc.identity, partial(compile_with_nvcc, nvcc), announce=True)
    except UnsupportedError as error:
        return _leniently(source, error.subject or str(error))
    return replace(cubin, notes=notes)


def _leniently(source: KernelSource, obstacle: str) -> Cubin:
    """Is the last resort, for when nvcc is absent or can give no verdict."""
    try:
        cubin, notes = compile_device_code(source, nvrtc_identity(), partial(compile_with_nvrtc, lenient=True))
    except CompileError as error:
        raise CompileError(
            f"{error}\nThat is NVRTC's error. nvcc could not take over: {obstacle}. See `goldenkit doctor`.",
            subject=error.subject,
        ) from None
    note = (
        f"nvcc did not compile {shown(source.path)} ({obstacle}), so NVRTC did, leaving out any host code and taking "
        "unmarked functions for device code. nvcc may refuse what passed here"
    )
    return replace(cubin, notes=(note, *notes))
