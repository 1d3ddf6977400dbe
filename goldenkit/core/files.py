"""Naming, hashing, locking and safely writing files."""

from __future__ import annotations

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from goldenkit.core.errors import WriteError

if TYPE_CHECKING:
    from goldenkit.core.dtypes import Array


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
