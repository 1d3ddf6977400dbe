"""Finds the directories that goldenkit wrote for cases that no longer exist."""

from collections.abc import Collection
from pathlib import Path

from goldenkit.casedir.directory import CaseDirectory
from goldenkit.core.errors import GoldenkitError
from goldenkit.suite.catalog import Catalog


def orphans(root: Path, catalog: Catalog, suites: Collection[str] | None) -> list[CaseDirectory]:
    """Looks among the directories of those suites, or with None among all."""
    if unread := [*(suite.findings[0].message for suite in catalog.broken), *catalog.warnings]:
        raise GoldenkitError(f"--prune cannot tell which cases exist, as a suite was not read: {unread[0]}")
    ids = {case.id for case in catalog.cases}
    paths = (path for path in sorted(root.glob("[!.]*.*")) if path.name not in ids)
    directories = (CaseDirectory(path) for path in paths if suites is None or path.name.partition(".")[0] in suites)
    return [directory for directory in directories if directory.was_generated]
