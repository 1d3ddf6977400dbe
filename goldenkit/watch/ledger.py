"""Keeps each case's result for as long as the files that it rests on stay as they were."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct, field

from goldenkit.core.results import CaseResult
from goldenkit.cudasrc.source import HEADER_SUFFIXES, SOURCE_SUFFIXES
from goldenkit.suite.journal import Entry, Use, changed_paths, stamp_of
from goldenkit.suite.module import SUITE_FILE

_KERNEL_SUFFIXES = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES)
_PROSE_SUFFIXES = (".log", ".md", ".rst", ".txt")
# Hidden files, and what editors and Python leave beside a file.
_LITTER = re.compile(r"\..*|#.*#|.*(~|\.(bak|orig|py[co]|sw[a-px]|tmp)|___jb_\w+___)|4913|__pycache__")


class _Grounds(Struct):
    """The files that one result rests on."""

    folder: Path  # of its suite
    stamps: dict[str, str] = field(default_factory=dict)
    held: set[str] = field(default_factory=set)  # those that a process may not read again
    unseen: bool = False  # it started a program, which may have read others


class Changes(Struct, frozen=True):
    paths: tuple[str, ...]
    outdates_processes: bool  # the command's own or a worker may hold the old content
    ignored: tuple[str, ...]  # files that the run itself seems to write


class Ledger:
    """It is plain data, since it passes from one session to the next."""

    def __init__(self) -> None:
        self.results: dict[str, CaseResult] = {}
        self._grounds: dict[str, _Grounds] = {}  # by id
        self._listing = _Grounds(Path())  # of the settings, and of the list of cases
        self._root = ""  # the cases folder
        self._tree: dict[str, str] = {}  # the stamps of all files in the cases folder
        self._outputs: set[str] = set()  # the command's own files and folders
        self._written: set[str] = set()  # by the suites, in the last run
        self._restless = False  # the last run was due only to data that changed during the one before it

    def open(self, root: Path, outputs: Iterable[Path]) -> None:
        """Takes the cases folder, before its suites are imported, and the places that the command writes."""
        self._outputs |= {str(path.resolve()) for path in outputs if not root.is_relative_to(path.resolve())}
        if str(root) != self._root:
            self._root = str(root)
            self._tree = self._survey()

    def note_listing(self, entries: Iterable[Entry]) -> None:
        self._listing = self._grounds_of(Path(), entries)

    def note(self, result: CaseResult, folder: Path, entries: Iterable[Entry]) -> None:
        self.results[result.id], self._grounds[result.id] = result, self._grounds_of(folder, entries)

    def keep_only(self, ids: Collection[str]) -> None:
        self.results = {key: result for key, result in self.results.items() if key in ids}
        self._grounds = {key: self._grounds[key] for key in self.results}

    @property
    def folders(self) -> set[Path]:
        """The folders in which a file may matter, each without its subfolders."""
        paths = {*self._tree, *(path for each in (self._listing, *self._grounds.values()) for path in each.stamps)}
        paths |= {self._root, *(folder for folder, _ in self._walk(self._root, set()))}
        # A link's target is saved in another folder. A missing folder first shows in the nearest one above it.
        places = (place for path in map(Path, paths) for place in (path, Path(os.path.realpath(path))))
        return {next(filter(os.path.isdir, (place, *place.parents))) for place in places}

    def settle(self, *, after_run: bool) -> Changes:
        """Drops the results that rest on a file which has changed, and says which files did."""
        now, tree = cache(stamp_of), self._survey()
        saved = {path for path in tree.keys() | self._tree.keys() if tree.get(path) != self._tree.get(path)}
        self._tree = tree
        of_listing = self._advance(self._listing, now)
        outdated = {key: self._advance(grounds, now) for key, grounds in self._grounds.items()}
        known = {path for grounds in (self._listing, *self._grounds.values()) for path in grounds.stamps}
        # Native code may have read these, or Python may have asked whether they exist.
        loose = {path for path in saved if not path.endswith((*_KERNEL_SUFFIXES, *_PROSE_SUFFIXES))}
        unknown = loose - known
        settings = {path: False for path, held in of_listing.items() if not held}
        for key, grounds in self._grounds.items():
            own = (path for path in (saved if grounds.unseen else loose) if grounds.folder in Path(path).parents)
            shared = filter(self._is_in_no_suite, saved if grounds.unseen else unknown)
            outdated[key] |= settings | dict.fromkeys((*own, *shared), True)

        general = {*of_listing, *unknown}
        paths = general.union(*outdated.values()) - (self._written if after_run else set())
        held = general.union(path for found in outdated.values() for path in found if found[path])
        # Data that changes during two runs in a row is their product, and would start one run after another.
        data = {path for path in paths & held if not path.endswith((".py", *_KERNEL_SUFFIXES))}
        ignored = data if after_run and self._restless else set()
        paths -= ignored
        self._restless = after_run and bool(paths) and paths <= data
        self.keep_only({key for key, found in outdated.items() if paths.isdisjoint(found)})
        self._written.clear()
        return Changes(tuple(sorted(paths)), not paths.isdisjoint(held), tuple(sorted(ignored)))

    def _grounds_of(self, folder: Path, entries: Iterable[Entry]) -> _Grounds:
        grounds = _Grounds(folder)
        for use, path, stamp in entries:
            grounds.unseen |= use is Use.UNSEEN
            if use is Use.WRITTEN:
                self._written.add(path)
            elif use is Use.READ or (use is Use.HELD and not self._is_output(path)):
                grounds.stamps.setdefault(path, stamp)
                grounds.held |= {path} if use is Use.HELD else set()
        return grounds

    def _advance(self, grounds: _Grounds, now: Callable[[str], str]) -> dict[str, bool]:
        """Renews the stamps. Returns the paths that changed, and for each whether a process may hold it."""
        changed: dict[str, bool] = {}
        for path, old in grounds.stamps.items():
            found = (each for each in changed_paths(path, old, now(path)) if each == path or self._matters(each))
            changed |= dict.fromkeys(found, path in grounds.held)
            grounds.stamps[path] = now(path)
        return changed

    def _is_in_no_suite(self, path: str) -> bool:
        return not any(f"{home}/{SUITE_FILE}" in self._tree for home in Path(path).parents)

    def _is_output(self, path: str) -> bool:
        return not self._outputs.isdisjoint(map(str, (path, *Path(path).parents)))

    def _matters(self, path: str) -> bool:
        return path not in self._outputs and not _LITTER.fullmatch(path.rpartition("/")[2])

    def _survey(self) -> dict[str, str]:
        return {path: stamp_of(path) for _, files in self._walk(self._root, set()) for path in files}

    def _walk(self, folder: str, visited: set[str]) -> Iterator[tuple[str, Iterable[str]]]:
        """Yields each folder that matters with the files in it that do. It follows links, as finding suites does."""
        visited.add(os.path.realpath(folder))
        _, folders, files = next(os.walk(folder), ("", [], []))
        if "pyvenv.cfg" in files and SUITE_FILE not in files:
            return
        yield folder, filter(self._matters, (f"{folder}/{name}" for name in files))
        for path in filter(self._matters, (f"{folder}/{name}" for name in folders)):
            if os.path.realpath(path) not in visited:
                yield from self._walk(path, visited)
