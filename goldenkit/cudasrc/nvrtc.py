"""Compiles with NVRTC, which needs no GPU.

CuPy's own route would flush float32 subnormals to zero and would not notice an edited header.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from goldenkit.core.errors import CompileError, StoreError, UnsupportedError
from goldenkit.core.files import cache_directory, digest, read_sealed, sealed, shown, write_atomically
from goldenkit.cudasrc.compile_log import ENTRY_FILE, compile_error
from goldenkit.cudasrc.headers import INCLUDE, STANDARD_HEADERS, TEMPLATE_HEADERS, header_folder
from goldenkit.cudasrc.host_code import compile_device_code
from goldenkit.cudasrc.source import KernelSource

_USERS_MACRO = re.compile(
    r"-(?P<action>[DU])(?!NDEBUG\b)(?P<name>[A-Za-z]\w*)(?P<parameters>\([^)]*\))?(?:=(?P<value>.*))?"
)
_INSTALL = "`goldenkit doctor` prints the command that installs what is missing."


@dataclass(frozen=True)
class Cubin:
    symbol: str  # the kernel's mangled name
    image: bytes  # PTX, where the source asks for a compute_ architecture
    notes: tuple[str, ...] = ()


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


def compile_cubin(source: KernelSource, architecture: str) -> Cubin:
    """`architecture` is the device's, such as "90"; the source's own choice wins."""
    cubin, notes = compile_device_code(source, "nvrtc", lambda chosen: _cached_cubin(chosen, architecture))
    return replace(cubin, notes=notes)


def _cached_cubin(source: KernelSource, architecture: str) -> Cubin:
    options = [
        f"--gpu-architecture={source.architecture or f'sm_{architecture}'}",
        *([] if source.options_starting("-std=") else ["-std=c++17"]),
        *("--generate-line-info", "--device-as-default-execution-space"),
        *(option for option in source.options if not _USERS_MACRO.fullmatch(option)),
        *(f"-I{folder}" for folder in include_folders()),
        *(f"--pre-include={header}" for header in (_first_header(source), *source.implied_headers, source.path)),
    ]
    entry = f'extern "C" {{ __device__ gk_signature_of<decltype(&{source.name})> gk_signature{{}}; }}\n'
    key = digest(
        str(find_nvrtc()), entry, (INCLUDE / "goldenkit/signature.h").read_bytes(), *options, source.files_digest
    )
    cached = (source.build_folder or cache_directory("cuda")) / f"{key}.cubin"
    if source.includes_known and (stored := read_sealed(cached)):
        symbol, _, image = stored.partition(b"\n")
        return Cubin(symbol.decode(), image)
    cubin = _compile(source, entry, options)
    if source.includes_known:
        with suppress(StoreError):
            write_atomically(cached, sealed(cubin.symbol.encode() + b"\n" + cubin.image))
    return cubin


def _first_header(source: KernelSource) -> Path:
    """Defines the options' macros only after NVRTC's own header and ours, which -DT=float would break."""
    lines = ["#include <goldenkit/signature.h>"]
    for macro in filter(None, map(_USERS_MACRO.fullmatch, source.options)):
        lines.append(f"#undef {macro['name']}")
        if macro["action"] == "D":
            value = 1 if macro["value"] is None else macro["value"]
            lines.append(f"#define {macro['name']}{macro['parameters'] or ''} {value}")
    return header_folder({"gk_first.h": "\n".join(lines)}) / "gk_first.h"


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
        if (source.architecture or "").startswith("compute_"):
            image = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        else:
            image = _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        if not image.strip(b"\0"):
            raise CompileError(
                f"{shown(source.path)}: its options leave the code to a linker, as -dlto does, and dev.kernel links "
                "nothing. Leave that option out."
            )
        return Cubin(symbol.decode(), image)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: object, measure: Any, copy: Any) -> bytes:
    data = bytearray(measure(program)[1])
    copy(program, data)
    return bytes(data)
