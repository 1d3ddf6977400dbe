"""One imported suite.py, and the care that running its code takes."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType

from goldenkit.core.errors import CompileError, GoldenkitError, SuiteError, UnsupportedError
from goldenkit.core.files import digest, shown
from goldenkit.suite.model import Suite

SUITE_FILE = "suite.py"
_PACKAGE = Path(__file__).parents[1]
_active: list["SuiteModule"] = []


class SuiteModule:
    """Its folder and the cases folder are importable while it is active. What it imports from them stays its own,
    so two suites can each have a helpers.py."""

    def __init__(self, path: Path, root: Path) -> None:
        self.path, self.root = path.absolute(), root.absolute()
        self.directory = self.path.parent
        self.loaded: dict[str, str] = {}  # digests of what gk.load read, by path relative to the suite
        module = ModuleType(f"goldenkit_suite_{digest(str(self.path))[:12]}")
        module.__file__ = str(self.path)
        self._modules = {module.__name__: module}
        with self.active("import"):
            exec(compile(self.path.read_bytes(), self.path, "exec", dont_inherit=True), vars(module))
        self.namespace = vars(module)
        self.loaded_on_import = dict(self.loaded)
        self._imported = [Path(file) for module in self._modules.values() if (file := getattr(module, "__file__", ""))]
        self.suites = list(dict.fromkeys(value for value in vars(module).values() if isinstance(value, Suite)))
        # A suite that is merely imported from another file belongs to that file.
        if isinstance(own := vars(module).get("suite"), Suite):
            elsewhere = [vars(other).get("suite") for other in self._modules.values() if other is not module]
            self.suites = [suite for suite in self.suites if suite is own or suite not in elsewhere]
        if not self.suites:
            raise SuiteError(f"{shown(self.path)} defines no suite. End it with: suite = gk.Suite(name, cases)")

    @contextmanager
    def active(self, step: str) -> Iterator[None]:
        """Around any call into the suite's code. Whatever that raises becomes an error with the user's line."""
        before, search_path, no_bytecode = dict(sys.modules), sys.path[:], sys.dont_write_bytecode
        sys.modules.update(self._modules)
        sys.path[:0] = [str(self.directory), str(self.root)]
        # A .pyc is trusted by size and whole second, so a quick edit could go unseen.
        sys.dont_write_bytecode = True
        _active.append(self)
        try:
            yield
        except GoldenkitError as error:
            # The other two are about a line of the kernel.
            if not isinstance(error, CompileError | UnsupportedError) and (place := self._place(error)):
                error.args = (f"{place}: {error}",)
            raise
        except (Exception, SystemExit) as error:
            place = self._place(error) or shown(self.path)
            cause = error.msg if isinstance(error, SyntaxError) else error
            raise SuiteError(f"{place}: {step} raised {type(error).__name__}: {cause}") from None
        finally:
            _active.pop()
            for name in sys.modules.keys() - before.keys():
                if self._is_local(name, sys.modules[name]):
                    self._modules[name] = sys.modules[name]
            for name in self._modules:
                sys.modules.pop(name, None)
            sys.path[:] = [entry for entry in sys.path if entry in search_path or entry not in self._folders]
            sys.dont_write_bytecode = no_bytecode

    @property
    def _folders(self) -> tuple[str, str]:
        return str(self.directory), str(self.root)

    def _is_local(self, name: str, module: object) -> bool:
        attributes = getattr(module, "__dict__", {})
        places = [attributes["__file__"]] if attributes.get("__file__") else attributes.get("__path__", [])
        return not name.startswith("goldenkit.") and any(self._owns(str(place)) for place in places)

    def _owns(self, file: str) -> bool:
        within = file.removeprefix(str(self.root).rstrip("/"))
        return within != file and within[:1] in ("", "/") and "site-packages" not in within.split("/")

    def _place(self, error: BaseException) -> str | None:
        """The innermost line of the user's own code."""
        if isinstance(error, SyntaxError) and error.filename:
            return f"{shown(Path(error.filename))}:{error.lineno}"
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if self._owns(frame.filename) and not Path(frame.filename).is_relative_to(_PACKAGE):
                return f"{shown(Path(frame.filename))}:{frame.lineno}"
        return None

    @cached_property
    def source_digest(self) -> str:
        """Of the Python files in the suite's folder, and those that it imports from the cases folder."""
        files = {folder / name for folder, names in walk(self.directory) for name in names if name.endswith(".py")}
        parts: list[str | bytes] = []
        for file in sorted(file for file in files.union(self._imported) if file.is_file()):
            parts += [os.path.relpath(file, self.directory), file.read_bytes().replace(b"\r\n", b"\n")]
        return digest(*parts)


def active_module() -> SuiteModule | None:
    return _active[-1] if _active else None


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Folders and their file names, in order, leaving out hidden folders and virtual environments."""
    visited = set()
    for folder, children, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or "pyvenv.cfg" in names:
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(child for child in children if not child.startswith(".") and child != "__pycache__")
        yield Path(folder), sorted(names)
