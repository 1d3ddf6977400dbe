"""Reads the code and the variables of ELF files, which cubins and shared libraries both are."""

from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from goldenkit.compile.symbols import source_name

WRITABLE = SH_FLAGS.SHF_WRITE
_OBJECTS = ("STT_OBJECT", "STT_LOPROC")  # types of symbol: ELF's own, and CUDA's


class DataSymbol(NamedTuple):
    symbol: str
    name: str  # as in the source, without its namespace
    value: int
    size: int
    section_flags: int


def _sections(image: bytes) -> list[Any]:
    return list(ELFFile(BytesIO(image)).iter_sections())


def loaded_sections(image: bytes, ignored_flags: int = 0) -> Iterator[bytes]:
    """Yields what is loaded into memory. A section without content, such as shared memory, yields its size."""
    for section in _sections(image):
        kind, flags = section["sh_type"], section["sh_flags"]
        if kind == "SHT_NOBITS":
            yield b"%d" % section["sh_size"]
        elif flags & SH_FLAGS.SHF_ALLOC and kind != "SHT_NOTE" and not flags & ignored_flags:
            yield section.data()


def host_sections(image: bytes) -> list[bytes]:
    """Returns the code and data of a launcher's library, without the device code that nvcc has put in it."""
    return [section.data() for section in _sections(image) if section.name in (".text", ".rodata", ".data")]


def data_symbols(image: bytes) -> Iterator[DataSymbol]:
    """Yields the variables. Only those at namespace scope, other than templates, have a name."""
    sections = _sections(image)
    for table in (section for section in sections if section["sh_type"] == "SHT_SYMTAB"):
        for symbol in table.iter_symbols():
            # The compiler's own, such as a string's, have a $.
            if symbol["st_info"]["type"] in _OBJECTS and isinstance(symbol["st_shndx"], int) and "$" not in symbol.name:
                place = symbol["st_value"], symbol["st_size"], sections[symbol["st_shndx"]]["sh_flags"]
                yield DataSymbol(symbol.name, source_name(symbol.name), *place)


def section_names(file: Path) -> set[str]:
    """Returns none for a file that is no ELF file."""
    with suppress(OSError, ELFError), file.open("rb") as stream:
        return {section.name for section in ELFFile(stream).iter_sections()}
    return set()
