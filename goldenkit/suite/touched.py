"""Watches which files the code of suites touches in this process, so that a slow reference can be keyed on them.

It takes too much rather than too little: one case may read a file that a cache then hands to the next.
"""

import os
import re
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from goldenkit.core.files import cache_directory, depends_on, digest

# File times may lag the clock by a tick.
_STARTED = time.time_ns() - 20_000_000
READING = {"open", "os.listdir", "os.scandir", "sqlite3.connect"}
LEAVING = {"os.fork", "os.posix_spawn", "os.system", "socket.connect", "subprocess.Popen"}
# These open files in native code, where Python's audit hook does not see it.
_NATIVE_READERS = ("cv2", "h5py", "netCDF4", "onnxruntime", "pyarrow", "safetensors", "tensorflow")

_paths: set[str] = set()
_unseen: set[str] = set()  # events that led to another process or machine
_watching = [False]


def reads(event: str, arguments: tuple[Any, ...]) -> bool:
    """The tempfile module opens a folder as if it were a file, or for writing. Neither reads its list of names."""
    if event == "open" and (arguments[1] or arguments[2] & os.O_RDWR):
        return not os.path.isdir(arguments[0])  # noqa: PTH112 - it may be a descriptor
    return event in READING


def _on_event(event: str, arguments: tuple[object, ...]) -> None:
    if _watching[-1]:
        if event in LEAVING:
            _unseen.add(event)
        elif reads(event, arguments) and isinstance(path := arguments[0] or ".", str | bytes | os.PathLike):
            _paths.add(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100


@cache
def _install() -> None:
    sys.addaudithook(_on_event)


@contextmanager
def watching(*, on: bool) -> Iterator[None]:
    _install()
    _watching.append(on)
    try:
        yield
    finally:
        _watching.pop()


def in_suite_code() -> bool:
    return _watching[-1]


def stamp(path: str) -> str:
    """Returns a text that changes whenever the file does, or the folder's list of names."""
    # A result that is recalled by its stamps rests on those files, though nothing opens them.
    depends_on([Path(path)], held=True)
    try:
        status = Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            return digest(*sorted(entry.name for entry in Path(path).iterdir() if not entry.name.startswith(".")))
        return f"{status.st_ctime_ns} {status.st_mtime_ns} {status.st_size} {status.st_ino}"
    except (OSError, ValueError):
        return "absent"


def touched(more: Iterable[str]) -> dict[str, str] | None:
    """Stamps all that was read, imported or mapped, and `more`. Returns None if that may not be what the code saw."""
    if _unseen or any(name in sys.modules for name in _NATIVE_READERS):
        return None
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    mapped = re.findall(r" (/.*)", os.fsdecode(Path("/proc/self/maps").read_bytes()))
    ignored = ("/dev/", "/proc/", "/sys/", str(cache_directory("checked").parent))
    paths = {str(path) for path in (*_paths, *modules, *mapped, *more) if path and not str(path).startswith(ignored)}
    stamps = {path: stamp(path) for path in paths}
    saved_since = any(int(text.split()[0]) >= _STARTED for text in stamps.values() if " " in text)
    return None if saved_since else stamps
