"""Remembers which cases did not pass, for `run --failed`."""

from collections.abc import Iterable
from pathlib import Path

from goldenkit.core.cache import recall, remember
from goldenkit.core.results import CaseResult, Status


class History:
    """Each cases folder has its own. A case stays in it until it passes, whatever else runs in between."""

    def __init__(self, cases_root: Path) -> None:
        self._key = ("failures", str(cases_root.resolve()))

    def failures(self) -> set[str]:
        return set(recall(self._key) or ())

    def record(self, results: Iterable[CaseResult]) -> None:
        failures = self.failures()
        for result in results:
            if result.status is Status.PASS:
                failures.discard(result.id)
            elif result.status is not Status.SKIP:
                failures.add(result.id)
        remember(self._key, failures)
