"""A loaded kernel library: its variables and source lines."""

import _ctypes
import ctypes
import linecache
import re
import weakref
from functools import lru_cache, partial
from pathlib import Path

from goldenkit.compile.elf import WRITABLE, data_symbols
from goldenkit.core.errors import StoreError
from goldenkit.core.files import shown
from goldenkit.core.processes import run_tool
from goldenkit.cpu.compiler import STAND_INS
from goldenkit.device.launch import Variable
from goldenkit.device.spans import Span

_SYMBOL = re.compile(
    r"^(?P<name>.+?)\s*\|(?P<value>[0-9a-f]+)\|[^|]*\|\s*(?P<type>TLS|OBJECT)\|(?P<size>[0-9a-f]+)\|", re.M
)


def load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise StoreError(
            f"cannot load {error}. Delete it, or set GOLDENKIT_CACHE to a disk that allows execution."
        ) from None


class KernelLibrary:
    """It is unloaded when nothing refers to it, so the next case finds its __device__ variables fresh."""

    def __init__(self, path: Path) -> None:
        self._path = path
        library = load(path)
        weakref.finalize(self, _ctypes.dlclose, library._handle)
        self.entry = ctypes.cast(library.gk_entry, ctypes.c_void_p)
        addresses = (ctypes.c_uint64 * 3)()
        library.gk_addresses(addresses)
        self.begin, self.end, anchor = addresses
        symbols = _symbols(path)
        anchor_offset = next(int(symbol["value"], 16) for symbol in symbols if symbol["name"] == "gk_shared_anchor")
        # GCC gives an array of structs a flag for whether it has been constructed, which is no part of the kernel.
        flags = [symbol for symbol in symbols if symbol["name"].startswith("guard variable for ")]
        arrays = [symbol for symbol in symbols if symbol not in flags]
        self.shared_arrays = _spans(arrays, "TLS", "shared array ", anchor - anchor_offset)
        self.construction_flags = _spans(flags, "TLS", "", anchor - anchor_offset)
        self.variables = _spans(symbols, "OBJECT", "variable ", self.begin)

    def writable_variables(self, image: bytes) -> list[Variable]:
        def write(address: int, data: bytes) -> None:
            ctypes.memmove(address, data, len(data))

        variables = []
        for found in data_symbols(image):
            if found.section_flags & WRITABLE:
                address = self.begin + found.value
                access = partial(ctypes.string_at, address, found.size), partial(write, address)
                variables.append(Variable(found.name, found.symbol, found.size, *access))
        return variables

    def source_line(self, code_offset: int) -> tuple[str, str] | None:
        """Returns "kernel.cu:12" and that line's text, for a return address."""
        if not code_offset:
            return None
        frames = run_tool("addr2line", "--inlines", "--exe", self._path, hex(code_offset - 1)).stdout
        for file, line in re.findall(r"^(/.*):([1-9]\d*)", frames, re.MULTILINE):
            if not Path(file).is_relative_to(STAND_INS):
                return f"{shown(file)}:{line}", linecache.getline(file, int(line)).strip()
        return None


@lru_cache
def _symbols(path: Path) -> list[re.Match[str]]:
    """A library is named after its content, so these never go stale."""
    return list(_SYMBOL.finditer(run_tool("nm", "--demangle", "--format=sysv", path).stdout))


def _spans(symbols: list[re.Match[str]], kind: str, title: str, base: int) -> list[Span]:
    return [
        Span(title + symbol["name"].rpartition("::")[2], base + int(symbol["value"], 16), int(symbol["size"], 16))
        for symbol in symbols
        if symbol["type"] == kind and symbol["name"] != "gk_shared_anchor"
    ]
