"""Reads little-endian ELF64 files, which cubins and the cpu backend's libraries both are."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

_SYMBOL_TABLE, _NOTE, _NO_BITS = 2, 7, 8  # types of section
WRITABLE, _LOADED = 1, 2  # and their flags
_OBJECTS = (1, 13)  # types of symbol: ELF's own, and CUDA's


class Section(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    link: int


class DataSymbol(NamedTuple):
    symbol: str
    name: str  # as in the source, without its namespace
    value: int
    size: int
    section: Section


def sections(image: bytes) -> list[Section]:
    (table,), (stride, count) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<HH", image, 58)
    return [Section(*struct.unpack_from("<4xIQ8xQQI", image, table + number * stride)) for number in range(count)]


def loaded_sections(image: bytes, ignored_flags: int = 0) -> Iterator[bytes]:
    """Yields what is loaded into memory. A section without content, such as shared memory, yields its size."""
    for kind, flags, offset, size, _ in sections(image):
        if kind == _NO_BITS:
            yield b"%d" % size
        elif flags & _LOADED and kind != _NOTE and not flags & ignored_flags:
            yield image[offset : offset + size]


def host_sections(image: bytes) -> Iterator[bytes]:
    """Yields the code and data of a launcher's library, without the device code that nvcc has put in it."""
    (table,), (stride, _, names) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<HHH", image, 58)
    found = sections(image)
    for number, section in enumerate(found):
        start = found[names].offset + struct.unpack_from("<I", image, table + number * stride)[0]
        if image[start : image.index(0, start)] in (b".text", b".rodata", b".data"):
            yield image[section.offset : section.offset + section.size]


def data_symbols(image: bytes) -> Iterator[DataSymbol]:
    """Yields the variables. Only those at namespace scope, other than templates, have a name."""
    found = sections(image)
    for table in (section for section in found if section.kind == _SYMBOL_TABLE):
        entries = struct.iter_unpack("<IBxHQQ", image[table.offset : table.offset + table.size])
        for name_offset, kind, home, value, size in entries:
            if kind & 15 in _OBJECTS and 0 < home < len(found):
                start = found[table.link].offset + name_offset
                symbol = image[start : image.index(0, start)].decode(errors="replace")
                if "$" not in symbol:  # the compiler's own, such as a string's
                    yield DataSymbol(symbol, source_name(symbol), value, size, found[home])


def source_name(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    name, rest = "", symbol[2:].removeprefix("N")
    while length := re.match(r"L?(\d+)", rest):
        end = length.end() + int(length[1])
        name, rest = rest[length.end() : end], rest[end:]
    return name if rest in ("", "E") else ""


def stable_name(symbol: str) -> str:
    """Returns a symbol without the parts that the compiler makes up, which differ between two builds of one file."""
    if not (made_up := re.search(r"(\d+)(?=_INTERNAL_|_GLOBAL__N_)", symbol)):
        return symbol
    return symbol[: made_up.start()] + stable_name(symbol[made_up.end() + int(made_up[1]) :])
