"""Finds the directories that goldenkit wrote for cases that no longer exist."""

from pathlib import Path

from goldenkit.core.errors import GoldenkitError
from goldenkit.store.directory import CaseDirectory
from goldenkit.suite.catalog import Catalog


def orphans(root: Path, catalog: Catalog) -> list[CaseDirectory]:
    if unread := [*(suite.findings[0].message for suite in catalog.broken), *catalog.warnings]:
        raise GoldenkitError(f"--prune cannot tell which cases exist, as a suite was not read: {unread[0]}")
    ids = {case.id for case in catalog.cases}
    directories = (CaseDirectory(path) for path in sorted(root.glob("[!.]*.*")) if path.name not in ids)
    return [directory for directory in directories if directory.was_generated]
