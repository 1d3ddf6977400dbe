"""Lays the toolkit out in the cache, as a CUDA_HOME: links to the real tools and headers, and our own runtime."""

import fcntl
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from goldenkit.compile.headers import header_folder
from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.compile.nvcc import REAL_NVCC, Nvcc, find_nvcc
from goldenkit.compile.source import KernelSource
from goldenkit.compile.toolkit import closed, fatbinary
from goldenkit.core.cache import cached_library, entry_folder
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.files import locked
from goldenkit.core.processes import run_tool

RUNTIME = "GOLDENKIT_RUNTIME"  # names the library that a binary of this toolkit passes its calls to
NATIVE = Path(__file__).with_name("native")
PROPERTIES = Path(__file__).parents[1] / "bridge/properties.cpp"
ANSWERED_IN_PLACE = ("cudaGetDeviceProperties", "cudaDeviceGetAttribute", "cudaCreateChannelDesc")

_LIBRARIES = "cudart cudadevrt cuda culibos cublas cublasLt cusparse cusolver cufft curand cudnn nccl nvToolsExt"
_DECLARING = re.compile(r"(cuda|cuda_runtime_api|cuda_profiler_api|curand|nvrtc|(cublas|cu[sfd][pofn]|nccl)\w*)\.h")
_CALLS = re.compile(r"\b((?:__cuda|cuda|cu|cublas|cusparse|cusolver|cufft|curand|cudnn|nccl|nvrtc)[A-Z]\w*)\s*[()\n]")
_PER_THREAD = re.compile(r"_API_(PTSZ|PTDS)\((\w+)\)")
_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""


def real_nvcc() -> Nvcc:
    from goldenkit.compile.nvrtc import find_nvrtc  # the command must load without NVIDIA's packages

    return find_nvcc(find_nvrtc()[0][0])


def real_home() -> Path:
    return real_nvcc().path.resolve().parents[1]


@cache
def toolkit_folder() -> Path:
    """Its path stays the same while its parts do, since a build folder remembers it."""
    ours = (Path(__file__), Path(closed.__file__), Path(fatbinary.__file__), NATIVE / "cudart.cpp", PROPERTIES)
    headers = sorted(path.name for path in (real_home() / "include").iterdir())
    key = (repr(real_nvcc()), repr(find_toolchain()), sys.executable, __file__, *headers, *map(Path.read_text, ours))
    home = entry_folder(key) / "cuda"
    with locked(home.parent, fcntl.LOCK_EX):
        if not (home / "complete").exists():
            shutil.rmtree(home, ignore_errors=True)
            _lay_out(home)
            (home / "complete").touch()
    return home


def toolkit_nvcc() -> Nvcc:
    """Returns the real compiler under the name by which it takes this toolkit for its own."""
    return Nvcc(toolkit_folder() / "bin/real-nvcc", real_nvcc().version)


def closed_headers(sources: Sequence[KernelSource]) -> list[str]:
    """Returns the option that puts first the stand-ins which declare what these files use, if they use any."""
    texts = [text for source in sources for text in source.texts.values()]
    used = [text for text in texts if re.search("|".join(closed.HEADERS), text, re.IGNORECASE)]
    headers = closed.stand_ins(real_home() / "include", used) if used else {}
    return [f"-I{header_folder(headers)}"] if headers else []


def toolkit_environment() -> dict[str, str]:
    """Returns the variables that lead a build to the toolkit, and keep its results apart from those for a card."""
    home, nvcc = toolkit_folder(), str(toolkit_folder() / "bin/nvcc")
    # These serve a build that gives the host's compiler a /usr/local/cuda which is not there.
    searched = {"C_INCLUDE_PATH": "include", "CPLUS_INCLUDE_PATH": "include", "LIBRARY_PATH": "lib64"}
    return {
        **{
            name: os.pathsep.join(filter(None, (os.environ.get(name), str(home / last))))
            for name, last in searched.items()
        },
        **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), str(home)),
        **dict.fromkeys(("CUDACXX", "PYTORCH_NVCC"), nvcc),
        **dict.fromkeys(("PIP_NO_CACHE_DIR", "UV_NO_CACHE"), "1"),
        "PATH": f"{home / 'commands'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        REAL_NVCC: str(real_nvcc().path),
        RUNTIME: str(native_library("client")),
    }


def native_library(name: str) -> Path:
    """Returns the shared library that one of the files in native/ makes."""
    source = NATIVE / f"{name}.cpp"

    def build(library: Path) -> None:
        compile_native("-shared", "-pthread", source, "-o", library, "-Wl,--as-needed", "-ldl")

    return cached_library((repr(find_toolchain()), source.read_bytes()), f"libgoldenkit_{name}.so", build)


def compile_native(*arguments: str | Path) -> None:
    toolchain = find_toolchain()
    if (result := run_tool(*toolchain.command, "-std=c++17", "-O1", "-fPIC", *arguments)).returncode:
        raise UnsupportedError(f"{toolchain.version} cannot build goldenkit's toolkit: {result.stderr[:1500]}")


def make_archive(archive: Path, member: Path, aliases: Iterable[str]) -> None:
    """Makes a static library, and beside it linker scripts of other names that stand for it."""
    if (result := run_tool("ar", "rcs", archive, member)).returncode:
        raise UnsupportedError(f"ar cannot build goldenkit's toolkit: {result.stderr}")
    for name in aliases:
        archive.with_name(name).write_text(f'INPUT("{archive}")\n')


def _lay_out(home: Path) -> None:
    from goldenkit.compile.nvrtc import find_nvrtc

    real = real_home()
    for folder in ("bin", "commands", "include", "lib64"):
        (home / folder).mkdir(parents=True)
    links: dict[str, str | Path] = {
        "bin/real-nvcc": real / "bin/nvcc",
        "nvvm": real / "nvvm",
        "lib": "lib64",
        "lib64/stubs": ".",
    }
    links |= {f"bin/{name}": real / "bin" / name for name in ("cudafe++", "ptxas", "nvlink", "bin2c", "crt")}
    links |= {f"include/{path.name}": path for path in (real / "include").iterdir()}
    # NVRTC needs no GPU, and goldenkit itself may have to find it through CUDA_HOME.
    links["lib64/libnvrtc.so"] = find_nvrtc()[1]
    for name, target in links.items():
        (home / name).symlink_to(target)
    for name, text in closed.stand_ins(real / "include").items():
        if not (home / "include" / name).exists():
            (home / "include" / name).write_text(text)
    # PyTorch's build for the CPU lacks this one.
    (home / "include/c10/cuda/impl").mkdir(parents=True)
    (home / "include/c10/cuda/impl/cuda_cmake_macros.h").touch()
    (home / "bin/nvcc.profile").write_text(_PROFILE)
    wrapper = f"import sys; sys.path.append({str(Path(__file__).parents[3])!r}); import {__package__}.wrapper as w"
    _script(home / "bin/nvcc", sys.executable, "-P", "-c", f"{wrapper}; w.main()", home)
    _script(home / "bin/fatbinary", sys.executable, "-IS", fatbinary.__file__, real / "bin/fatbinary")
    (home / "commands/nvcc").symlink_to("../bin/nvcc")
    _build_runtime(home)


def _script(path: Path, *command: str | Path) -> None:
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n', errors="surrogateescape")
    path.chmod(0o755)


def _build_runtime(home: Path) -> None:
    """Every function that the headers declare is there, so that only a call of one that sim lacks is refused."""
    headers = [path for path in (home / "include").iterdir() if _DECLARING.fullmatch(path.name) and path.is_symlink()]
    headers += [home / "include/crt" / name for name in ("host_runtime.h", "device_functions.h")]
    text = "".join(path.read_text(errors="replace") for path in headers)
    names = {*_CALLS.findall(text), *(f"{name}_{kind.lower()}" for kind, name in _PER_THREAD.findall(text))}
    names = {name for name in names if not name.startswith(ANSWERED_IN_PLACE)} | {"gk_closed", "gk_unknown_attribute"}
    lines = (f'FORWARD({number}, "{name}")\n' for number, name in enumerate(sorted(names)))
    (libraries := home / "lib64").joinpath("forwarded.h").write_text("".join(lines))
    folders = (f"-I{folder}" for folder in (libraries, home / "include", PROPERTIES.parent))
    compile_native("-c", "-fno-exceptions", *folders, NATIVE / "cudart.cpp", "-o", libraries / "cudart.o")
    aliases = (f"lib{name}{end}" for name in _LIBRARIES.split() for end in (".so", ".a", "_static.a"))
    make_archive(libraries / "libgoldenkit.a", libraries / "cudart.o", aliases)
