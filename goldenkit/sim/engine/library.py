"""Builds and loads the C++ interpreter."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.core.cache import Key, cached_library
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.processes import run_tool, usable_cores
from goldenkit.sim.engine.abi import Request

_SOURCES = Path(__file__).parent
FLAGS = (
    "-std=c++17",
    "-O2",
    "-ftree-vectorize",
    "-funroll-loops",
    "-fopenmp-simd",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
)
_EXTENSIONS = ("avx2", "fma", "bmi2", "popcnt", "avx512f", "avx512vl", "avx512bw", "avx512dq")
# Reading these once, and not for each file, saves a quarter of the build.
_COMMON = ("algorithm", "array", "cmath", "deque", "map", "memory", "string", "unordered_map", "vector")
PRECOMPILED = "".join(f"#include <{name}>\n" for name in _COMMON)


class Engine:
    def __init__(self, path: Path) -> None:
        self._library = library = ctypes.CDLL(str(path))
        library.gk_types.restype = library.gk_modifiers.restype = ctypes.c_char_p
        library.gk_launch.restype = library.gk_rehearse.restype = ctypes.c_bool
        library.gk_handler.restype = ctypes.c_void_p
        self.types, self.modifiers = (
            {name: number for number, name in enumerate(names.decode().split())}
            for names in (library.gk_types(), library.gk_modifiers())
        )

    def handler(self, name: str, *, with_number: bool = False) -> int | None:
        """A few handlers have a quicker twin, for a second source that is the same in all lanes."""
        address: int | None = self._library.gk_handler(name.encode(), with_number)
        return address

    def run(self, launch: Request, *, rehearsal: bool = False) -> None:
        if not (self._library.gk_rehearse if rehearsal else self._library.gk_launch)(ctypes.byref(launch)):
            raise UnsupportedError("there is no memory for the threads of this launch. Run fewer jobs at once.")


@cache
def load_engine() -> Engine:
    toolchain, sources = find_toolchain(), sorted(path for path in _SOURCES.iterdir() if path.suffix in (".cpp", ".h"))
    supported = re.findall(r"\w+", Path("/proc/cpuinfo").read_text().partition("\n\n")[0])
    flags = (*FLAGS, "-fPIC", "-fvisibility=hidden", *(f"-m{name}" for name in _EXTENSIONS if name in supported))
    if "sse4a" in supported:  # AMD's hosts, on which clearing the vectors after each handler only costs time
        flags += ("-mno-vzeroupper",)

    def compiled(*arguments: str | Path) -> None:
        if (result := run_tool(*toolchain.command, *flags, *arguments)).returncode:
            raise UnsupportedError(
                f"{toolchain.version} cannot build the sim backend. Set CXX to a GCC or Clang with C++17.\n"
                + result.stderr[-2000:]
            )

    def build(library: Path) -> None:
        common = library.with_name("common.h")
        common.write_text(PRECOMPILED)
        compiled("-x", "c++-header", common, "-o", f"{common}.gch")
        objects = {path: library.with_name(f"{path.stem}.o") for path in sources if path.suffix == ".cpp"}
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(lambda path: compiled("-include", common, "-c", path, "-o", objects[path]), objects))
        compiled("-shared", *objects.values(), "-o", library)

    key: Key = (repr(toolchain), *flags, *(path.read_bytes() for path in sources))
    return Engine(cached_library(key, "engine.so", build))
