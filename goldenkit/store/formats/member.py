"""A file on disk or in an archive, read a piece at a time."""

import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from msgspec import Struct

from goldenkit.core.digests import digest_in_pieces
from goldenkit.core.errors import StoreError
from goldenkit.core.files import shown

# What zipfile raises on a damaged archive, beside the system's own errors.
DAMAGE = (OSError, EOFError, ValueError, OverflowError, RuntimeError, zipfile.BadZipFile, zlib.error)
_PIECE = 1 << 20


class Member(Struct, frozen=True, dict=True):
    name: str  # for messages
    size: int
    opener: Callable[[], IO[bytes]]

    @classmethod
    def at(cls, path: Path) -> "Member":
        with reading(name := shown(path)):
            status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise StoreError(f"{name} is not a regular file. Name the file that holds the data.")
        return cls(name, status.st_size, lambda: path.open("rb"))

    @classmethod
    def refused(cls, name: str, why: str) -> "Member":
        """Stands in for something that must not be read, and says so only if it is needed."""

        def refuse() -> IO[bytes]:
            raise StoreError(f"{name} {why}")

        return cls(name, 0, refuse)

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @contextmanager
    def reader(self) -> Iterator["Reader"]:
        with reading(self.name):
            stream = self.opener()
        with stream:
            yield Reader(self.name, stream)

    def head(self, most: int) -> bytes:
        with self.reader() as reader:
            return reader.read(0, min(most, self.size))

    def whole(self, limit: int) -> bytes:
        if self.size > limit:
            raise StoreError(f"{self.name} has {self.size} bytes, and goldenkit reads at most {limit} of such a file.")
        return self.head(limit)

    def pieces(self) -> Iterator[bytes]:
        with self.reader() as reader:
            for start in range(0, self.size, _PIECE):
                yield reader.read(start, min(_PIECE, self.size - start))

    @cached_property
    def digest(self) -> str:
        return digest_in_pieces(self.pieces())

    @property
    def digest_if_readable(self) -> str | None:
        with suppress(StoreError):
            return self.digest
        return None


class Reader:
    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self._name, self._stream = name, stream
        # Going back in a compressed stream starts it over, so the latest piece is kept.
        self._start, self._latest = 0, b""

    def read(self, start: int, count: int) -> bytes:
        skipped = start - self._start
        data = self._latest[skipped : skipped + count] if skipped >= 0 else b""
        if len(data) < count:
            with reading(self._name):
                self._go_to(start + len(data))
                data += self._stream.read(count - len(data))
            self._start, self._latest = start, data
        if len(data) < count:
            raise StoreError(
                f"{self._name} ends after {start + len(data)} bytes, before its stated size. Copy it again."
            )
        return data

    def _go_to(self, position: int) -> None:
        # From Python 3.12 on, zipfile skips an entry's checksum once it has sought forward in it.
        if isinstance(self._stream, zipfile.ZipExtFile):
            while (gap := position - self._stream.tell()) > 0 and self._stream.read(min(gap, _PIECE)):
                pass
        self._stream.seek(position)


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise StoreError(f"{name} is missing.") from None
    except DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error) or "it is cut short"
        raise StoreError(f"cannot read {name}: {cause.rstrip('.')}.") from None
