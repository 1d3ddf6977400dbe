"""Builds the runtime and kernels as shared libraries, cached by the content of everything that goes into them."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess

from goldenkit.compile.compile_log import ENTRY_FILE, compile_error
from goldenkit.compile.headers import INCLUDE, STANDARD_HEADERS, TEMPLATE_HEADERS, header_folder
from goldenkit.compile.host_code import compile_device_code
from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.compile.source import KernelSource
from goldenkit.core.cache import cached_library
from goldenkit.core.digests import digest
from goldenkit.core.errors import GoldenkitError, UnsupportedError
from goldenkit.core.processes import run_tool
from goldenkit.cpu.clang_ir import check_copies
from goldenkit.cpu.gcc_assembly import SATURATING_FLAGS, saturate_casts
from goldenkit.cpu.options import option_notes
from goldenkit.cpu.rewrite import rewrite

STAND_INS = Path(__file__).parent / "include"
_RUNTIME = Path(__file__).parent / "runtime"

_LANGUAGE = ("-w", "-fPIC", "-fno-exceptions", "-fno-rtti", "-U_FORTIFY_SOURCE", "-O1")
_CODE = (
    # CUDA code puns types freely, and a GPU wraps on signed overflow.
    *("-fno-strict-aliasing", "-fwrapv", "-fno-builtin", "-ffp-contract=off", "-fno-math-errno"),
    # Dropping the file's other kernels leaves only this one's shared arrays.
    *("-fvisibility=hidden", "-ffunction-sections", "-fdata-sections", "-fno-threadsafe-statics"),
    # Each instruction must have a source line.
    *("-gdwarf-4", "-g1", "-fno-plt", "-fno-stack-protector"),
)
# Only the instrumentation is used; the runtime has its own hooks. Sinking would hide a load before its bounds test.
_GCC = ("-fsanitize=thread,alignment,bounds", "-fno-tree-sink", "-fno-gnu-unique")
_CLANG = (
    *("-fsanitize=thread,alignment,array-bounds", "-mllvm", "-tsan-instrument-read-before-write"),
    "-fno-strict-float-cast-overflow",
    # Two checks that share their last instructions have no source line.
    *("-mllvm", "-enable-tail-merge=false"),
)
_WRAPPED = ("memcpy", "memmove", "memset", "malloc", "_Znwm", "_Znam")

_GPU_ONLY = re.compile(
    r"\b(?:cub|thrust|cutlass|cute|cuda|cooperative_groups|nv)/[\w/.]+"
    r"|\b(?:mma|curand\w*|cuda_pipeline\w*|cuda_awbarrier\w*|cuComplex)\.h"
    r"|\b(?:CUtensorMap|cudaTextureObject_t|cudaSurfaceObject_t|nvcuda|__cluster\w+|__isShared|__cvta_\w+)\b"
    r"|\b(?:this_cluster|cluster_group|block_tile_memory|memcpy_async|a thread_block_tile of several warps)\b"
)

_built: dict[str, tuple[Path, tuple[str, ...]]] = {}


@cache
def _headers() -> Path:
    alias = "namespace std {}\nnamespace cuda { namespace std { using namespace ::std; } }"
    names = (*TEMPLATE_HEADERS, *(name for name in STANDARD_HEADERS if not name.endswith(".h")))
    aliases = {f"cuda/std/{name}": f"#include <{name}>\n{alias}" for name in names}
    built_in = ("vector_types.h", "vector_functions.h", "math_functions.h", "device_atomic_functions.h")
    return header_folder({**STANDARD_HEADERS, **aliases, **dict.fromkeys(built_in, "")})


@cache
def _shields(*macros: str) -> Path:
    """Returns a folder that comes before the stand-ins, and includes each with the user's macros hidden."""
    public = [*STAND_INS.glob("*.h"), *STAND_INS.glob("cooperative_groups/*.h")]
    paths = sorted([*public, STAND_INS / "goldenkit/prelude.h", STAND_INS / "goldenkit/call.h"])
    return header_folder({str(path.relative_to(STAND_INS)): _shielded(path, macros) for path in paths})


def _shielded(header: Path, macros: Sequence[str]) -> str:
    """Returns an #include of one of goldenkit's headers that the user's macros, such as N or T, cannot reach."""
    flags = {name: f"GK_HID_{digest(str(header))[:8]}_{name}" for name in macros}
    hide = (f'#ifdef {n}\n#define {flag}\n#pragma push_macro("{n}")\n#undef {n}\n#endif\n' for n, flag in flags.items())
    restore = (f'#ifdef {flag}\n#pragma pop_macro("{name}")\n#endif\n' for name, flag in flags.items())
    return "".join([*hide, f"#include <{header}>\n", *restore])


def gpu_only(feature: str) -> UnsupportedError:
    return UnsupportedError(
        f"the cpu backend cannot run {feature}. "
        'Run this case on a GPU or with --backend sim; requires = "ptx" on its operation skips it here.'
    )


@cache
def build_runtime() -> Path:
    toolchain = find_toolchain()
    sources = sorted([*_RUNTIME.glob("*.cpp"), *_RUNTIME.glob("*.h"), STAND_INS / "goldenkit/runtime.h"])
    name = f"runtime-{digest(repr(toolchain), *(path.read_bytes() for path in sources))}.so"

    def build(library: Path) -> None:
        flags = ("-std=c++17", "-O2", "-fPIC", "-shared", "-fvisibility=hidden", "-U_FORTIFY_SOURCE", "-pipe")
        units = [path for path in sources if path.suffix == ".cpp"]
        result = run_tool(*toolchain.command, *flags, *units, f"-Wl,-soname,{name}", "-o", library)
        if result.returncode:
            raise UnsupportedError(
                f"{toolchain.version} cannot build the cpu backend. Set CXX to a GCC or Clang with C++17.\n"
                + result.stderr[-2000:]
            )

    return cached_library([name], name, build)


def build_kernel(source: KernelSource) -> tuple[Path, tuple[str, ...]]:
    """Returns the library, and notes on what it lacks."""
    # Finding a kernel in the cache takes a run of the preprocessor, which costs more than most small cases do.
    key, ignored = digest(repr(source), source.files_digest), option_notes(source)
    if not (source.includes_known and key in _built and _built[key][0].exists()):
        library, left_out = compile_device_code(source, "host", _build_kernel)
        _built[key] = library, (*ignored, *left_out)
    return _built[key]


def _build_kernel(source: KernelSource) -> Path:
    toolchain, runtime, shields = find_toolchain(), build_runtime(), _shields(*source.macros)
    standard = ["-std=c++17", *source.options_starting("-std=")][-1]
    architecture = int(re.sub(r"\D", "", source.architecture or "90")) * 10
    preprocessed = run_tool(
        *(*toolchain.command, standard, *_LANGUAGE, "-E", "-x", "c++", f"-D__CUDA_ARCH__={architecture}"),
        *source.options_starting("-D", "-U", "-I"),
        *(f"-I{folder}" for folder in (shields, STAND_INS, INCLUDE, _headers())),
        *("-include", shields / "goldenkit/prelude.h"),
        *(word for header in source.implied_headers for word in ("-include", header)),
        *("-include", source.path, "-"),
        feed=f'#line 1 "{ENTRY_FILE}"\n#define GK_KERNEL {source.name}\n#include <goldenkit/entry.h>\n',
        folder=_headers(),  # -include looks in the working directory first
    )
    if preprocessed.returncode:
        raise _failure(source, preprocessed.stderr)
    text = rewrite(preprocessed.stdout)
    flags = (standard, *_LANGUAGE, *_CODE, *(_CLANG if toolchain.is_clang else _GCC), *toolchain.newer_flags)
    flags += SATURATING_FLAGS * toolchain.is_gcc_for_x86

    def build(library: Path) -> None:
        code = library.with_suffix(".o")
        result = _compile(flags, text, code)
        if not result.returncode:
            linker = ",".join(["-Wl", "--gc-sections", "--no-undefined", *(f"--wrap={name}" for name in _WRAPPED)])
            result = run_tool(*toolchain.command, "-shared", linker, code, runtime, "-o", library)
        if result.returncode:
            raise _failure(source, result.stderr)

    return cached_library((runtime.name, *flags, *_WRAPPED, text), "kernel.so", build, source.build_folder)


def _compile(flags: Sequence[str], text: str, code: Path) -> CompletedProcess[str]:
    toolchain, language = find_toolchain(), "c++-cpp-output"
    if toolchain.is_clang:
        unoptimised = ("-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes")
        result = run_tool(*toolchain.command, *flags, *unoptimised, "-x", language, "-", "-o", "-", feed=text)
        if result.returncode:
            return result
        language, text = "ir", check_copies(result.stdout)
    elif toolchain.is_gcc_for_x86:
        result = run_tool(*toolchain.command, *flags, "-S", "-x", language, "-", "-o", "-", feed=text)
        if result.returncode:
            return result
        language, text, flags = "assembler", saturate_casts(result.stdout), ()
    return run_tool(*toolchain.command, *flags, "-pipe", "-x", language, "-c", "-", "-o", code, feed=text)


def _failure(source: KernelSource, log: str) -> GoldenkitError:
    error = compile_error(source, log)
    place, _, cause = (error.subject or str(error)).partition(": ")
    if needed := _GPU_ONLY.search(cause):
        return gpu_only(f"{needed[0]} ({place})")
    return error
