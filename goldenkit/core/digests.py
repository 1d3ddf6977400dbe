"""Digests of data and of files, and telling when a file has changed."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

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
