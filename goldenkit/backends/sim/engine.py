"""Builds and loads the C++ interpreter, and mirrors the structs that it shares with Python."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, Structure, c_char, c_int64, c_uint8, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path

from goldenkit.backends.cpu.toolchain import cached_library, find_toolchain
from goldenkit.backends.provider import usable_cores
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.files import cache_directory, digest
from goldenkit.core.tools import run_tool

SHARED_WINDOW, LOCAL_WINDOW = 1 << 60, 2 << 60
WIDE, CONSTANT = 1, 2  # the flags of an operand
_SOURCES = Path(__file__).parent / "interpreter"
FLAGS = ("-std=c++17", "-O2", "-fopenmp-simd", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno")
_EXTENSIONS = ("avx2", "fma", "bmi2", "popcnt")


class Stop(IntEnum):
    NONE, OUT_OF_BOUNDS, MISALIGNED, BARRIER, CRASH, TIMEOUT = range(6)


class Instruction(Structure):
    _fields_ = (
        ("handler", c_void_p),
        ("modifiers", c_uint64 * 2),
        ("offset", c_int64),
        ("operands", c_uint32 * 9),
        *((name, c_uint32) for name in ("second", "guard")),
        *((name, c_uint8) for name in ("type", "source", "count", "steers")),
    )


class Region(Structure):
    _fields_ = (("address", c_uint64), ("size", c_uint64), ("first_write", c_uint32))


class Slot(Structure):
    _fields_ = (("offset", c_uint32), ("size", c_uint32))


class Function(Structure):
    _fields_ = tuple(
        (name, c_uint32) for name in ("entry", "frame_size", "frame", "first_register", "register_bytes", "first_slot")
    )


class Launch(Structure):
    _fields_ = (
        ("code", POINTER(Instruction)),
        ("functions", POINTER(Function)),
        ("slots", POINTER(Slot)),
        ("constants", c_void_p),
        ("regions", POINTER(Region)),
        *((name, c_uint32) for name in ("function_count", "region_count", "register_bytes", "shared_bytes")),
        *((name, c_uint32 * 3) for name in ("grid", "block")),
        *((name, c_uint32) for name in ("poison", "resident_blocks", "cooperative", "order")),
        *((name, c_uint32) for name in ("stop", "action", "instruction", "thread")),
        *((name, c_uint64) for name in ("block_number", "address")),
        ("text", c_char * 512),
    )


class Engine:
    def __init__(self, path: Path) -> None:
        self._library = library = ctypes.CDLL(str(path))
        library.gk_types.restype = library.gk_modifiers.restype = ctypes.c_char_p
        library.gk_handler.restype, library.gk_launch.restype = c_void_p, ctypes.c_bool
        self.types, self.modifiers = (
            {name: number for number, name in enumerate(names.decode().split())}
            for names in (library.gk_types(), library.gk_modifiers())
        )

    def handler(self, name: str) -> int | None:
        address: int | None = self._library.gk_handler(name.encode())
        return address

    def run(self, launch: Launch) -> None:
        if not self._library.gk_launch(ctypes.byref(launch)):
            raise UnsupportedError("there is no memory for the threads of this launch. Run fewer jobs at once.")


@cache
def load_engine() -> Engine:
    toolchain, sources = find_toolchain(), sorted(_SOURCES.iterdir())
    supported = re.findall(r"\w+", Path("/proc/cpuinfo").read_text().partition("\n\n")[0])
    flags = (*FLAGS, "-fPIC", "-fvisibility=hidden", *(f"-m{name}" for name in _EXTENSIONS if name in supported))

    def compiled(*arguments: str | Path) -> None:
        if (result := run_tool(*toolchain.command, *flags, *arguments)).returncode:
            raise UnsupportedError(
                f"{toolchain.version} cannot build the sim backend. Set CXX to a GCC or Clang with C++17.\n"
                + result.stderr[-2000:]
            )

    def build(library: Path) -> None:
        objects = {path: library.with_name(f"{path.stem}.o") for path in sources if path.suffix == ".cpp"}
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(lambda path: compiled("-c", path, "-o", objects[path]), objects))
        compiled("-shared", *objects.values(), "-o", library)

    key = digest(repr(toolchain), *flags, *(path.read_bytes() for path in sources))
    return Engine(cached_library(cache_directory("sim") / f"engine-{key}.so", build))
