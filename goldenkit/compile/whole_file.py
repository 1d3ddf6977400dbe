"""Has nvcc compile a file once for all the kernels that are asked of it, and caches the result.

nvcc spends most of its time on the file's headers. So the names asked of a file are remembered, and after an edit they
are all turned into PTX together. Each is then assembled when a case wants it.
"""

import fcntl
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from goldenkit.compile.cubin import SIGNATURE_HEADER, Cubin, common_options, first_headers, signature_line
from goldenkit.compile.nvcc import FilesRead, Nvcc, headers_read
from goldenkit.compile.source import KernelSource
from goldenkit.core.cache import cached, entry_folder, recall, remember
from goldenkit.core.digests import digest
from goldenkit.core.errors import CompileError
from goldenkit.core.files import locked
from goldenkit.core.structs import replace

_MOST_NAMES = 32
_OUR_VARIABLE = re.compile(rb"^.*\bgk_(?P<kind>entry|signature)_(?P<number>\d+)\b.* = (?P<value>.*);$", re.MULTILINE)


class _Translation(Struct, frozen=True):
    """The PTX that nvcc made for some of a file's kernels."""

    names: tuple[str, ...]  # a kernel's place among them numbers its variables in the PTX
    ptx: bytes
    read: FilesRead


def compile_with_nvcc(nvcc: Nvcc, source: KernelSource) -> Cubin:
    with TemporaryDirectory(prefix="goldenkit-") as scratch:
        return _Build(nvcc, source, Path(scratch)).cubin()


class _Build:
    def __init__(self, nvcc: Nvcc, source: KernelSource, scratch: Path) -> None:
        self._nvcc, self._source, self._scratch = nvcc, source, scratch
        self._root = source.build_folder
        # Only the preprocessor knows where a computed #include leads.
        content = source.files_digest if source.includes_known else nvcc.translate(source, "", scratch, "-E")
        self._key = digest(
            nvcc.identity, SIGNATURE_HEADER.read_bytes(), *common_options(source), *first_headers(source), content
        )
        self._asked = ("names asked", repr(replace(source.original or source, name="")))

    def cubin(self) -> Cubin:
        translation = self._translation()

        def assemble() -> Cubin:
            symbol, ptx = _for_one_kernel(translation.ptx, translation.names.index(self._source.name))
            image = b"" if self._source.wants_ptx else self._nvcc.assemble(self._source, ptx, symbol, self._scratch)
            return Cubin(symbol, image, ptx.decode(errors="replace"))

        return cached((self._key, translation.ptx, self._source.name), assemble, self._root)

    def _translation(self) -> _Translation:
        name = self._source.name
        if stored := self._stored(name):
            return stored
        with locked(entry_folder([self._key], self._root), fcntl.LOCK_EX):
            if stored := self._stored(name):
                return stored
            others = [other for other in recall(self._asked, self._root) or () if other != name]
            due = [other for other in others if not self._stored(other)]
            try:
                result = self._translate([name, *due])
            except CompileError:
                if not due:
                    raise
                # The edit may have removed one of the others.
                result = self._translate([name])
                others = [other for other in others if other not in due]
            remember(self._asked, [name, *others][:_MOST_NAMES], self._root)
            return result

    def _translate(self, names: Sequence[str]) -> _Translation:
        entry = "".join(
            f'{signature_line(name, number)}extern "C" {{ __device__ auto gk_entry_{number} = &{name}; }}\n'
            for number, name in enumerate(names)
        )
        self._nvcc.translate(self._source, entry, self._scratch, "-ptx", "-o=all.ptx", "-MD", "-MF=headers")
        read = FilesRead.of(headers_read(self._scratch / "headers"), self._source)
        translation = _Translation(tuple(names), (self._scratch / "all.ptx").read_bytes(), read)
        remember([self._key, "translation", *names], translation, self._root)
        for name in names:
            remember([self._key, "translated with", name], names, self._root)
        return translation

    def _stored(self, name: str) -> _Translation | None:
        names = recall([self._key, "translated with", name], self._root) or ()
        translation: _Translation | None = recall([self._key, "translation", *names], self._root)
        return translation if translation and translation.read.are_unchanged() else None


def _for_one_kernel(ptx: bytes, number: int) -> tuple[str, bytes]:
    """Returns a kernel's symbol, and the PTX without any variable of ours but that kernel's signature."""
    values = {(line["kind"], int(line["number"])): line for line in _OUR_VARIABLE.finditer(ptx)}
    signature = values[b"signature", number][0]
    return values[b"entry", number]["value"].decode(), _OUR_VARIABLE.sub(
        lambda line: signature if line[0] == signature else b"", ptx
    )
