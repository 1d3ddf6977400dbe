"""Keeps each case's result for as long as the files that it rests on stay as they were.

A saved kernel file outdates the cases that compiled it. Any other file of a suite's folder outdates that suite, and any
suite that read it. A file that is in no suite's folder outdates every case, since one import may serve them all.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from goldenkit.compile.source import HEADER_SUFFIXES, SOURCE_SUFFIXES
from goldenkit.core.digests import file_version
from goldenkit.core.results import CaseResult
from goldenkit.suite.module import SUITE_FILE

_KERNEL_SUFFIXES = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES)
_PROSE_SUFFIXES = (".log", ".md", ".rst", ".txt")
# Hidden files, and what editors and Python leave beside a file.
_LITTER = re.compile(r"\..*|#.*#|.*(~|\.(bak|orig|py[co]|sw[a-px]|tmp)|___jb_\w+___)|4913|__pycache__")
_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_TO_SETTLE = 0.05  # a save or a checkout may write several files
_CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time may lag the clock


class _Entry(Struct, frozen=True):
    result: CaseResult
    folder: Path  # of its suite
    read: set[Path]
    goldens: set[Path]


class Ledger:
    """It is plain data, since it passes from each round's process to the next."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._versions: dict[Path, object] = {}  # of every file that matters, when it was last looked at
        self._read: dict[Path | None, set[Path]] = {}  # by the suite's folder; None for what listing the cases read
        self._root, self._outputs, self._started = Path(), set[Path](), 0
        self._changed_in_last_round: set[Path] = set()

    @property
    def results(self) -> dict[str, CaseResult]:
        return {case_id: entry.result for case_id, entry in self._entries.items()}

    def start_round(self, root: Path, outputs: Iterable[Path]) -> None:
        """Takes the cases folder, before its suites are imported, and the places that the command writes."""
        self._root, self._started = root, time.time_ns() - _CLOCK_TICK
        self._outputs = {path.resolve() for path in outputs if not root.is_relative_to(path.resolve())}
        self._versions = {path: file_version(path) for path in self._files_in(root, set())} | self._versions

    def note_read(self, paths: set[Path], folder: Path | None = None) -> None:
        paths = {path for path in paths if not (path.is_dir() or self._is_output(path))}
        self._read.setdefault(folder, set()).update(paths)
        for path in paths - self._versions.keys():
            # One that was saved since the round began may have been read before that.
            version = file_version(path)
            self._versions[path] = "unknown" if version and version[0] >= self._started else version

    def note_goldens(self, paths: Iterable[Path]) -> None:
        """Takes golden files, before their case runs and after. The first version that exists counts."""
        self._versions |= {path: file_version(path) for path in paths if not self._versions.get(path)}

    def note_result(self, result: CaseResult, folder: Path, read: set[Path], goldens: Iterable[Path]) -> None:
        self._entries[result.id] = entry = _Entry(result, folder, read, set(goldens))
        self.note_goldens(entry.goldens)
        self.note_read(read, folder)

    def keep_only(self, ids: Iterable[str]) -> None:
        self._entries = {case_id: self._entries[case_id] for case_id in ids if case_id in self._entries}

    def end_round(self) -> tuple[list[Path], list[Path]]:
        """Returns the files that were saved during the round, and those that seem to be the round's own products.

        Data that changes during two rounds in a row is such a product, and would start one round after another.
        """
        changed = self._changes()
        products = {path for path in changed & self._changed_in_last_round if not _is_code(path)}
        self._changed_in_last_round = changed
        self._drop_results(changed - products)
        return sorted(changed - products), sorted(products)

    def await_save(self) -> list[Path]:
        """Waits until files change, and drops the results that rest on them."""
        self._changed_in_last_round = set()
        while not (changed := self._changes()):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        time.sleep(_SECONDS_TO_SETTLE)
        changed |= self._changes()
        self._drop_results(changed)
        return sorted(changed)

    def _changes(self) -> set[Path]:
        before = self._versions
        self._versions = {path: file_version(path) for path in {*before, *self._files_in(self._root, set())}}
        changed = {path for path, version in self._versions.items() if version != before.get(path)}
        read = set[Path]().union(*self._read.values())
        return {path for path in changed if path in read or path.suffix not in _PROSE_SUFFIXES}

    def _drop_results(self, changed: set[Path]) -> None:
        for path in changed:
            self._entries = {key: entry for key, entry in self._entries.items() if not self._outdates(path, entry)}

    def _outdates(self, path: Path, entry: _Entry) -> bool:
        if self._is_output(path):
            return path in entry.goldens
        was_compiled = any(path in read for folder, read in self._read.items() if folder)
        if path.suffix in _KERNEL_SUFFIXES and was_compiled and path not in self._read.get(None, ()):
            return path in entry.read
        homes = [folder for folder in path.parents if folder / SUITE_FILE in self._versions]
        return not homes or entry.folder in homes or path in self._read[entry.folder]

    def _is_output(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._outputs))

    def _files_in(self, folder: Path, visited: set[Path]) -> Iterator[Path]:
        """Yields the files that may matter. It follows links, as finding suites does."""
        visited.add(folder.resolve())
        _, folders, files = next(os.walk(folder), ("", [], []))
        if "pyvenv.cfg" in files and SUITE_FILE not in files:
            return
        for path in (folder / name for name in (*files, *folders) if not _LITTER.fullmatch(name)):
            if path.name in files and not self._is_output(path):
                yield path
            elif path.resolve() not in visited and not self._is_output(path):
                yield from self._files_in(path, visited)


def _is_code(path: Path) -> bool:
    return path.suffix in (".py", *_KERNEL_SUFFIXES)
