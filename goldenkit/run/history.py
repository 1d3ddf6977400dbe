"""Remembers which cases did not pass, for `run --failed`."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from goldenkit.core.errors import StoreError
from goldenkit.core.files import cache_directory, digest, write_atomically
from goldenkit.core.results import CaseResult, Status


class History:
    """One for each cases folder. A case stays in it until it passes, whatever else runs in between."""

    def __init__(self, cases_root: Path) -> None:
        self._path = cache_directory("failures") / f"{digest(str(cases_root.resolve()))}.json"

    def failures(self) -> set[str]:
        try:
            return set(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return set()

    def record(self, results: Iterable[CaseResult]) -> None:
        failures = self.failures()
        for result in results:
            if result.status is Status.PASS:
                failures.discard(result.id)
            elif result.status is not Status.SKIP:
                failures.add(result.id)
        with suppress(StoreError):
            write_atomically(self._path, json.dumps(sorted(failures)).encode())
