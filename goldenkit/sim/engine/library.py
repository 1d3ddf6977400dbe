"""Builds and loads the C++ interpreter."""

import ctypes
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from msgspec import Struct

from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.core.cache import Key, cached_library
from goldenkit.core.errors import TooLargeError, UnsupportedError
from goldenkit.core.processes import run_tool, usable_cores
from goldenkit.sim.engine import abi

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
# Reading these once, and not for each file, saves a quarter of the build.
_COMMON = ("algorithm", "array", "cmath", "deque", "map", "memory", "string", "unordered_map", "vector")
PRECOMPILED = "".join(f"#include <{name}>\n" for name in _COMMON)


class Journal:
    """The pages of global memory that one launch wrote, as they were before it."""

    def __init__(self, library: ctypes.CDLL, card: ctypes.c_void_p) -> None:
        self._library, self._handle = library, ctypes.c_void_p(library.gk_take_journal(card))
        weakref.finalize(self, library.gk_delete_journal, self._handle)

    def swap(self) -> None:
        """Takes the launch back. A second call makes it again."""
        self._library.gk_swap_journal(self._handle)


class Result(Struct, frozen=True):
    """What the engine says of one launch."""

    outcome: abi.Outcome
    conflicts: Sequence[abi.Conflict]
    printed: bytes
    journal: Journal


class Engine:
    def __init__(self, path: Path) -> None:
        self.path, self._library = path, (library := ctypes.CDLL(str(path)))
        library.gk_types.restype = library.gk_modifiers.restype = ctypes.c_char_p
        library.gk_launch.restype = library.gk_rehearse.restype = ctypes.c_bool
        library.gk_new_card.restype = library.gk_take_journal.restype = ctypes.c_void_p
        library.gk_handler.restype = ctypes.POINTER(abi.NamedHandler)
        self.types, self.modifiers = (
            {name: number for number, name in enumerate(names.decode().split())}
            for names in (library.gk_types(), library.gk_modifiers())
        )
        self._card = ctypes.c_void_p(library.gk_new_card())

    def handler(self, name: str) -> abi.NamedHandler | None:
        found = self._library.gk_handler(name.encode())
        return found.contents if found else None

    def reset_card(self) -> None:
        """Frees all that kernels have got from malloc()."""
        self._library.gk_delete_card(self._card)
        self._card = ctypes.c_void_p(self._library.gk_new_card())

    def run(self, request: abi.Request, *, rehearsal: bool = False) -> Result:
        launch, outcome = self._library.gk_rehearse if rehearsal else self._library.gk_launch, abi.Outcome()
        if not launch(self._card, ctypes.byref(request), ctypes.byref(outcome)):
            raise TooLargeError("there is no memory for the threads of this launch. Run fewer jobs at once.")
        conflicts = [abi.Conflict.from_buffer_copy(each) for each in outcome.conflicts[: outcome.conflict_count]]
        printed = ctypes.string_at(outcome.printed, outcome.printed_size)
        return Result(outcome, conflicts, printed, Journal(self._library, self._card))


@cache
def load_engine() -> Engine:
    toolchain, sources = find_toolchain(), sorted([*_SOURCES.rglob("*.cpp"), *_SOURCES.rglob("*.h")])
    flags = (*FLAGS, "-fPIC", "-fvisibility=hidden", "-march=native")
    # The macros name each extension that the flag turns on, so a cache that moves to another CPU is not used there.
    processor = sorted(run_tool(*toolchain.command, "-march=native", "-dM", "-E", "-x", "c++", "-").stdout.splitlines())

    def compiled(*arguments: str | Path) -> None:
        if (result := run_tool(*toolchain.command, *flags, f"-I{_SOURCES}", *arguments)).returncode:
            raise UnsupportedError(
                f"{toolchain.version} cannot build the sim backend. Set CXX to a GCC or Clang with C++17.\n"
                + result.stderr[-2000:]
            )

    def build(library: Path) -> None:
        common = library.with_name("common.h")
        common.write_text(PRECOMPILED)
        compiled("-x", "c++-header", common, "-o", f"{common}.gch")
        (mirrored := library.with_name("mirrored.cpp")).write_text(abi.assertions())
        units = [mirrored, *(path for path in sources if path.suffix == ".cpp")]
        objects = {path: library.with_name(f"{number}.o") for number, path in enumerate(units)}
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(lambda path: compiled("-include", common, "-c", path, "-o", objects[path]), objects))
        compiled("-shared", *objects.values(), "-o", library)

    key: Key = (repr(toolchain), *flags, *processor, abi.assertions(), *(path.read_bytes() for path in sources))
    return Engine(cached_library(key, "engine.so", build))
