"""Has nvcc compile whole files, host code and all, into a library from which some of their functions can be called."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from goldenkit.compile.compile_log import ENTRY_FILE
from goldenkit.compile.cubin import first_headers
from goldenkit.compile.headers import INCLUDE
from goldenkit.compile.nvcc import FilesRead, Nvcc, headers_read
from goldenkit.compile.source import KernelSource
from goldenkit.compile.toolkit.folder import ANSWERED_IN_PLACE, closed_headers, real_nvcc, toolkit_nvcc
from goldenkit.compile.turns import compiling
from goldenkit.core.cache import cached
from goldenkit.core.digests import file_digest
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.core.processes import run_tool
from goldenkit.core.structs import replace

NVIDIAS_LIBRARY = re.compile(r"-l(cu(?:da|dart|dadevrt|blas|blasLt|dnn|fft|rand|solver|sparse)|nccl|nvrtc)(?:_static)?")

_BRIDGE = Path(__file__).with_name("bridge")
_HOST_FLAGS = ("-fPIC", "-ffunction-sections", "-fdata-sections")
_ALWAYS_WRAPPED = ("exit", "__assert_fail")
_ANCHOR = "-Wl,--defsym=gk_needs_the_runtime_of_goldenkit_exec=gk_call_0"  # until the bridge defines it
_MISSING = "missing"  # a file that lists the user's functions which nothing defines
_ARCHIVES = "archives"  # a file that lists the static libraries which the linker found


class Linkage(Struct, frozen=True):
    """How a backend stands between a launcher and the CUDA runtime."""

    linker: tuple[str, ...]
    runtime: tuple[str, ...] = ()  # the files of NVIDIA's libraries. With none, all their calls go to Python
    wrapped: tuple[str, ...] = ()  # the calls that go to Python first even so


class Built(Struct, frozen=True):
    image: bytes  # the library; empty where only the PTX was wanted
    ptx: tuple[str, ...]  # of each .cu file
    read: FilesRead
    missing: tuple[str, ...] = ()


def build_library(source: KernelSource, linkage: Linkage) -> Built:
    def build(nvcc: Nvcc, folder: Path) -> bytes:
        flags = [f"-Xcompiler={flag}" for flag in _HOST_FLAGS]
        objects = _compile(nvcc, source, folder, "-c", "--keep", *flags)
        if linkage.runtime and source.is_relocatable:
            nvcc.compile(source, folder, "-dlink", *flags, *map(str, objects), "-o=linked.o")
            objects.append(folder / "linked.o")
        return _link(nvcc, source, linkage, folder, objects)

    return _cached(source, repr(linkage), build, on_sim=not linkage.runtime)


def device_code(source: KernelSource) -> tuple[str, ...]:
    """Returns the PTX of each .cu file, and builds nothing for the host."""

    def build(nvcc: Nvcc, folder: Path) -> bytes:
        _compile(nvcc, source, folder, "-ptx")
        return b""

    return _cached(source, "", build, on_sim=True).ptx


def _cached(source: KernelSource, purpose: str, build: Callable[[Nvcc, Path], bytes], *, on_sim: bool) -> Built:
    if source.options_starting("-dlto"):
        raise UnsupportedError(f"{shown(source.path)}: device code is not optimised across files. Leave out -dlto.")
    try:
        nvcc = toolkit_nvcc() if on_sim else real_nvcc()
    except UnsupportedError as error:
        raise UnsupportedError(f"dev.function needs nvcc, but {error}. See `goldenkit doctor`.") from None
    ours = (Path(__file__), *(path for folder in (_BRIDGE, INCLUDE / "goldenkit") for path in sorted(folder.iterdir())))
    key = (nvcc.identity, purpose, repr(source), source.files_digest, *map(file_digest, ours))

    def built() -> Built:
        with TemporaryDirectory(prefix="goldenkit-") as name, compiling(source.path.name):
            scratch = Path(name)
            image, folders = build(nvcc, scratch), sorted(scratch.glob("unit*"))
            ptx = tuple(file.read_text(errors="replace") for folder in folders for file in folder.glob("*.ptx"))
            headers = [header for folder in folders for header in headers_read(folder / "headers")]
            archives = [Path(line) for file in scratch.glob(_ARCHIVES) for line in file.read_text().splitlines()]
            missing = tuple(name for file in scratch.glob(_MISSING) for name in file.read_text().split())
            return Built(image, ptx, FilesRead.of([*headers, *archives, *_linked_files(source)], source), missing)

    return cached(key, built, source.build_folder, lambda stored: stored.read.are_unchanged())


def _compile(nvcc: Nvcc, source: KernelSource, scratch: Path, *action: str) -> list[Path]:
    """Compiles each file in a folder of its own, and returns the objects."""
    objects, stand_ins = [], closed_headers([source]) if nvcc != real_nvcc() else []
    for number, path in enumerate((source.path, *source.companions)):
        is_cuda = not number or path.suffix == ".cu"
        if not is_cuda and "-c" not in action:
            continue
        (folder := scratch / f"unit{number:04}").mkdir()
        entry = Path(ENTRY_FILE).with_suffix(".cu" if is_cuda else path.suffix)
        headers = first_headers(replace(source, path=path), for_device=is_cuda)
        lines = [*(f'#include "{header}"\n' for header in headers), *([] if number else _thunks(source.functions))]
        (folder / entry).write_text("".join(lines), "utf-8", "surrogateescape")
        nvcc.compile(source, folder, *action, "-MD", "-MF=headers", entry.name, first=stand_ins)
        objects.append(folder / entry.with_suffix(".o"))
    return objects


def _thunks(names: Sequence[str]) -> list[str]:
    lines = []
    for number, name in enumerate(names):
        overload = re.fullmatch(r"(.+?)\s*(\((?:[^()]|\([^()]*\))*\))", name)
        pointer = f"gk_overload<void{overload[2]}>::of(&{overload[1]})" if overload else f"&{name}"
        lines += [
            f'extern "C" {{ decltype(gk_describe({pointer})) gk_signature_{number}; }}\n',
            f'extern "C" void gk_call_{number}(void** gk_places) {{ gk_invoke({pointer}, gk_places); }}\n',
        ]
    return lines


def _link(nvcc: Nvcc, source: KernelSource, linkage: Linkage, folder: Path, objects: list[Path]) -> bytes:
    library = folder / "launcher.so"
    (folder / "exported").write_text("{ global: gk_*; local: *; };")
    own = [option for option in source.linked if not NVIDIAS_LIBRARY.fullmatch(option)]
    homes = {str(file.parent) for file in (*map(Path, linkage.runtime), *_linked_files(source)) if file.is_file()}
    searched = (word for home in sorted(homes) for word in ("-Xlinker", "-rpath", "-Xlinker", home))
    flags = [
        "-shared",
        "-o",
        str(library),
        "-Wl,--trace,--gc-sections,--version-script=exported,--no-demangle",
        *searched,
    ]

    def link(*more: str | Path) -> str:
        result = run_tool(*linkage.linker, *flags, *objects, *more, *own, *linkage.runtime, "-pthread", folder=folder)
        if result.returncode:
            advice = " A kernel in another file may need -rdc=true." if "hidden symbol" in result.stderr else ""
            raise CompileError(
                f"{shown(source.path)} cannot be linked. Check its options.{advice}\n{result.stderr[-2000:]}"
            )
        (folder / _ARCHIVES).write_text("\n".join(re.findall(r"^\(?(/[^()\n]*\.a)\b", result.stdout, re.MULTILINE)))
        return result.stderr

    # Only what the chosen functions can reach is left by then. A missing function matters only if it is called.
    missing = set(
        re.findall(r"undefined reference to [`'](.+)'", link("-Wl,-z,defs,--warn-unresolved-symbols", _ANCHOR))
    )
    called = set(re.findall(r"JUMP_SL\w+ +\w+ +([^\s@]+)", run_tool("readelf", "-rW", library).stdout))
    forwarded = {name for name in missing if name in called or name.startswith("cu")}
    (folder / _MISSING).write_text(" ".join(sorted(name for name in forwarded if not re.match("_*cu|gk_", name))))
    if described := {name for name in forwarded if name.startswith(ANSWERED_IN_PLACE)}:
        (folder / "properties.cpp").write_bytes((_BRIDGE / "properties.cpp").read_bytes())
        nvcc.compile(replace(source, options=()), folder, "-c", "-Xcompiler=-fPIC", "properties.cpp")
        objects, forwarded = [*objects, folder / "properties.o"], forwarded - described | {"gk_unknown_attribute"}
    wrapped = [name for name in linkage.wrapped if name in called]
    lines = [f'FORWARD({number}, "{name}")\n' for number, name in enumerate(sorted(forwarded))]
    (folder / "forwarded.h").write_text("".join([*lines, *(f"WRAP({name})\n" for name in wrapped)]))
    wrapping = (f"-Wl,--wrap={name}" for name in (*_ALWAYS_WRAPPED, *wrapped))
    link("-std=c++17", "-fPIC", "-I.", _BRIDGE / "bridge.cpp", *wrapping)
    return library.read_bytes()


def _linked_files(source: KernelSource) -> list[Path]:
    """Returns every file that the linker's options may mean."""
    folders = [Path(option[2:]) for option in source.linked if option.startswith("-L")]
    names = [f"lib{option[2:]}{end}" for option in source.linked if option.startswith("-l") for end in (".so", ".a")]
    given = [Path(option) for option in source.linked if not option.startswith("-")]
    return [*given, *(folder / name for folder in folders for name in names)]
