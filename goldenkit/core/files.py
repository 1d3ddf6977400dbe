"""Naming, hashing, locking and safely writing files."""

from __future__ import annotations

import fcntl
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from goldenkit.core.errors import WriteError

if TYPE_CHECKING:
    from goldenkit.core.dtypes import Array

DEPENDS_ON = "goldenkit.depends_on"  # an audit event


def depends_on(paths: Iterable[Path]) -> None:
    """Tells `run --watch` of files that are about to be read or looked for. Without it, `paths` is not iterated."""
    sys.audit(DEPENDS_ON, paths)


def file_version(path: Path | str) -> tuple[int, int, int, int] | None:
    """Returns a value that changes whenever the file does, or None if there is no such file.

    The value starts with the time of the last change, in nanoseconds.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path takes longer to make than the call does
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def file_digest(path: Path) -> str:
    """Returns the digest of a file's content, or "" if there is no such file. It is read again only after a change."""
    depends_on([path])
    return _digest_of_version(path, version) if (version := file_version(path)) else ""


@cache
def _digest_of_version(path: Path, version: object) -> str:
    return digest(path.read_bytes())


def digest(*parts: bytes | str | Array) -> str:
    """xxh3-128 of the parts. For one part it is what `xxh128sum` prints for a file of those bytes."""
    hasher = xxhash.xxh3_128()
    for index, part in enumerate(parts):
        data = os.fsencode(part) if isinstance(part, str) else part if isinstance(part, bytes) else part.data
        if index:
            hasher.update(b"\0%d\0" % len(data))
        hasher.update(data)
    return hasher.hexdigest()


def digest_in_pieces(pieces: Iterable[bytes | memoryview]) -> str:
    """The `digest` of one part that need not fit in memory."""
    hasher = xxhash.xxh3_128()
    for piece in pieces:
        hasher.update(piece)
    return hasher.hexdigest()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write into an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"cannot write {shown(path)}: {error.strerror or error}. "
            "Free some space or make the folder writable, or choose another place."
        ) from None


@contextmanager
def staged(path: Path, *, folder: bool = False) -> Iterator[Path]:
    """Yields an empty file or folder beside `path`, to fill and then rename. What is not renamed is removed."""
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    clear_partials(path.parent)
    try:
        partial.mkdir() if folder else partial.touch()
        with locked(partial, fcntl.LOCK_EX):
            yield partial
    finally:
        _remove(partial)


@cache
def clear_partials(folder: Path) -> None:
    """Removes what killed processes had staged in a folder. A live one holds a lock on its own."""
    for partial in folder.glob(f".{'[0-9a-f]' * 16}.partial"):
        with suppress(OSError), locked(partial, fcntl.LOCK_EX | fcntl.LOCK_NB) as abandoned:
            # An empty one may have been made a moment ago, and not be locked yet.
            filled = any(partial.iterdir()) if partial.is_dir() else partial.stat().st_size
            if abandoned and (filled or time.time() - partial.stat().st_mtime > 60):
                _remove(partial)


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def locked(path: Path, how: int = fcntl.LOCK_SH) -> Iterator[bool]:
    """Locks a file or a folder itself, and yields whether that worked. Some network file systems have no locks."""
    descriptor, held = os.open(path, os.O_RDONLY), False
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, how)
            held = True
        yield held
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes | Array | Iterator[Array]) -> None:
    """Writes a file so that readers see the old one or the whole new one, never a part."""
    with writing(path), staged(path) as partial:
        with partial.open("wb") as file:
            for piece in data if isinstance(data, Iterator) else [data]:
                file.write(piece if isinstance(piece, bytes) else piece.data)
        partial.replace(path)


def write_unless_there(path: Path, data: bytes) -> None:
    with suppress(OSError):
        if path.read_bytes() == data:
            return
    write_atomically(path, data)


def shown(path: Path | str) -> str:
    """A path as short as it can be written from the working directory without going up."""
    # On strings, because pathlib takes a hundred times as long and this names every file that is read.
    absolute, here = os.path.abspath(path), os.path.abspath(".")  # noqa: PTH100
    return "." if absolute == here else absolute.removeprefix(here.rstrip("/") + "/")
