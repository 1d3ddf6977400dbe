"""Remembers, in the cache, which files goldenkit wrote, where no manifest or record lists their digests."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from goldenkit.core.files import cache_directory, digest, read_cached, write_cached


class WrittenFiles:
    """Other harnesses write outputs of the same names, and a checkout can take a manifest from under its goldens."""

    def __init__(self, directory: Path, kind: Literal["outputs", "goldens"]) -> None:
        self._directory = directory
        self._path = cache_directory(kind) / digest(os.path.realpath(directory))
        self._stamps = read_cached(self._path, dict[str, tuple[int, int]])

    @property
    def known(self) -> bool:
        """Tells whether this cache has seen the directory at all."""
        return self._stamps is not None

    def intact(self) -> set[str]:
        """Returns the names of the files that are still as goldenkit left them."""
        return {name for name, stamp in (self._stamps or {}).items() if self._stamp(name) == stamp}

    def keep(self, names: Iterable[str]) -> None:
        if (stamps := {name: stamp for name in names if (stamp := self._stamp(name))}) != self._stamps:
            write_cached(self._path, stamps)
            self._stamps = stamps

    def _stamp(self, name: str) -> tuple[int, int] | None:
        with suppress(OSError):
            status = (self._directory / name).lstat()
            return status.st_size, status.st_mtime_ns
        return None
