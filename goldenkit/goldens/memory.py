"""Remembers that a slow suite gave a case's stored files, for as long as nothing that it touched has changed."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from goldenkit.core.files import cache_directory, digest, read_cached, write_cached
from goldenkit.core.starting import import_path
from goldenkit.formats.manifest import Manifest
from goldenkit.suite.case import Case
from goldenkit.suite.module import SuiteModule
from goldenkit.suite.touched import stamp, touched

SLOW = 0.5  # seconds
# These differ between shells, workers and tests, and no reference depends on them.
_NOISE = re.compile("_|COLUMNS|CUDA_VISIBLE_DEVICES|LINES|OLDPWD|PWD|PYTEST_.*|PYTHONPATH|SHLVL")
# Taken at the start, since libraries add to it as they load.
_ENVIRONMENT = ascii(sorted(item for item in os.environ.items() if not _NOISE.fullmatch(item[0])))
_KERNEL_FILES = (".cu", ".cuh", ".h", ".hpp")
_in_this_process: dict[tuple[SuiteModule, str], tuple[str, ...]] = {}


def recall(case: Case, manifest: Manifest) -> tuple[str, ...] | None:
    """Returns the notes of an earlier check that still holds, or None if there is none."""
    if (notes := _in_this_process.get((case.module, repr(manifest)))) is not None:
        return notes
    key, stamps, notes = read_cached(_path(case), tuple[str, dict[str, str], tuple[str, ...]]) or ("", {}, ())
    holds = key and key == _key(manifest) and all(stamp(path) == old for path, old in stamps.items())
    return notes if holds else None


def remember(case: Case, manifest: Manifest, notes: Sequence[str], seconds: float) -> None:
    _in_this_process[case.module, repr(manifest)] = tuple(notes)
    if seconds < SLOW:
        return
    # Asking whether a file exists raises no audit event, so the suite's own folder counts whole.
    folder = case.module.directory
    own = (str(path) for path in (folder, *folder.rglob("*")) if path.suffix not in _KERNEL_FILES)
    if stamps := touched([*case.module.files, *own]):
        write_cached(_path(case), [_key(manifest), stamps, notes])


def _path(case: Case) -> Path:
    return cache_directory("checked") / digest(str(case.module.path), case.id)


def _key(manifest: Manifest) -> str:
    return digest(manifest.to_bytes(), _ENVIRONMENT, os.pathsep.join(import_path()), sys.executable, str(Path.cwd()))
