"""Suites and cases as pytest's nodes. A case takes the same way through a worker as under `run`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from msgspec import Struct, field

from goldenkit.cli.project import Project
from goldenkit.cli.rerunning import with_probe_rerun, with_rerun
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, RunResult, Status
from goldenkit.report.console import printable
from goldenkit.report.wording import case_lines
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import RunOptions
from goldenkit.suite.run.second_pass import with_second_pass
from goldenkit.suite.run.supervisor import run_case
from goldenkit.suite.run.tree import RunTree
from goldenkit.tools.probe.case import Prober
from goldenkit.workers.pool import Worker

MARK = "goldenkit"
REMARK = "goldenkit"  # the name of the user properties that hold a case's notes and warnings
STALE = "goldenkit-stale"  # and of the one that holds its id, if its golden is stale

# pytest or a common plugin acts on these marks, and a tag must not change a verdict.
_ACTIVE_MARKS = ("filterwarnings", "flaky", "parametrize", "skip", "skipif", "timeout", "usefixtures", "xfail")


def mark_name(tag: str) -> str:
    name = re.sub(r"[^\w.+-]", "_", tag)
    return name if name[:1].isalnum() and name not in _ACTIVE_MARKS else f"tag_{name}"


class CaseRunner(Struct, frozen=True):
    project: Project
    options: RunOptions
    run: RunResult  # without cases
    worker: Worker
    tree: RunTree
    second_worker: Worker = field(default_factory=Worker)  # for the second pass, on sim

    prober: Prober | None = None

    def judge(self, case: Case) -> CaseResult:
        try:
            if prober := self.prober:
                result = prober.probe(self.worker, case)
                return with_probe_rerun(result, self.project, prober.options, prober.seconds_for(case))
            self.tree.prepare(case)
            result = run_case(self.worker, case, self.options)
            if self.options.second_backend and result.status is Status.PASS:
                result = with_second_pass(self.second_worker, case, result, self.options)
            return self.tree.add(with_rerun(result, self.project, self.options))
        except BaseException:
            # After pytest-timeout, say, the worker is still busy, and its answer would be taken for the next case's.
            self.close()
            raise

    def close(self) -> None:
        self.worker.close()
        self.second_worker.close()


class SuiteFile(pytest.File):
    def __init__(self, *, cases: Sequence[Case], runner: CaseRunner, **node: Any) -> None:
        super().__init__(**node)
        self._cases, self._runner = cases, runner

    def collect(self) -> Iterator[pytest.Item]:
        for case in self._cases:
            yield CaseItem.from_parent(self, name=case.id, case=case, runner=self._runner)


class BrokenSuiteFile(pytest.File):
    """An error of collection, which no -k or -m can deselect."""

    def __init__(self, *, result: CaseResult, **node: Any) -> None:
        super().__init__(**node)
        self._result = result

    def collect(self) -> Iterator[pytest.Item]:
        raise self.CollectError(_diagnosis(self._result))


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, runner: CaseRunner, **node: Any) -> None:
        super().__init__(**node)
        self.case, self._runner = case, runner
        for name in (MARK, *map(mark_name, case.tags)):
            self.add_marker(name)

    def setup(self) -> None:
        """The case runs here, because pytest calls a problem an error, and not a failure, only in this phase."""
        self._result = result = self._runner.judge(self.case)
        self.add_report_section("setup", "stdout", printable(result.printed))
        warnings = case_lines(result) if result.status is Status.PASS else ()
        self.user_properties += [(REMARK, printable(remark)) for remark in (*result.notes, *warnings)]
        if result.has(Kind.STALE):
            self.user_properties.append((STALE, result.id))
        if result.status is Status.SKIP:
            # As a mark would: otherwise pytest gives this line as the place of the skip.
            raise pytest.skip.Exception(result.findings[0].message, _use_item_location=True)
        if result.status is Status.ERROR:
            pytest.fail(_diagnosis(result), pytrace=False)

    def runtest(self) -> None:
        if self._result.status is not Status.PASS:
            pytest.fail(_diagnosis(self._result), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _diagnosis(result: CaseResult) -> str:
    return printable("\n".join(case_lines(result)))
