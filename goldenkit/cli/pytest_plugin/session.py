"""The hooks of a pytest run that has --goldenkit. Under pytest-xdist, each process has them."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import click
import pytest

from goldenkit.backends import BACKENDS, choose_backend, observing_backend
from goldenkit.cli.choosing import parse_shard
from goldenkit.cli.launching import observer_beside
from goldenkit.cli.project import Project, configured_backends
from goldenkit.cli.pytest_plugin.nodes import (
    MARK,
    REMARK,
    STALE,
    BrokenSuiteFile,
    CaseItem,
    CaseRunner,
    SuiteFile,
    mark_name,
)
from goldenkit.cli.rerunning import renewal_notes
from goldenkit.comparison.rules.language import parse_rule
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown
from goldenkit.core.results import RunResult
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.report.console import printable
from goldenkit.store.mark import RunMark
from goldenkit.suite.case import Case
from goldenkit.suite.catalog import Catalog, discover
from goldenkit.suite.module import SUITE_FILE
from goldenkit.suite.run.jobs import DEFAULT_TIMEOUT, RunOptions
from goldenkit.suite.run.tree import RunTree
from goldenkit.suite.selection import shard
from goldenkit.tools.probe.attempts import ProbeOptions
from goldenkit.tools.probe.case import SEARCH_SECONDS, Prober
from goldenkit.workers.pool import Worker


def start(config: pytest.Config) -> None:
    given = config.option
    try:
        project = Project.locate(given.goldenkit_cases, given.goldenkit_golden)
        # Only the process that sees every result may mark the tree, and only if it is going to run some.
        if not (hasattr(config, "workerinput") or given.collectonly or given.help or given.goldenkit_probe):
            config.pluginmanager.register(_Marking(RunMark(project.golden, given.goldenkit_shard)))
        runner, reason = _make_runner(config, project)
        catalog = discover(project.cases)
        share = _share(catalog.cases, given.goldenkit_shard)
    except GoldenkitError as error:
        raise pytest.UsageError(printable(f"--goldenkit: {error}")) from None
    if given.goldenkit_seconds is not None and not given.goldenkit_probe:
        raise pytest.UsageError("--goldenkit-seconds is the time that probing may search. Give --goldenkit-probe too.")
    if given.goldenkit_probe:
        seconds = SEARCH_SECONDS if given.goldenkit_seconds is None else given.goldenkit_seconds
        if not 0 <= seconds < math.inf:
            raise pytest.UsageError("--goldenkit-seconds: give a number of seconds, 0 or more.")
        options = ProbeOptions(runner.options, observer=observer_beside(runner.options.backend))
        runner = replace(runner, prober=Prober(catalog.cases, options, seconds))
    config.add_cleanup(runner.close)
    config.addinivalue_line("markers", f"{MARK}: a goldenkit case")
    for name in sorted({mark_name(tag) for case in catalog.cases for tag in case.tags}):
        config.addinivalue_line("markers", f"{name}: a tag of goldenkit cases")
    for suite in catalog.broken:
        if not os.path.isfile(project.cases / suite.id):  # noqa: PTH113 - never raises
            raise pytest.UsageError(printable(f"--goldenkit: {suite.findings[0]}"))  # pytest would never come across it
    if catalog.broken:  # as under `run`, the other suites still get their verdicts
        config.option.continue_on_collection_errors = True
    config.pluginmanager.register(_Collection(runner, catalog, share))
    config.pluginmanager.register(_Summary(runner, reason, catalog))


def _make_runner(config: pytest.Config, project: Project) -> tuple[CaseRunner, str]:
    """Returns the runner, and the reason why it has no GPU."""
    given = config.option
    rule = None if given.goldenkit_rule is None else parse_rule(given.goldenkit_rule).text
    timeout = DEFAULT_TIMEOUT if given.goldenkit_timeout is None else given.goldenkit_timeout
    if not 0 < timeout < math.inf:
        raise pytest.UsageError("--goldenkit-timeout: give a number of seconds above 0.")
    backend, strict = given.goldenkit_backend or "auto", given.goldenkit_races == "strict"
    if strict and not (backend := observing_backend(backend, configured_backends)):
        raise pytest.UsageError("--goldenkit-races=strict needs the sim backend. Give --goldenkit-backend=sim.")
    choice = choose_backend(backend, configured_backends)
    options = RunOptions(
        choice.backend,
        project.cases,
        project.store,
        project.golden,
        rule,
        timeout,
        strict_races=strict,
        second_backend=choice.second,
    )
    run = RunResult(
        choice.backend, choice.device, (), 0.0, rule, notes=choice.notes, versions=BACKENDS[choice.backend].versions()
    )
    # pytest-xdist's workers are gw0, gw1 and so on. As workers, they take the GPUs in turn.
    number = getattr(config, "workerinput", {}).get("workerid", "").removeprefix("gw")
    worker = Worker(number=int(number) if number.isdigit() else 0)
    return CaseRunner(project, options, run, worker, RunTree(project.golden, run)), choice.reason


def _share(cases: Sequence[Case], given: str | None) -> Sequence[Case]:
    if given is None:
        return cases
    try:
        part = parse_shard(given, cases)
    except click.BadParameter as error:
        raise pytest.UsageError(f"--goldenkit-shard: {error.message}") from None
    return shard(cases, part.index, part.count)


class _Marking:
    """Keeps `diff` from passing the golden folder unless pytest comes to its end, with a verdict on every case."""

    def __init__(self, mark: RunMark) -> None:
        self._mark, self._unjudged = mark, False
        mark.set_if_used()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._unjudged |= report.failed and report.nodeid.endswith(SUITE_FILE)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._unjudged |= report.failed and report.when != "call" and _is_of_a_case(report)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        endings = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
        if session.exitstatus in endings and not (self._unjudged or session.shouldfail or session.shouldstop):
            self._mark.clear()
        else:
            self._mark.set_if_used()


def _is_of_a_case(report: pytest.TestReport) -> bool:
    return f"{SUITE_FILE}::" in report.nodeid and MARK in report.keywords


class _Collection:
    def __init__(self, runner: CaseRunner, catalog: Catalog, share: Sequence[Case]) -> None:
        self._runner, self._root, self._share = runner, runner.project.cases, share
        # These two are by the suite's folder, with links resolved.
        self._broken = {(self._root / result.id).parent.resolve(): result for result in catalog.broken}
        self._cases: dict[Path, list[Case]] = defaultdict(list)
        for case in catalog.cases:
            self._cases[case.module.directory.resolve()].append(case)
        files = [*(case.module.path for case in catalog.cases), *(self._root / each.id for each in catalog.broken)]
        self._on_the_way = {folder for file in set(files) for folder in file.parents}

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Where the user names no path, the cases are collected even if `testpaths` leaves them out."""
        config = session.config
        paths = [Path(argument.partition("::")[0]).resolve() for argument in config.args]
        covered = any(self._root.is_relative_to(path) for path in paths)
        source = config.args_source.name
        in_a_suite = source not in ("ARGS", "TESTPATHS") and paths[0] in self._on_the_way
        if source != "ARGS" and not (covered or in_a_suite):
            config.args = [*config.args, str(self._root)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """`norecursedirs` would silently drop a suite in a folder with a name like build or dist."""
        if collection_path in self._on_the_way and any(map(collection_path.match, config.getini("norecursedirs"))):
            return False
        return None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Generator[None, Any, None]:
        """Replaces the other collectors, so that pytest does not also import a suite as a test module."""
        outcome = yield
        folder = file_path.parent.resolve() if file_path.name == SUITE_FILE else None
        if folder in self._broken:
            outcome.force_result([BrokenSuiteFile.from_parent(parent, path=file_path, result=self._broken[folder])])
        elif folder in self._cases:
            node = SuiteFile.from_parent(parent, path=file_path, cases=self._cases[folder], runner=self._runner)
            outcome.force_result([node])

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """Keeps the shard's cases, once each: a link or overlapping paths can lead to a suite twice."""
        waiting, kept, dropped = set(self._share), [], []
        for item in items:
            if not isinstance(item, CaseItem):
                kept.append(item)
            elif item.case in waiting:
                waiting.remove(item.case)
                kept.append(item)
            else:
                dropped.append(item)
        if dropped:
            config.hook.pytest_deselected(items=dropped)
            items[:] = kept


class _Summary:
    """Reads only pytest's reports, which under pytest-xdist are all that reaches the process that prints."""

    def __init__(self, runner: CaseRunner, reason: str, catalog: Catalog) -> None:
        self._run, self._project, self._reason, self._catalog = runner.run, runner.project, reason, catalog
        self._stale: set[object] = set()
        self._remarks: dict[str, list[str]] = defaultdict(list)
        self._cases, self._tests, self._judged, self._all_skipped = 0, 0, False, True

    def pytest_report_header(self) -> str:
        run = self._run
        reason, rule = (f", as {self._reason}" if self._reason else ""), f"; every rule replaced by {run.rule}"
        return printable(f"goldenkit: {run.backend} ({run.device}){reason}{rule if run.rule else ''}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "setup":
            self._tests += 1
            self._cases += _is_of_a_case(report)
            self._judged |= _is_of_a_case(report) and not report.skipped
            self._all_skipped &= report.skipped
            for name, remark in report.user_properties:
                if name == REMARK:
                    self._remarks[str(remark)].append(report.nodeid.rpartition("::")[2])
                elif name == STALE:
                    self._stale.add(remark)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """As under `run`, nothing but skips is no success."""
        if self._cases and self._all_skipped and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        lines = [
            f"{ids[0] if len(ids) == 1 else counted(len(ids), 'case')}: {remark}"
            for remark, ids in self._remarks.items()
        ]
        lines += (*self._catalog.warnings, *self._run.notes)
        lines += renewal_notes([case for case in self._catalog.cases if case.id in self._stale], self._project)
        if self._cases and not self._judged:
            lines.append(f"no case was judged: all are skipped on {self._run.backend}")
        elif self._cases:
            rule = f", every rule replaced by {self._run.rule}" if self._run.rule else ""
            lines.append(f"{counted(self._cases, 'case')} on {self._run.backend}{rule}")
        elif self._tests:
            lines.append(f"the selected tests include no case from {shown(self._project.cases)}/")
        for line in lines:
            terminalreporter.write_line(printable(f"goldenkit: {line}"))
