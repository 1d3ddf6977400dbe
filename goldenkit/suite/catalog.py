"""Finds the suites in a cases folder."""

from dataclasses import dataclass
from pathlib import Path

from goldenkit.core.errors import GoldenkitError, SuiteError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult
from goldenkit.suite.case import Case
from goldenkit.suite.module import SUITE_FILE, SuiteModule, walk


@dataclass(frozen=True)
class Catalog:
    cases: tuple[Case, ...]
    broken: tuple[CaseResult, ...]  # one error for each suite.py that could not be used; its id is its path


def cases_in(path: Path, root: Path) -> list[Case]:
    module = SuiteModule(path, root)
    return [Case(suite.name, name, op, module) for suite in module.suites for name, op in suite.cases.items()]


def discover(root: Path) -> Catalog:
    if not root.is_dir():
        raise GoldenkitError(f"there is no cases folder {shown(root)}. Create it, or name yours with --cases DIR.")
    cases: dict[str, Case] = {}
    broken = []
    for path in (folder / SUITE_FILE for folder, names in walk(root) if SUITE_FILE in names):
        try:
            cases = _merged(cases, cases_in(path, root))
        except GoldenkitError as error:
            broken.append(CaseResult.of_error(str(path.relative_to(root)), error))
    if not cases and not broken:
        raise GoldenkitError(f"{shown(root)} holds no {SUITE_FILE}. Write one, or name your folder with --cases DIR.")
    return Catalog(tuple(cases.values()), tuple(broken))


def _merged(known: dict[str, Case], added: list[Case]) -> dict[str, Case]:
    merged = dict(known)
    for case in added:
        if (twin := merged.setdefault(case.id.casefold(), case)) is not case:
            raise SuiteError(
                f"{shown(case.module.path)}: {case.id} would share a folder with {twin.id} "
                f"of {shown(twin.module.path)}. Rename one."
            )
    return merged
