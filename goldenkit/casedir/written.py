"""Remembers, in the cache, which files goldenkit wrote, where no manifest or record lists their digests."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from goldenkit.core.cache import recall, remember
from goldenkit.core.files import file_version


class WrittenFiles:
    """Other harnesses write outputs of the same names, and a checkout can take a manifest from under its goldens."""

    def __init__(self, directory: Path, kind: Literal["outputs", "goldens"]) -> None:
        self._directory = directory
        self._key = (kind, os.path.realpath(directory))
        self._versions: dict[str, object] | None = recall(self._key)

    @property
    def known(self) -> bool:
        """Tells whether this cache has seen the directory at all."""
        return self._versions is not None

    def intact(self) -> set[str]:
        """Returns the names of the files that are still as goldenkit left them."""
        return {name for name, version in (self._versions or {}).items() if self._version(name) == version}

    def keep(self, names: Iterable[str]) -> None:
        versions = {name: version for name in names if (version := self._version(name))}
        if versions != self._versions:
            remember(self._key, versions)
            self._versions = versions

    def _version(self, name: str) -> object:
        """Returns the time and size alone, which stay the same when a tree is restored or its owner changes."""
        version = file_version(self._directory / name)
        return version and version[1:3]
