"""Naming, hashing and safely writing files, and the cache directory."""

import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import xxhash

from goldenkit.core.dtypes import Array
from goldenkit.core.errors import WriteError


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


def write_atomically(path: Path, data: bytes | Array | Iterator[Array]) -> None:
    """Readers see the old file or the whole new one, never a part."""
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                for piece in data if isinstance(data, Iterator) else [data]:
                    file.write(piece if isinstance(piece, bytes) else piece.data)
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


def preferred_cache() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - never raises
    return Path(os.environ.get("GOLDENKIT_CACHE") or Path(home, "goldenkit")).absolute()


@cache
def cache_directory(purpose: str) -> Path:
    """A folder for things that can be made again: compiled kernels, check results, the last failures."""
    chosen = preferred_cache()
    spare = Path(tempfile.gettempdir(), f"goldenkit-{os.getuid()}")
    for root in (chosen, spare):
        with suppress(OSError):
            root.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Cached kernels are executed, so a folder that someone else planted in /tmp will not do.
            if root is spare and root.lstat().st_uid != os.getuid():
                continue
            (root / purpose).mkdir(exist_ok=True)
            if os.access(root / purpose, os.W_OK):
                return root / purpose
    raise WriteError(f"cannot write the cache {chosen}. Set GOLDENKIT_CACHE to a writable folder.")


def shown(path: Path | str) -> str:
    """A path as short as it can be written from the working directory without going up."""
    # On strings, because pathlib takes a hundred times as long and this names every file that is read.
    absolute, here = os.path.abspath(path), os.path.abspath(".")  # noqa: PTH100
    return "." if absolute == here else absolute.removeprefix(here.rstrip("/") + "/")
