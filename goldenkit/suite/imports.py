"""Keeps the modules that one suite imports apart from another's, so that two suites can each have a `kernel`.

A module is a suite's own if it lies in the cases folder, or was found through a folder that the suite put on
sys.path. Suites that reach the very same file outside the cases folder share its module, since some modules cannot be
imported twice.
"""

import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import ClassVar

_PACKAGE = Path(__file__).parents[1]


def is_installed(path: Path) -> bool:
    """Tells whether a file belongs to Python, to an installed package or to goldenkit, and so not to the user."""
    in_package = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_package or path.is_relative_to(sysconfig.get_path("stdlib")) or path.is_relative_to(_PACKAGE)


class OwnImports:
    """One suite's modules and import folders. It is also the finder and loader of those that it shares."""

    _all: ClassVar[list["OwnImports"]] = []

    def __init__(self, suite: ModuleType, directory: Path, root: Path) -> None:
        self.modules = {suite.__name__: suite}
        self._root, self._first, self._last = root, [str(directory), str(root)], list[str]()
        self._all.append(self)

    @contextmanager
    def visible(self) -> Iterator[None]:
        """Goes around the suite's code. Outside it, neither its modules nor its folders can be found."""
        before, search_path = sys.modules.copy(), sys.path[:]
        sys.modules.update(self.modules)
        sys.path[:] = [*self._first, *search_path, *self._last]
        sys.meta_path.insert(0, self)
        newest = len(sys.modules), next(reversed(sys.modules))
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            if newest != (len(sys.modules), next(reversed(sys.modules))):
                self._adopt([name for name in [*sys.modules] if name not in before], search_path)
            for name in self.modules:
                sys.modules.pop(name, None)
            sys.modules.update({name: before[name] for name in self.modules if name in before})
            self._take_folders(search_path)

    def _adopt(self, names: list[str], search_path: list[str]) -> None:
        common = {Path(folder).absolute() for folder in search_path}
        for name in names:
            homes = _homes(sys.modules.get(name.partition(".")[0]))
            if any(self._is_local(home) or not (home.parent in common or is_installed(home)) for home in homes):
                self.modules[name] = sys.modules[name]

    def _take_folders(self, search_path: list[str]) -> None:
        """Takes the folders that the suite added off sys.path. One that an installed package added stays for all."""
        known = {*search_path, *self._first, *self._last}
        added = [folder for folder in sys.path if folder not in known and not is_installed(Path(folder).absolute())]
        for folder in reversed(added):
            is_ahead = sys.path.index(folder) < len(sys.path) - len(added)
            (self._first if is_ahead else self._last).insert(0, folder)
        sys.path[:] = search_path + [each for each in sys.path if each not in known and each not in added]

    def _is_local(self, path: Path) -> bool:
        return path.is_relative_to(self._root) and not is_installed(Path("/", path.relative_to(self._root)))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Offers another suite's module, if this one would import the same file and give it the same imports."""
        for other in self._all:
            if other is not self and path is None and name in other.modules and name in (theirs := other._up_to(name)):
                found = {each: self._homes_of(each) for each in theirs}
                if found[name] and all(found[each] in ([], homes) for each, homes in theirs.items()):
                    return ModuleSpec(name, self, loader_state=other)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to Python to make a placeholder."""

    def exec_module(self, placeholder: ModuleType) -> None:
        assert placeholder.__spec__
        theirs = placeholder.__spec__.loader_state.modules.items()
        sys.modules.update({name: module for name, module in theirs if name.partition(".")[0] == placeholder.__name__})

    def _up_to(self, package: str) -> dict[str, list[Path]]:
        """Returns where a package lies, and each one that it may have imported, leaving out the cases folder's."""
        # A module follows its own imports in sys.modules, and so here.
        tops = [name.partition(".")[0] for name in self.modules]
        earlier = tops[: len(tops) - tops[::-1].index(package)]
        homes = {name: _homes(self.modules.get(name)) for name in earlier}
        return {name: found for name, found in homes.items() if found and not any(map(self._is_local, found))}

    def _homes_of(self, name: str) -> list[Path]:
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if not isinstance(finder, OwnImports))
        spec = next(filter(None, specs), None)
        places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        return [Path(place).absolute() for place in places]


def _homes(module: object) -> list[Path]:
    """Returns the folders of a package, or the file of a plain module."""
    attributes = getattr(module, "__dict__", {})
    places = attributes.get("__path__") or [attributes.get("__file__")]
    return [Path(place).absolute() for place in places if isinstance(place, str)]
