"""Finds the suites in a cases folder."""

import ast
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from goldenkit.core.errors import GoldenkitError, SuiteError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult
from goldenkit.suite.case import Case
from goldenkit.suite.grid import displaced
from goldenkit.suite.module import SUITE_FILE, SuiteModule


class Catalog(Struct, frozen=True):
    cases: tuple[Case, ...]
    broken: tuple[CaseResult, ...]  # one error for each suite.py that cannot be used whole; its id is its path
    warnings: tuple[str, ...]  # about places that may hold a suite, and were not searched
    empty_folders: tuple[Path, ...]  # such as a submodule that was never checked out


def cases_in(path: Path, root: Path) -> list[Case]:
    module = SuiteModule(path, root)
    return [Case(suite.name, name, op, module) for suite in module.suites for name, op in suite.cases.items()]


def discover(root: Path) -> Catalog:
    if not root.is_dir():
        raise GoldenkitError(f"there is no cases folder {shown(root)}. Create it, or name yours with --cases DIR.")
    cases: dict[str, Case] = {}
    broken, warnings, visited = [], [], set[Path]()
    for path, problem, is_grave in _search(root, visited, in_suite=False):
        try:
            if problem and is_grave:
                raise SuiteError(problem)
            if problem:
                warnings.append(problem)
            else:
                cases = _merged(cases, found := cases_in(path, root))
                _require_unshadowed(found[0].module)
        except GoldenkitError as error:
            broken.append(CaseResult.of_error(str(path.relative_to(root)), error))
    if not cases and not broken:
        raise GoldenkitError(f"{shown(root)} holds no {SUITE_FILE}. Write one, or name your folder with --cases DIR.")
    empty = (folder for folder in sorted(visited) if not any(folder.glob("[!.]*")))
    return Catalog(tuple(cases.values()), tuple(broken), tuple(warnings), tuple(empty))


def _search(folder: Path, visited: set[Path], *, in_suite: bool) -> Iterator[tuple[Path, str, bool]]:
    """Yields each place where a suite.py is or may be, what keeps it from being read, and whether that is an error."""
    suite = folder / SUITE_FILE
    try:
        paths = sorted(folder.iterdir())
        folders = [path for path in paths if os.path.isdir(path) or _is_dangling(path)]  # noqa: PTH112 - never raises
        paths and paths[0].lstat()  # a folder may be readable, and still not open to search
    except OSError as error:
        cause = "it is a link to nothing" if _is_dangling(folder) else error.strerror
        yield suite, f"cannot look for suites in {shown(folder)}: {cause}. Mend or remove it.", not in_suite
        return
    if folder.resolve() in visited or (folder / "pyvenv.cfg" in paths and suite not in paths):
        return
    visited.add(folder.resolve())
    if suite in paths:
        yield suite, "", True
    elif near := next((path for path in paths if path.name.strip().lower().removesuffix(".txt") == SUITE_FILE), None):
        yield suite, f"{shown(near)} is not read as a suite. Rename it to {SUITE_FILE}.", True
    for child in folders:
        if not child.name.startswith("."):
            yield from _search(child, visited, in_suite=in_suite or suite in paths)
        elif os.path.lexists(child / SUITE_FILE):
            yield child / SUITE_FILE, f"{shown(child)} is hidden, so its suite is left out.", False


def _is_dangling(path: Path) -> bool:
    """Tells whether it is a link to nothing, with a name that could be a folder's."""
    return os.path.islink(path) and not os.path.exists(path) and not path.suffix[1:].isalpha()  # noqa: PTH110, PTH114


def _require_unshadowed(module: SuiteModule) -> None:
    """Refuses a file that defines cases and then loses them, by using one name twice."""
    kept = [(suite.name, name, operation) for suite in module.suites for name, operation in suite.cases.items()]
    operations = {id(operation) for _, _, operation in kept}
    for suite in module.made:
        if lost := next((name for name, op in suite.cases.items() if id(op) not in operations), None):
            raise SuiteError(
                f"{shown(module.path)} makes {suite.name}.{lost}, but keeps its suite in no variable, so it would "
                "never run. Give each suite a variable of its own."
            )
    if lost := displaced(module.grids, [suite.cases for suite in module.suites]):
        raise SuiteError(
            f"{shown(module.path)}: two calls of gk.cases both make {lost!r}, so one of those cases would never run. "
            "Give each a suite of its own, or list a field in which they differ."
        )
    names = {name for _, name, _ in kept}
    for table in (node for node in ast.walk(module.tree) if isinstance(node, ast.Dict)):
        keys = Counter(key.value for key in table.keys if isinstance(key, ast.Constant))
        if keys.keys() <= names and (twice := next((key for key in keys if keys[key] > 1), None)):
            raise SuiteError(f"{shown(module.path)}:{table.lineno}: two cases are called {twice!r}. Rename one.")


def _merged(known: dict[str, Case], added: list[Case]) -> dict[str, Case]:
    merged = dict(known)
    for case in added:
        if (twin := merged.setdefault(case.id.casefold(), case)) is not case:
            raise SuiteError(
                f"{shown(case.module.path)}: {case.id} would share a folder with {twin.id} "
                f"of {shown(twin.module.path)}. Rename one."
            )
    return merged
