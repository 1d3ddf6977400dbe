"""Builds and loads the C++ side of the device, and mirrors the structs of device/device.h."""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import POINTER, c_char, c_double, c_int64, c_uint32, c_uint64
from functools import cache
from pathlib import Path

import numpy as np

from goldenkit.compile.host_compiler import find_toolchain
from goldenkit.core.cache import cached_library
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.processes import run_tool, usable_cores
from goldenkit.device.launchers.bridge import Hook

TESTED_VERSIONS = ("2.11", "2.13")
SOURCES = Path(__file__).with_name("device")
MANY_WRITERS = 1


class Block(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("address", "size", "serial", "written_at", "writer")),
        *((name, c_uint32) for name in ("element_size", "poison", "is_pinned", "is_watched")),
    )

    @property
    def bytes(self) -> Array:
        return np.frombuffer((ctypes.c_uint8 * self.size).from_address(self.address), np.uint8)

    def fill_with(self, poison: int) -> None:
        self.poison, self.writer = poison, 0
        self.bytes[0::2], self.bytes[1::2] = poison % 256, poison // 256


class Touch(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("address", "element_size", "writes", "axes")),
        *((name, POINTER(c_int64)) for name in ("sizes", "strides")),
    )

    def within(self, memory: Array, start: int) -> Array:
        """Takes an array with an item for each byte from `start` on, and returns the items of the touched bytes."""
        axes = [(size, stride) for size, stride in zip(self.sizes[: self.axes], self.strides, strict=False) if stride]
        shape = (*(size for size, _ in axes), self.element_size)
        strides = (*(stride * self.element_size for _, stride in axes), 1)
        return np.ndarray(shape, memory.dtype, memory, self.address - start, strides)


class State(ctypes.Structure):
    _fields_ = (
        ("hook", Hook),
        ("refusal", c_char * 512),
        ("seconds_left", c_double),
        *((name, c_uint64) for name in ("most_resident_bytes", "card_bytes", "bytes", "most_bytes", "serial")),
        *((name, c_uint64) for name in ("ticks", "synchronised_at")),
        *((name, c_uint32) for name in ("poison", "watches_streams", "is_capturing", "is_quiet")),
    )


class Device:
    def __init__(self, path: Path) -> None:
        self.path, self.library = path, (library := ctypes.CDLL(str(path)))
        self.state = State.in_dll(library, "gk_state")
        library.gk_block_at.restype = library.gk_block_after.restype = POINTER(Block)
        library.gk_current_stream.restype = library.gk_begin_capture.restype = c_uint64
        for name in ("block_at", "block_after", "claim", "set_stream", "make_default", "replay", "drop_capture"):
            getattr(library, f"gk_{name}").argtypes = (c_uint64,)

    def block_at(self, address: int) -> Block | None:
        """Returns the allocation that holds an address, or ends at it. It is valid until that is freed."""
        found = self.library.gk_block_at(address)
        return found.contents if found else None

    def blocks(self) -> Iterator[Block]:
        address = 0
        while found := self.library.gk_block_after(address):
            address = found.contents.address
            yield found.contents

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Goes around goldenkit's own operators."""
        before, self.state.is_quiet = self.state.is_quiet, True
        try:
            yield
        finally:
            self.state.is_quiet = before


def compiler_flags() -> Sequence[str]:
    torch = sys.modules["torch"]
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    return "-std=c++20", "-fPIC", abi, "-isystem", str(Path(torch.__path__[0], "include"))


@cache
def load_device() -> Device:
    """PyTorch must have been imported."""
    torch, toolchain, sources = sys.modules["torch"], find_toolchain(), sorted(SOURCES.iterdir())
    flags = (*compiler_flags(), "-O1", "-fvisibility=hidden")

    def compiled(*arguments: str | Path) -> None:
        if (result := run_tool(*toolchain.command, *flags, *arguments)).returncode:
            errors = [line for line in result.stderr.splitlines() if "error" in line] or [result.stderr[-500:]]
            raise untested(f"{toolchain.version} cannot build it: {errors[0]}")

    def build(library: Path) -> None:
        objects = {path: library.with_name(f"{path.stem}.o") for path in sources if path.suffix == ".cpp"}
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(lambda path: compiled("-c", path, "-o", objects[path]), objects))
        # PyTorch's libraries are loaded by then, so it need not know where they lie.
        compiled("-shared", *objects.values(), f"-L{torch.__path__[0]}/lib", "-lc10", "-ltorch_cpu", "-o", library)

    version = (torch.__version__, torch.version.git_version, repr(toolchain))
    try:
        return Device(cached_library((*version, *map(Path.read_bytes, sources)), "device.so", build))
    except OSError as error:
        raise untested(str(error)) from None


def untested(cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"goldenkit's cuda device does not work with PyTorch {sys.modules['torch'].__version__}: {cause}. It is "
        f"tested with PyTorch {' and '.join(TESTED_VERSIONS)}, and needs a compiler with C++20, such as g++ 11."
    )
