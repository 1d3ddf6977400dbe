"""A kernel that another compiler, such as Triton, has turned into PTX."""

import os
import re
from functools import cached_property, lru_cache
from pathlib import Path

from goldenkit.compile.source import KernelSource

_INLINE_ASSEMBLY = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_POSITION = re.compile(r"^\s*\.loc\b.*", re.MULTILINE)
_NARROW_ADDRESS = re.compile(r"mov\.b32\s+(%\w+),\s*(\w+_param_\d+);")
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"((?:\\.|[^"\\])*)"', re.MULTILINE)


def files_named_in(ptx: str) -> dict[int, str]:
    """Returns the source files of some PTX, by their numbers. Their names are written as C's strings are."""
    names = {int(number): os.fsencode(name).decode("unicode_escape") for number, name in _FILE.findall(ptx)}
    return {number: os.fsdecode(name.encode("latin-1")) for number, name in names.items()}


class EmittedSource(KernelSource, frozen=True, dict=True):
    ptx: str = ""
    files: tuple[Path, ...] = ()  # the user's, among those that the PTX names
    by_triton: bool = True

    @classmethod
    @lru_cache(maxsize=256)
    def of(cls, name: str, ptx: str, compiler: Path) -> "EmittedSource":
        """Files in the folder `compiler` are its library, and no finding is about their lines."""
        named = (Path(file).resolve() for file in files_named_in(ptx).values())
        files = tuple(path for path in named if path.is_file() and not path.is_relative_to(compiler.resolve()))
        # LLVM counts on through the lines of inline assembly, as if they stood in the user's file.
        ptx = _INLINE_ASSEMBLY.sub(lambda found: _POSITION.sub("", found[0]), ptx)
        # The address of a parameter may pass through 32 bits, which is too few on a host.
        for register, parameter in _NARROW_ADDRESS.findall(ptx):
            ptx = re.sub(rf"cvt\.u64\.u32(\s+%\w+,\s*){register};", rf"mov.b64\g<1>{parameter};", ptx)
        return cls(next(iter(files), Path()), name, (), None, ptx=ptx, files=files)

    @cached_property
    def texts(self) -> dict[Path, str]:
        return {path: path.read_text(errors="replace") for path in self.files}

    @property
    def library_headers(self) -> set[Path]:
        return set()
