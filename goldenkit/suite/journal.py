"""Writes down which files a process reads or looks for, so that `run --watch` knows which saves matter.

Each line is written at once, so the journal outlives a kernel that kills its process.
"""

import json
import os
import sys
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from goldenkit.core.cache import cache_root
from goldenkit.core.digests import DEPENDS_ON
from goldenkit.suite.imports import is_installed

_SYSTEM = ("/dev", "/proc", "/sys", "/lib", "/usr/include", "/usr/lib", "/usr/share")
# The audit events that read a file, each with the place of the path among its arguments.
_READING = {"open": 0, "sqlite3.connect": 0, "ctypes.dlopen": 0, "import": 1, "subprocess.Popen": 0}

_journal: list[int] = []  # its descriptor, once there is one
_noted: set[object] = set()


def keep_journal(path: Path) -> None:
    """Adds to that journal from now on."""
    if _journal:
        os.close(_journal.pop())
    else:
        sys.addaudithook(_on_event)
    _noted.clear()
    _journal.append(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))


def read_journal(path: Path) -> set[Path]:
    """Returns the user's files among those that a journal lists, and removes it."""
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    path.unlink(missing_ok=True)
    files = {_source_of(json.loads(line)) for line in lines if line.endswith(b"\n")}
    ignored = (*_SYSTEM, str(cache_root()))
    return {file for file in files if not (is_installed(file) or any(map(file.is_relative_to, ignored)))}


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == DEPENDS_ON:
        paths = arguments[0]
    elif event in _READING and not (event == "open" and arguments[2] & (os.O_CREAT | os.O_TRUNC)):
        paths = [arguments[_READING[event]]]
    else:
        return
    for path in paths if _journal else ():
        if isinstance(path, str | bytes | os.PathLike) and (name := Path(os.fsdecode(path)).absolute()) not in _noted:
            _noted.add(name)
            os.write(_journal[0], json.dumps(str(name)).encode() + b"\n")


def _source_of(name: str) -> Path:
    """Links are kept, since they may be pointed elsewhere, unless `..` leads out of one."""
    with suppress(ValueError):
        name = source_from_cache(name) if name.endswith(".pyc") else name
    path = Path(name)
    return Path(os.path.realpath(path.parent), path.name) if ".." in path.parts else path
