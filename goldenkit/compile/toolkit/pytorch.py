"""What C++ needs of PyTorch: its headers, its libraries, and on sim a stand-in for those of its CUDA build."""

import fcntl
import re
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from goldenkit.compile.source import KernelSource
from goldenkit.compile.toolkit.folder import NATIVE, compile_native, make_archive, toolkit_folder
from goldenkit.compile.turns import compiling
from goldenkit.core.cache import entry_folder
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.files import locked, shown
from goldenkit.core.structs import replace

_INCLUDES = re.compile(r'^\s*#\s*include\s*[<"](?:ATen|c10|torch)/', re.MULTILINE)
_ABSTRACT = re.compile(r"\bvirtual\s+([^;{}]*?(\w+)\s*\((?:[^;{}]|\{[\w, ]*\}(?=\s*[,)]))*?)\s*=\s*0;")


def torch_folder() -> Path | None:
    spec = find_spec("torch")
    return Path(spec.origin).parent if spec and spec.origin else None


def with_pytorch(source: KernelSource, *, on_sim: bool) -> KernelSource:
    """Returns a launcher's source with PyTorch's headers and libraries, if it includes any of those headers."""
    bare = replace(source, options=tuple(each for each in source.options if "/torch/include" not in each))
    if not any(map(_INCLUDES.search, bare.texts.values())):
        return source
    if not (home := torch_folder()):
        raise UnsupportedError(f"{shown(source.path)} includes PyTorch's headers, and PyTorch is not installed.")
    folders = (home / "include", home / "include/torch/csrc/api/include", sysconfig.get_path("include"))
    options = [*(f"-isystem={folder}" for folder in folders), "-DTORCH_EXTENSION_NAME=extension"]
    options += [] if source.options_starting("-std=") else ["-std=c++20"]
    # As in any extension, since PyTorch's own half types could not be told from CUDA's otherwise.
    options += [f"-D__CUDA_NO_{each}__" for each in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS")]
    cuda = [str(cuda_libraries() / "libstand_in.a")] if on_sim else ["-lc10_cuda", "-ltorch_cuda"]
    linked = (*source.linked, f"-L{home / 'lib'}", *cuda, "-ltorch_cpu", "-lc10")
    return replace(source, options=(*bare.options, *options, "-D__CUDA_NO_BFLOAT16_CONVERSIONS__"), linked=linked)


@cache
def cuda_libraries() -> Path:
    """Returns a folder in which a linker finds the stand-in under the names of c10_cuda and torch_cuda."""
    home, source = torch_folder() or Path(), NATIVE / "c10_cuda.cpp"
    folder = entry_folder((str(toolkit_folder()), str(home), (home / "version.py").read_bytes(), source.read_bytes()))
    with locked(folder, fcntl.LOCK_EX):
        if not (folder / "libtorch_cuda.so").exists():
            (folder / "refused.h").write_text(refused_methods(home))
            includes = (f"-isystem{each}" for each in (home / "include", toolkit_folder() / "include", folder))
            with compiling("the stand-in for PyTorch's CUDA libraries"):
                compile_native("-std=c++20", "-O0", *includes, "-c", source, "-o", folder / "stand_in.o")
            make_archive(folder / "libstand_in.a", folder / "stand_in.o", ("libc10_cuda.so", "libtorch_cuda.so"))
    return folder


def refused_methods(home: Path) -> str:
    """Returns a body for each abstract method of PyTorch's caching allocator, whose list changes with each version."""
    methods: dict[str, str] = {}
    for header, kind in (
        ("core/CachingDeviceAllocator.h", "DeviceAllocator"),
        ("cuda/CUDACachingAllocator.h", "CUDAAllocator"),
    ):
        text = re.sub(r"//.*|/\*[\s\S]*?\*/", "", (home / "include/c10" / header).read_text())
        body = re.findall(rf"^(?:struct|class)[\w ]* {kind}\s*:.*?^}};", text, re.MULTILINE | re.DOTALL)[0]
        methods |= {" ".join(declaration.split()): name for declaration, name in _ABSTRACT.findall(body)}
    return "".join(f'{each} override {{ refuse("CUDACachingAllocator::{name}"); }}\n' for each, name in methods.items())
