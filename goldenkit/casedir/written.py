"""Remembers, in the cache, which output files goldenkit wrote, since other harnesses write files of the same names."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from goldenkit.core.files import cache_directory, digest, read_cached, write_cached


class WrittenOutputs:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._path = cache_directory("outputs") / digest(os.path.realpath(directory))
        self._stamps = read_cached(self._path, dict[str, tuple[int, int]])

    @property
    def known(self) -> bool:
        """Tells whether this cache has seen the directory at all."""
        return self._stamps is not None

    def intact(self) -> set[str]:
        """Returns the names of the outputs that are still as goldenkit left them."""
        return {name for name, stamp in (self._stamps or {}).items() if self._stamp(name) == stamp}

    def keep(self, names: Iterable[str]) -> None:
        write_cached(self._path, {name: stamp for name in names if (stamp := self._stamp(name))})

    def _stamp(self, name: str) -> tuple[int, int] | None:
        with suppress(OSError):
            status = (self._directory / name).lstat()
            return status.st_size, status.st_mtime_ns
        return None
