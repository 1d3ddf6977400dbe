"""Writes down which files a result rests on, for `run --watch`.

Each file is stamped before it is read, so a save at any later moment shows. Each entry is written at once, so the
journal outlives a kernel that kills its process. It takes too much rather than too little.
"""

import json
import os
import stat
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from goldenkit.core.files import DEPENDS_ON, cache_directory
from goldenkit.suite.touched import LEAVING, READING, in_suite_code, reads

ABSENT = "absent"
_LISTING = "/"  # starts the stamp of a folder, and parts the names in it
_SYSTEM = ("/dev", "/proc", "/sys", "/lib", "/usr/include", "/usr/lib", "/usr/share", sysconfig.get_path("stdlib"))
_PACKAGES = {"site-packages", "dist-packages"}
# More events that read a file, each with the place of the path among its arguments.
_LOADING = {"ctypes.dlopen": 0, "import": 1, "subprocess.Popen": 0}
_REMOVING = ("os.remove", "os.rmdir")
_EVENTS = {DEPENDS_ON, "os.rename", *_REMOVING, *READING, *LEAVING, *_LOADING}
_GOLDENKIT = Path(__file__).parents[1]
_OUR_TOOLS = (f"{_GOLDENKIT}/cudasrc/", f"{_GOLDENKIT}/core/tools.py")


class Use(StrEnum):
    READ = "read"  # by goldenkit, which reads it afresh for each case
    HELD = "held"  # read by the suite's code, so it may live on in that process
    WRITTEN = "written"  # or removed, by the suite's code
    UNSEEN = "unseen"  # the suite's code started a program, which may read anything


class Entry(NamedTuple):
    use: Use
    path: str
    stamp: str


def stamp_of(path: str) -> str:
    """Returns a text that changes whenever the file does, or the folder's list of names."""
    try:
        status = Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            return _LISTING + _LISTING.join(sorted(entry.name for entry in Path(path).iterdir()))
        return f"{status.st_ctime_ns} {status.st_mtime_ns} {status.st_size} {status.st_ino}"
    except (OSError, ValueError):
        return ABSENT


def changed_paths(path: str, old: str, new: str) -> list[str]:
    """Returns what differs between two stamps of a path: itself, or the files that came and went in it."""
    if old.startswith(_LISTING) and new.startswith(_LISTING):
        return [f"{path}/{name}" for name in {*old.split(_LISTING)} ^ {*new.split(_LISTING)}]
    return [path] * (old != new)


def read_journal(path: Path) -> list[Entry]:
    """Returns its entries, and removes it."""
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    path.unlink(missing_ok=True)
    return [Entry(Use(use), *rest) for use, *rest in (json.loads(line) for line in lines if line.endswith(b"\n"))]


class _Recorder:
    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._noted: set[tuple[Use, str]] = set()
        # By the suite's folder, or None for all suites. A later case may get these from a cache, without a read.
        self._lasting: dict[Path | None, dict[Entry, None]] = {None: {}}
        self._busy = False

    def start(self, journal: Path, folder: Path, root: Path) -> None:
        if self._descriptor is None:
            own = (cache_directory("watch").parent, _GOLDENKIT)
            self._ignored = tuple(f"{place}/" for place in (*_SYSTEM, *own) if not root.is_relative_to(place))
            sys.addaudithook(self._on_event)
        else:
            os.close(self._descriptor)
        self._descriptor = os.open(journal, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._folder, self._root, self._noted = folder, root, set()
        for entry in (*self._lasting[None], *self._lasting.setdefault(folder, {})):
            self._write(entry)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or self._busy:
            return
        if event != DEPENDS_ON and (not in_suite_code() or _is_not_the_suites(event, sys._getframe(1))):
            return
        self._busy = True
        try:
            for use, path in _uses(event, arguments):
                if isinstance(path, str | bytes | os.PathLike):
                    self._note(use, _absolute(_source_of(os.fsdecode(path))))
        finally:
            self._busy = False

    def _note(self, use: Use, path: str) -> None:
        in_package = not _PACKAGES.isdisjoint(path.removeprefix(str(self._root)).split("/"))
        installed = in_package or f"{path}/".startswith(self._ignored)
        if (use, path) in self._noted or (installed and use is not Use.UNSEEN):
            return
        self._write(entry := Entry(use, path, stamp_of(path)))
        if use is not Use.READ:
            # Each suite imports the modules of the cases folder for itself.
            is_own = use is Use.UNSEEN or Path(path).is_relative_to(self._root if path[-3:] == ".py" else self._folder)
            self._lasting[self._folder if is_own else None][entry] = None

    def _write(self, entry: Entry) -> None:
        assert self._descriptor is not None
        self._noted.add((entry.use, entry.path))
        os.write(self._descriptor, json.dumps(entry).encode() + b"\n")


def _is_not_the_suites(event: str, caller: FrameType) -> bool:
    """Tells whether the event comes from goldenkit's compilers and tools, which `launch` may call on."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(caller))
    # The import system lists whole folders, in which most names are no concern of the suite's.
    is_search = event == "os.listdir" and "importlib" in caller.f_code.co_filename
    return is_search or any(file.startswith(_OUR_TOOLS) for file in files)


def _uses(event: str, arguments: tuple[Any, ...]) -> Iterator[tuple[Use, object]]:
    if event == DEPENDS_ON:
        yield from ((Use.HELD if arguments[1] else Use.READ, path) for path in arguments[0])
    elif event == "open" and arguments[2] & (os.O_CREAT | os.O_TRUNC):
        yield Use.WRITTEN, arguments[0]
    elif event == "os.rename":
        yield Use.WRITTEN, arguments[1]
    elif event in _REMOVING:
        # A temporary file that a program wrote for it, as Triton's assembler does, is gone when the run ends.
        path, folder = os.fsdecode(arguments[0]), arguments[1]
        yield Use.WRITTEN, path if folder < 0 else Path(os.path.realpath(f"/proc/self/fd/{folder}"), path)
    elif reads(event, arguments):
        yield Use.HELD, arguments[0] or "."
    elif event in _LOADING:
        yield Use.HELD, arguments[_LOADING[event]]
    if event in LEAVING:
        yield Use.UNSEEN, "/"


def _absolute(name: str) -> str:
    """Keeps links, which may be pointed elsewhere, unless `..` leads out of one."""
    path = Path(name)
    return str(Path(os.path.realpath(path.parent), path.name) if ".." in path.parts else path.absolute())


def _source_of(path: str) -> str:
    with suppress(ValueError):
        return source_from_cache(path) if path.endswith(".pyc") else path
    return path


_recorder = _Recorder()


def keep_journal(journal: Path, folder: Path, root: Path) -> None:
    """Adds to `journal` from now on, for a suite in `folder` of the cases folder `root`."""
    _recorder.start(journal, folder, root)
