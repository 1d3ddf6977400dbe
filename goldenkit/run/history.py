"""Remembers which cases did not pass, for `run --failed`."""

from collections.abc import Iterable
from pathlib import Path

from goldenkit.core.files import cache_directory, digest, read_cached, write_cached
from goldenkit.core.results import CaseResult, Status


class History:
    """Each cases folder has its own. A case stays in it until it passes, whatever else runs in between."""

    def __init__(self, cases_root: Path) -> None:
        self._path = cache_directory("failures") / f"{digest(str(cases_root.resolve()))}.json"

    def failures(self) -> set[str]:
        return read_cached(self._path, set[str]) or set()

    def record(self, results: Iterable[CaseResult]) -> None:
        failures = self.failures()
        for result in results:
            if result.status is Status.PASS:
                failures.discard(result.id)
            elif result.status is not Status.SKIP:
                failures.add(result.id)
        write_cached(self._path, sorted(failures))
