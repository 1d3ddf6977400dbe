"""The one cache, for all that can be made again: compiled kernels, sim's engine, the last failures.

An entry is a folder, named by a digest of its key. A key lists everything that the entry depends on. What is stored
ends with its own digest, so a damaged entry counts as missing. Past the size limit, the least recently used go.
"""

import fcntl
import os
import pickle
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import platformdirs

from goldenkit.core.digests import digest
from goldenkit.core.errors import GoldenkitError, WriteError
from goldenkit.core.files import locked, staged, write_atomically

T = TypeVar("T")
Key: TypeAlias = Sequence[bytes | str]

_DEFAULT_LIMIT_MIB = 4096
_VALUE = "value"
_SEAL_BYTES = 32
# Another process may still be using an entry that it asked for this recently, so such an entry is never evicted.
_IN_USE_SECONDS = 3600
_SECONDS_BETWEEN_TRIMS = 60


def cache_root() -> Path:
    return Path(os.environ.get("GOLDENKIT_CACHE") or platformdirs.user_cache_path("goldenkit")).absolute()


@cache
def entries_folder() -> Path:
    """Returns the folder that holds the entries. Nothing outside it is ever deleted."""
    folder = cache_root() / "entries"
    with suppress(OSError):
        cache_root().mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    raise WriteError(f"cannot write the cache {cache_root()}. Set GOLDENKIT_CACHE to a writable folder.")


def entry_folder(key: Key, root: Path | None = None) -> Path:
    """Returns the folder of an entry, and counts that as a use of it. `root` may stand in for the cache."""
    folder = (root or entries_folder()) / digest(*key)
    try:
        os.utime(folder)
    except FileNotFoundError:
        _trim_if_due()
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder in the cache, where files may execute, as they may not in every /tmp."""
    with staged(entries_folder() / "scratch", folder=True) as folder:
        yield folder


def recall(key: Key, root: Path | None = None) -> Any:
    """Returns what `remember` stored under the key, or None if that is missing or damaged."""
    folder = (root or entries_folder()) / digest(*key)
    with suppress(OSError, TypeError, AttributeError, ImportError):  # the last three: its class has since changed
        if stored := _read_sealed(folder / _VALUE):
            os.utime(folder)
            return pickle.loads(stored)
    return None


def remember(key: Key, value: object, root: Path | None = None) -> None:
    """Stores a value. Where the disk is full it stores nothing, which costs only time."""
    with suppress(OSError, WriteError):
        write_atomically(entry_folder(key, root) / _VALUE, _sealed(pickle.dumps(value)))


def cached(key: Key, build: Callable[[], T], root: Path | None = None, holds: Callable[[T], bool] = bool) -> T:
    """Returns the stored value, after building it if there is none that `holds`. Other processes wait for one build."""
    value: T | None = recall(key, root)
    if value is not None and holds(value):
        return value
    with locked(entry_folder(key, root), fcntl.LOCK_EX):
        if (value := recall(key, root)) is None or not holds(value):
            remember(key, value := build(), root)
        return value


def cached_library(key: Key, name: str, build: Callable[[Path], None], root: Path | None = None) -> Path:
    """Returns the path of a shared library, after having `build` make it if it is missing or damaged."""
    library = entry_folder(key, root) / name
    if not _read_sealed(library):
        with locked(library.parent, fcntl.LOCK_EX):
            if not _read_sealed(library):
                with staged(library, folder=True) as scratch:
                    build(scratch / name)
                    write_atomically(library, _sealed((scratch / name).read_bytes()))
    return library


def _sealed(data: bytes) -> bytes:
    return data + digest(data).encode()


def _read_sealed(path: Path) -> bytes | None:
    with suppress(OSError):
        whole = path.read_bytes()
        data = whole[:-_SEAL_BYTES]
        return data if digest(data).encode() == whole[-_SEAL_BYTES:] else None
    return None


def _trim_if_due() -> None:
    marker = entries_folder() / ".trimmed"
    if not marker.exists() or time.time() - marker.stat().st_mtime > _SECONDS_BETWEEN_TRIMS:
        marker.touch()
        trim()


def trim() -> None:
    """Evicts the least recently used entries until the rest fit the limit."""
    limit = os.environ.get("GOLDENKIT_CACHE_MIB") or str(_DEFAULT_LIMIT_MIB)
    if not limit.isdecimal():
        raise GoldenkitError(f"GOLDENKIT_CACHE_MIB is {limit!r}. Give a whole number of MiB, such as 2048.")
    entries = []
    for folder in entries_folder().glob("[!.]*"):
        with suppress(OSError):  # another process has just evicted it
            size = sum(512 * path.lstat().st_blocks for path in (folder, *folder.rglob("*")))
            entries.append((folder.stat().st_mtime, size, folder))
    excess = sum(size for _, size, _ in entries) - (int(limit) << 20)
    for last_use, size, folder in sorted(entries):
        if excess > 0 and time.time() - last_use > _IN_USE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
            excess -= size
