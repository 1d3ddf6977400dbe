"""Has nvcc compile a file once for all the kernels that are asked of it, and caches the result.

nvcc spends most of its time on the file's headers. So the names asked of a file are remembered, and after an edit they
are all turned into PTX together. Each is then assembled when a case wants it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from goldenkit.core.errors import CompileError, StoreError
from goldenkit.core.files import cache_directory, digest, one_at_a_time, read_sealed, sealed, write_atomically
from goldenkit.cudasrc.cubin import (
    SIGNATURE_HEADER,
    Cubin,
    common_options,
    first_headers,
    keep_cubin,
    read_cubin,
    signature_line,
)
from goldenkit.cudasrc.nvcc import Nvcc, headers_read, stamp_of
from goldenkit.cudasrc.source import KernelSource

_MOST_NAMES = 32
_OUR_VARIABLE = re.compile(rb"^.*\bgk_(?P<kind>entry|signature)_(?P<number>\d+)\b.* = (?P<value>.*);$", re.MULTILINE)


class _Record(Struct):
    """Where one kernel's PTX is, and what it was made from."""

    ptx: str  # the digest of the PTX, which names its file
    number: int  # of the kernel's variables in it
    headers: list[bytes]  # every file that nvcc read, as a path
    stamp: str  # of those files


def compile_with_nvcc(nvcc: Nvcc, source: KernelSource) -> Cubin:
    with TemporaryDirectory(prefix="goldenkit-") as scratch:
        return _Build(nvcc, source, Path(scratch)).cubin()


class _Build:
    def __init__(self, nvcc: Nvcc, source: KernelSource, scratch: Path) -> None:
        self._nvcc, self._source, self._scratch = nvcc, source, scratch
        self._cache = source.build_folder or cache_directory("cuda")
        # Only the preprocessor knows where a computed #include leads.
        content = source.files_digest if source.includes_known else nvcc.translate(source, "", scratch, "-E")
        self._key = digest(
            nvcc.identity, SIGNATURE_HEADER.read_bytes(), *common_options(source), *first_headers(source), content
        )
        self._asked = self._cache / f"{digest(repr(replace(source.original or source, name='')))}.names"

    def cubin(self) -> Cubin:
        record = self._record(self._source.name)
        if record and (cubin := read_cubin(self._cubin_path(record))):
            return cubin
        record, ptx = self._translation()
        symbol, ptx = _for_one_kernel(ptx, record.number)
        image = b"" if self._source.wants_ptx else self._nvcc.assemble(self._source, ptx, symbol, self._scratch)
        keep_cubin(self._cubin_path(record), cubin := Cubin(symbol, image, ptx.decode(errors="replace")))
        return cubin

    def _translation(self) -> tuple[_Record, bytes]:
        name = self._source.name
        with one_at_a_time(self._cache / self._key):
            if (record := self._record(name)) and (ptx := read_sealed(self._cache / f"{record.ptx}.ptx")):
                return record, ptx
            others = [other for other in (read_sealed(self._asked) or b"").decode().splitlines() if other != name]
            due = [other for other in others if not self._record(other)]
            try:
                result = self._translate([name, *due])
            except CompileError:
                if not due:
                    raise
                # The edit may have removed one of the others.
                result = self._translate([name])
                others = [other for other in others if other not in due]
            self._keep(self._asked, "\n".join([name, *others][:_MOST_NAMES]).encode())
            return result

    def _translate(self, names: Sequence[str]) -> tuple[_Record, bytes]:
        """Compiles for all of `names`, and returns the first one's record with the PTX."""
        entry = "".join(
            f'{signature_line(name, number)}extern "C" {{ __device__ auto gk_entry_{number} = &{name}; }}\n'
            for number, name in enumerate(names)
        )
        self._nvcc.translate(self._source, entry, self._scratch, "-ptx", "-o=all.ptx", "-MD", "-MF=headers")
        ptx = (self._scratch / "all.ptx").read_bytes()
        headers = headers_read(self._scratch / "headers")
        record = _Record(digest(ptx), 0, headers, stamp_of(headers, self._source))
        self._keep(self._cache / f"{record.ptx}.ptx", ptx)
        for number, name in enumerate(names):
            self._keep(self._record_path(name), msgspec.msgpack.encode(replace(record, number=number)))
        return record, ptx

    def _record(self, name: str) -> _Record | None:
        if stored := read_sealed(self._record_path(name)):
            record = msgspec.msgpack.decode(stored, type=_Record)
            return record if record.stamp == stamp_of(record.headers, self._source) else None
        return None

    def _record_path(self, name: str) -> Path:
        return self._cache / f"{digest(self._key, name)}.record"

    def _cubin_path(self, record: _Record) -> Path:
        return self._cache / f"{digest(self._key, record.ptx, str(record.number))}.kernel"

    @staticmethod
    def _keep(path: Path, data: bytes) -> None:
        with suppress(StoreError):
            write_atomically(path, sealed(data))


def _for_one_kernel(ptx: bytes, number: int) -> tuple[str, bytes]:
    """Returns a kernel's symbol, and the PTX without any variable of ours but that kernel's signature."""
    values = {(line["kind"], int(line["number"])): line for line in _OUR_VARIABLE.finditer(ptx)}
    signature = values[b"signature", number][0]
    return values[b"entry", number]["value"].decode(), _OUR_VARIABLE.sub(
        lambda line: signature if line[0] == signature else b"", ptx
    )
