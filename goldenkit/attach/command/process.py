"""The work that a process does outside any test, which for a plain script is all of it.

It cannot be made again, and has no assertions that could be asked. So a witness is a finding by itself, and a read of
unset memory becomes one if the command fails.
"""

import atexit
import math
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from goldenkit.attach import current
from goldenkit.attach.command import exchange
from goldenkit.attach.command.exchange import PARENT_TEST, Record
from goldenkit.attach.command.observation import Observation, status_after
from goldenkit.attach.command.session import FIRST, CommandSession
from goldenkit.core.coverage import merged
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status


class Process:
    def __init__(self) -> None:
        self.session, self.name = CommandSession(), shlex.join([Path(sys.orig_argv[0]).name, *sys.orig_argv[1:]])
        self.has_passed = False  # by its exit code, where that is known
        self._start()
        current.enter(self.session)
        atexit.register(self.end)
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self.home = Path(os.environ.get(PARENT_TEST) or exchange.folder())
        self.session.observation = Observation()
        self.session.on_finding = self.session.on_hang = self.write  # it may never get to its end

    @contextmanager
    def interrupted(self) -> Iterator[None]:
        """Goes around a run of a test, which is observed by itself."""
        session, parent_test = self.session, os.environ.get(PARENT_TEST, "")
        own, usage, session.on_finding = session.end(), session.triton, lambda: None
        try:
            yield
        finally:
            os.environ[PARENT_TEST] = parent_test
            session.begin(FIRST, math.inf, usage or session.new_usage())
            session.observation, session.on_finding = own, self.write

    def turn_to(self, name: str, seconds: float) -> None:
        """Starts on another test of a program that runs its own."""
        self.end()
        self.name = name
        self.session.begin(FIRST, seconds, self.session.new_usage())

    def end(self) -> None:
        self.session.end()
        if self.has_passed:
            self.session.observation.unset_reads.clear()
        self.write()

    def write(self) -> None:
        if record := record_of(f"{self.name[:200]} (process {os.getpid()})", self.session.observation):
            # It may have outlived the test that started it.
            exchange.add_record(record, self.home if self.home.is_dir() else None)


@cache
def outside_tests() -> Process:
    return Process()


def record_of(name: str, seen: Observation) -> Record | None:
    """Returns the record of work that runs only once, if it launched anything."""
    standing = {each.finding.subject: each.finding for each in reversed(seen.suspicions.values()) if each.stands_alone}
    findings = (*seen.findings, *standing.values())
    if not (findings or seen.launches or seen.too_large):
        return None
    status = status_after(findings) if findings else Status.SKIP if seen.too_large else Status.PASS
    if status is Status.SKIP:
        findings = (Finding(Kind.SKIPPED, seen.too_large),)
    notes = (*seen.notes, *(seen.harmless_races if status is Status.PASS else ()))
    return Record(
        CaseResult(name, status, findings, notes, launches=seen.launches),
        is_test=False,
        is_too_large=status is Status.SKIP,
        suspicions=tuple(seen.unset_reads.values()),
        coverage=merged(seen.coverage),
        configurations=seen.configurations,
    )
