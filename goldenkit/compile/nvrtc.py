"""Compiles with NVRTC, which needs no GPU.

CuPy's own route would flush float32 subnormals to zero and would not notice an edited header.
"""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from goldenkit.compile.compile_log import ENTRY_FILE, compile_error
from goldenkit.compile.cubin import SIGNATURE_HEADER, Cubin, common_options, first_headers, signature_line
from goldenkit.compile.headers import INCLUDE, STANDARD_HEADERS, TEMPLATE_HEADERS, header_folder
from goldenkit.compile.source import KernelSource
from goldenkit.core.cache import Key, cache_root, cached
from goldenkit.core.digests import digest
from goldenkit.core.errors import UnsupportedError

_INSTALL = "`goldenkit doctor` prints the command that installs what is missing."


@cache
def find_nvrtc() -> tuple[tuple[int, int], str]:
    """Returns NVRTC's version and its file."""
    try:
        return nvrtc.nvrtcVersion()[1:], pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
    except RuntimeError as error:
        raise UnsupportedError(f"NVRTC cannot be loaded: {str(error).splitlines()[0]} {_INSTALL}") from None


@cache
def include_folders() -> list[str]:
    alias = "namespace std { using namespace ::cuda::std; }"
    headers = STANDARD_HEADERS | {name: f"#include <cuda/std/{name}>\n{alias}" for name in TEMPLATE_HEADERS}
    # The real cuda.h declares CUtensorMap.
    del headers["cuda.h"]
    found = [pathfinder.find_nvidia_header_directory(part) for part in ("cudart", "cccl", "nvcc")]
    if not found[0]:
        raise UnsupportedError(f"the CUDA headers were not found. {_INSTALL}")
    # The wheels may be a part of the toolkit only.
    found += [
        str(folder)
        for folder in map(Path, ("/usr/local/cuda/include", "/usr/local/cuda/include/cccl"))
        if folder.is_dir()
    ]
    return [str(INCLUDE), str(header_folder(headers)), *dict.fromkeys(filter(None, found))]


@cache
def nvrtc_identity() -> str:
    """Returns all that decides NVRTC's output, other than the files and options that it is given.

    NVRTC does not say which of the toolkit's headers it read, so the name and size of every one counts. Their times
    would differ in each CI job.
    """
    version, library = find_nvrtc()
    folders = [folder for folder in include_folders() if not folder.startswith(str(cache_root()))]
    sizes = [(file.path, file.stat().st_size) for folder in folders for file in _files_in(folder)]
    return digest(repr((version, library, Path(library).stat().st_size, sorted(sizes))))


def _files_in(folder: str) -> Iterator[os.DirEntry[str]]:
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from _files_in(entry.path)
        elif entry.is_file():
            yield entry


def compile_with_nvrtc(source: KernelSource, *, lenient: bool = False) -> Cubin:
    """`lenient` takes a function with no `__device__` for device code, where nvcc would refuse to call it."""
    options = [
        *common_options(source),
        *(["--device-as-default-execution-space"] if lenient else []),
        *(f"-I{folder}" for folder in include_folders()),
        *(f"--pre-include={header}" for header in first_headers(source)),
    ]
    entry = signature_line(source.name)
    key: Key = (nvrtc_identity(), entry, SIGNATURE_HEADER.read_bytes(), *options, source.files_digest)

    def build() -> Cubin:
        cubin = _compile(source, entry, options)
        source.require_unchanged()
        return cubin

    return cached(key, build, source.build_folder) if source.includes_known else build()


def _compile(source: KernelSource, entry: str, options: list[str]) -> Cubin:
    _, program = nvrtc.nvrtcCreateProgram(entry.encode(), ENTRY_FILE.encode(), 0, [], [])
    try:
        nvrtc.nvrtcAddNameExpression(program, source.name.encode())
        encoded = [option.encode(errors="surrogateescape") for option in options]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise compile_error(source, log.rstrip(b"\0").decode(errors="replace") or status.name)
        _, symbol = nvrtc.nvrtcGetLoweredName(program, source.name.encode())
        ptx = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0")
        image = b"" if source.wants_ptx else _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        return Cubin(symbol.decode(), image, ptx.decode(errors="replace"))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: object, measure: Any, copy: Any) -> bytes:
    data = bytearray(measure(program)[1])
    copy(program, data)
    return bytes(data)
