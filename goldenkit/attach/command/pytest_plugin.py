"""Judges each of pytest's tests under `goldenkit exec`, which names this module in PYTEST_PLUGINS."""

import gc
import json
import os
import shlex
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from goldenkit.attach.command import exchange
from goldenkit.attach.command.exchange import Record, settings
from goldenkit.attach.command.restarting import Progress, start_over

_progress = Progress()
if "PYTEST_XDIST_WORKER" not in os.environ and "torch" not in sys.modules and threading.active_count() == 1:
    _progress.supervise()

# These start threads, which must come after the fork.
from goldenkit.attach.command.judging import Judge, Outcome, findings_text, reason_to_skip  # noqa: E402
from goldenkit.attach.command.process import outside_tests  # noqa: E402
from goldenkit.attach.command.session import TOO_LARGE  # noqa: E402
from goldenkit.backends import BACKENDS, SIM  # noqa: E402
from goldenkit.core.kinds import Kind  # noqa: E402
from goldenkit.core.pytorch import has_spoilt_gpu  # noqa: E402
from goldenkit.core.results import CaseResult, Finding, Status  # noqa: E402
from goldenkit.core.structs import replace  # noqa: E402

_PLACE = pytest.StashKey[tuple[int, int]]()
# Another plugin can put a function there, which takes the test's record and returns the one to report.
AFTER_VERDICT = pytest.StashKey[Callable[[Record], Record]]()
Reports = list[pytest.TestReport]


def pytest_collection_finish(session: pytest.Session) -> None:
    siblings: dict[str, list[pytest.Item]] = defaultdict(list)
    for item in session.items:
        siblings[item.nodeid.partition("[")[0]].append(item)
    for items in siblings.values():
        for place, item in enumerate(items):
            item.stash[_PLACE] = place, len(items)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    if not session.config.option.collectonly:
        exchange.marker("pytest ran").touch()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool:
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    if item.nodeid in _progress.earlier:
        reports = _earlier_reports(item)
    else:
        _progress.note(item.nodeid, None)
        reports = _judged(item, nextitem)
        serialised = [item.ihook.pytest_report_to_serializable(config=item.config, report=each) for each in reports]
        _progress.note(item.nodeid, json.dumps(serialised, default=repr))
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    if BACKENDS[settings().backend].is_gpu and has_spoilt_gpu():
        start_over()
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """A traceback takes longer to format than such a test took to run."""
    seen = outside_tests().session.observation
    if call.excinfo and seen.too_large and not seen.findings:
        skip = pytest.skip.Exception(f"{TOO_LARGE}: {seen.too_large}", _use_item_location=True)
        call.excinfo = pytest.ExceptionInfo.from_exc_info((type(skip), skip, call.excinfo.tb))


def _judged(item: pytest.Item, nextitem: pytest.Item | None) -> Reports:
    process = outside_tests()
    sharing, process.session.on_hang = process.session.configurations, start_over
    sharing.function, (sharing.place, sharing.siblings) = item.nodeid.partition("[")[0], item.stash.get(_PLACE, (0, 1))
    exchange.add_record(_crashed(item, "did not end"), process.home)
    try:
        record, outcome = Judge(process.session, item.nodeid, partial(run_once, item, nextitem)).verdict()
    except (KeyboardInterrupt, pytest.exit.Exception):
        stopped = CaseResult(item.nodeid, Status.SKIP, (Finding(Kind.SKIPPED, "the run was stopped"),))
        exchange.add_record(Record(stopped, is_shown=True), process.home)
        raise
    record = _with_lines_to_record(item, outcome.reports, record)
    if AFTER_VERDICT in item.stash:
        record = item.stash[AFTER_VERDICT](record)
    options = ["--probe"] if record.result.probe else ["--backend", settings().backend]
    rerun = shlex.join(["goldenkit", "exec", *options, "pytest", item.nodeid])
    is_bad = record.result.status in (Status.FAIL, Status.ERROR)
    exchange.add_record(replace(record, result=replace(record.result, rerun=rerun if is_bad else None)), process.home)
    if record.is_too_large:
        gc.collect()
    return [*amended(item, outcome.reports, record)]


def _with_lines_to_record(item: pytest.Item, reports: Reports, record: Record) -> Record:
    """A call that has a finding is not recorded, so this is for a test that failed by itself."""
    findings, backend = record.result.findings, settings().backend
    if [each.kind for each in findings] != [Kind.TEST] or not record.callers:
        return record
    command = [*(["--backend", backend] if backend != SIM else []), "pytest", item.nodeid]
    lines = [f"to keep its call: {shlex.join(['goldenkit', 'record', each, *command])}" for each in record.callers[:3]]
    for report in reports:
        if report.failed:
            report.sections.append(("goldenkit", "\n".join(lines)))
    own = replace(findings[0], details=(*findings[0].details, *lines))
    return replace(record, result=replace(record.result, findings=(own,)))


def run_once(item: pytest.Item, nextitem: pytest.Item | None) -> Outcome[Reports]:
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            return Outcome(reports, report.longreprtext, crash.message if crash else report.longreprtext)
    for report in reports:
        if report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
            return Outcome(reports, summary=reason.removeprefix("Skipped: "), is_skipped=True)
    return Outcome(reports)


def amended(item: pytest.Item, reports: Reports, record: Record) -> Iterator[pytest.TestReport]:
    """Has the reports say what the record does."""
    main = next((each for each in reports if each.failed), reports[-2])
    if text := findings_text(record.result):
        main.outcome, main.longrepr = "failed", f"{text}\n\n{main.longreprtext if main.failed else ''}".rstrip()
        vars(main).pop("wasxfail", None)
    elif reason := reason_to_skip(record):
        main.outcome, main.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, f"Skipped: {reason}")
        vars(main).pop("wasxfail", None)
    yield from reports


def _crashed(item: pytest.Item, how: str) -> Record:
    return Record(CaseResult(item.nodeid, Status.FAIL, (Finding(Kind.CRASH, f"the test's process {how}"),)))


def _earlier_reports(item: pytest.Item) -> Reports:
    if text := _progress.earlier[item.nodeid]:
        return [item.ihook.pytest_report_from_serializable(config=item.config, data=each) for each in json.loads(text)]
    record = replace(_crashed(item, f"ended by a signal: {_progress.causes[item.nodeid]}"), is_shown=True)
    exchange.add_record(record, outside_tests().home)
    phases: Any = ("setup", "call", "teardown")
    reports = [pytest.TestReport(item.nodeid, item.location, {}, "passed", None, when) for when in phases]
    return [*amended(item, reports, record)]
