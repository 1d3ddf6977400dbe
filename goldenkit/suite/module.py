"""One imported suite.py, and the care that running its code takes."""

import ast
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from goldenkit.core.digests import digest
from goldenkit.core.errors import CompileError, GoldenkitError, SuiteError, UnstoppableError, UnsupportedError
from goldenkit.core.files import shown
from goldenkit.core.pytorch import Defaults
from goldenkit.suite.grid import grids_made
from goldenkit.suite.imports import OwnImports
from goldenkit.suite.model import Suite, suites_made

SUITE_FILE = "suite.py"
_PACKAGE = Path(__file__).parents[1]
_active: list["SuiteModule"] = []


class SuiteModule:
    """An imported suite.py. Its folder and the cases folder are importable while it is active.

    What it imports from its folders stays its own, so two suites can each have a helpers.py. So do its working
    directory and PyTorch's default dtype and device.
    """

    def __init__(self, path: Path, root: Path) -> None:
        self.path, self.root = path.absolute(), root.absolute()
        self.directory, self._working_directory = self.path.parent, os.getcwd()  # noqa: PTH109
        self._torch_defaults = Defaults()
        module = ModuleType(f"goldenkit_suite_{digest(str(self.path))[:12]}")
        module.__file__ = str(self.path)
        self._imports = OwnImports(module, self.directory, self.root)
        with self.active("import"), suites_made() as made, grids_made() as self.grids:
            self.source = self.path.read_bytes()
            self.tree = ast.parse(self.source, self.path)
            exec(compile(self.tree, self.path, "exec", dont_inherit=True, optimize=0), vars(module))
        self.namespace = vars(module)
        others = [vars(other) for other in self._imports.modules.values() if other is not module]
        self.suites = list(dict.fromkeys(value for value in vars(module).values() if isinstance(value, Suite)))
        # A suite that is merely imported from another file belongs to that file.
        if isinstance(own := vars(module).get("suite"), Suite):
            elsewhere = [namespace.get("suite") for namespace in others]
            self.suites = [suite for suite in self.suites if suite is own or suite not in elsewhere]
        if not self.suites:
            raise SuiteError(f"{shown(self.path)} defines no suite. End it with: suite = gk.Suite(name, cases)")
        imported = {value for namespace in others for value in namespace.values() if isinstance(value, Suite)}
        self.made = [suite for suite in made if suite not in imported]

    @contextmanager
    def active(self, step: str) -> Iterator[None]:
        """Goes around any call into the suite's code, and turns what that raises into an error with the user's line."""
        try:
            with self._surroundings():
                yield
        except GoldenkitError as error:
            # The other two are about a line of the kernel.
            if not isinstance(error, CompileError | UnsupportedError) and (place := self._place(error)):
                error.args = (f"{place}: {error}",)
            raise
        except (KeyboardInterrupt, UnstoppableError):
            raise
        except BaseException as error:  # pytest.importorskip raises no Exception
            place = self._place(error) or shown(self.path)
            cause = error.msg if isinstance(error, SyntaxError) else error
            failure = SuiteError(f"{place}: {step} raised {type(error).__name__}: {cause}")
            failure.absent_package = _absent_package(error)
            failure.is_refusal = _is_refusal(error)
            raise failure from None

    @contextmanager
    def _surroundings(self) -> Iterator[None]:
        no_bytecode = sys.dont_write_bytecode
        home = os.getcwd()  # noqa: PTH109 - a Path takes ten times as long
        os.chdir(self._working_directory)
        outer_defaults = Defaults.current()
        self._torch_defaults.apply()
        # A .pyc is trusted by size and whole second, so a quick edit could go unseen.
        sys.dont_write_bytecode = True
        _active.append(self)
        try:
            with self._imports.visible():
                yield
        finally:
            _active.pop()
            sys.dont_write_bytecode = no_bytecode
            with suppress(OSError):
                self._working_directory = os.getcwd()  # noqa: PTH109
            os.chdir(home)
            self._torch_defaults = Defaults.current()
            outer_defaults.apply()

    def _owns(self, file: str) -> bool:
        within = file.removeprefix(str(self.root).rstrip("/"))
        return within != file and within[:1] in ("", "/") and "site-packages" not in within.split("/")

    def _place(self, error: BaseException) -> str | None:
        """Returns the innermost line of the user's own code."""
        if isinstance(error, SyntaxError) and error.filename:
            return f"{shown(Path(error.filename))}:{error.lineno}"
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if self._owns(frame.filename) and not Path(frame.filename).is_relative_to(_PACKAGE):
                return f"{shown(Path(frame.filename))}:{frame.lineno}"
        return None


def _is_refusal(error: BaseException) -> bool:
    """PyTorch and Triton pass on a card's errors as RuntimeError too."""
    return isinstance(error, ValueError | AssertionError | TypeError) or (
        isinstance(error, RuntimeError) and "CUDA" not in str(error)
    )


def _absent_package(error: BaseException) -> str:
    """Returns the package whose absence the error reports. A module that a package lacks is the suite's mistake."""
    if type(error).__name__ == "Skipped" and (skipped := re.match(r"could not import '(\w+)", str(error))):
        return skipped[1]
    return error.name if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name else ""


def active_module() -> SuiteModule | None:
    return _active[-1] if _active else None
