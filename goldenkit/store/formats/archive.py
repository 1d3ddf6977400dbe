"""Reads a zip file in place. Nothing is extracted, so no entry can land anywhere."""

import io
import re
import stat
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TypeAlias

from goldenkit.core.errors import StoreError
from goldenkit.store.formats import limits
from goldenkit.store.formats.damage import ZIP_MAGIC, require_fetched
from goldenkit.store.formats.member import DAMAGE, Member, reading

Parts: TypeAlias = tuple[str, ...]  # a path within a tree

MAGIC = (ZIP_MAGIC, b"PK\x05\x06")
_LISTING_ENTRY = b"PK\x01\x02"
_ENCRYPTED = 0x1


@contextmanager
def open_archive(file: Member) -> Iterator[dict[Parts, Member]]:
    require_fetched(file.name, file.head(64))
    with reading(file.name):
        stream = file.opener()
    with stream:
        try:
            bounded = _Bounded(file.name, stream)
            # macOS and Info-ZIP write UTF-8 and do not say so.
            archive = zipfile.ZipFile(bounded, metadata_encoding="utf-8")
            bounded.listed = True
        except UnicodeDecodeError:
            raise StoreError(f"{file.name} has a name that is not UTF-8. Unpack it, and give the folder.") from None
        except (*DAMAGE, struct.error) as error:
            raise StoreError(
                f"{file.name} ({file.size} bytes) is not a whole zip file: {error}. Download or write it again."
            ) from None
        _require_modest(file, archive.infolist())
        members: dict[Parts, Member] = {}
        for entry in archive.infolist():
            if (parts := _parts(file, entry)) and not entry.filename.endswith(("/", "\\")):
                if parts in members:
                    raise StoreError(f"{file.name} holds {'/'.join(parts)} twice. Write the archive afresh.")
                members[parts] = _member(f"{file.name}/{'/'.join(parts)}", archive, entry)
        yield members


class _Bounded(io.RawIOBase):
    """zipfile reads the table of contents in one call and parses all of it, so it is measured on the way in."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self._name, self._stream = name, stream
        self.listed = False

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def read(self, size: int = -1) -> bytes:
        if self.listed:
            return self._stream.read(size)
        if size > limits.LISTING_BYTES or (data := self._stream.read(size)).count(_LISTING_ENTRY) > limits.ENTRIES:
            raise StoreError(
                f"{self._name} lists more than goldenkit reads: {limits.ENTRIES} entries "
                f"in {limits.LISTING_BYTES} bytes. Split it."
            )
        return data


def _require_modest(file: Member, entries: list[zipfile.ZipInfo]) -> None:
    if sum(entry.compress_size for entry in entries) > file.size:
        raise StoreError(f"{file.name} is damaged: its entries claim more bytes than it has. Download it again.")
    expanded = sum(entry.file_size for entry in entries)
    if expanded > (limit := max(limits.EXPANDED_BYTES, limits.EXPANSION * file.size)):
        raise StoreError(
            f"{file.name} has {file.size} bytes and would expand to {expanded}, past the limit of {limit}. "
            "If you trust it, unpack it first."
        )


def _parts(file: Member, entry: zipfile.ZipInfo) -> Parts:
    name = entry.filename
    parts = tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))
    if ".." in parts or (parts and re.match(r"[/\\]|[A-Za-z]:[/\\]", name)):
        raise StoreError(f"{file.name} has an entry that leads outside it: {name!r}. Zip the folder from within.")
    return parts


def _member(name: str, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Member:
    if stat.S_ISLNK(entry.external_attr >> 16):
        return Member.refused(name, "is a link. Zip the file itself.")
    if entry.flag_bits & _ENCRYPTED:
        return Member.refused(name, "is encrypted. Unpack the archive first.")
    # zipfile expands the other methods without a bound on memory.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return Member.refused(name, "is compressed by another method than deflate. Unpack the archive first.")
    return Member(name, entry.file_size, lambda: archive.open(entry))
