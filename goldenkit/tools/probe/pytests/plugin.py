"""The pytest plugin that `exec --probe` adds to that of `exec`."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest

from goldenkit.attach.command.exchange import Record, settings
from goldenkit.attach.command.pytest_plugin import AFTER_VERDICT
from goldenkit.compile.turns import PROGRESS
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding, Probe, Status
from goldenkit.core.structs import replace
from goldenkit.tools.probe.pytests.assumed import MARK, Assumed, function_of, mark_text
from goldenkit.tools.probe.pytests.choosing import starting_cases
from goldenkit.tools.probe.pytests.plan import TestPlan
from goldenkit.tools.probe.waivers import Waivers

# Times --budget, for a function's first case and for each other.
_FIRST_SHARE, _OTHER_SHARE = 3.0, 0.5


def pytest_collection_finish(session: pytest.Session) -> None:
    functions: dict[str, list[pytest.Function]] = defaultdict(list)
    for item in session.items:
        if isinstance(item, pytest.Function) and hasattr(item, "callspec"):
            functions[function_of(item.nodeid)].append(item)
    try:
        assumed = Assumed.read()
        for name, items in functions.items():
            found: list[str] = []  # the waivers of the function's failures so far
            for number, item in enumerate(starting_cases(items)):
                entries = [entry for mark in item.iter_markers(MARK) for entry in mark.args]
                waivers = Waivers.checked(entries, f"{name}: its mark {MARK}", None).including(assumed.of(name))
                probe: Callable[[Record], Record] = partial(_probed, item, waivers, found, not number)
                item.stash[AFTER_VERDICT] = probe
    except GoldenkitError as error:
        raise pytest.UsageError(str(error)) from None


def _probed(item: pytest.Function, waivers: Waivers, found: list[str], is_first: bool, record: Record) -> Record:
    result = record.result
    if not (record.is_too_large or (result.status is Status.PASS and result.launches)):
        return record
    # That limit is for one run of the test. Each variation has its own.
    if stop_timer := getattr(item.config.hook, "pytest_timeout_cancel_timer", None):
        stop_timer(item=item)
    started = time.monotonic()
    seconds = (_FIRST_SHARE if is_first else _OTHER_SHARE) * settings().budget
    plan = TestPlan(item, waivers.including(found), seconds, partial(_tell, function_of(item.nodeid)))
    try:
        plan.carry_out(None if record.is_too_large else record.budget_used, is_thorough=is_first)
    except KeyboardInterrupt:
        if not plan.failures:
            raise
        item.session.shouldstop = "KeyboardInterrupt"
    found += plan.failures.waivers
    findings = list[Finding]()
    for failure in plan.failures.in_order:
        remedy = "Compute it in 64 bits. " if failure.headline.kind is Kind.OVERFLOW else ""
        advice = f"{remedy}If the kernel does not promise that, say so on the test:", f"  {mark_text(failure.waivers)}"
        headline = replace(failure.headline, message=failure.message, details=(*failure.headline.details, *advice))
        findings += [headline, *failure.diagnosis]
    summary = Probe(0, tuple(plan.tried.values()), assumes=str(Waivers().including(found)) if findings else None)
    notes = (*result.notes, *(f"{function_of(item.nodeid)}: {note}" for note in plan.notes))
    result = replace(result, notes=notes, probe=summary, seconds=result.seconds + time.monotonic() - started)
    if not findings:
        return replace(record, result=result)
    return replace(record, result=replace(result, status=Status.FAIL, findings=tuple(findings)), is_too_large=False)


def _tell(function: str, finding: Finding) -> None:
    with Path(os.environ[PROGRESS]).open("a") as progress:
        progress.write(f"found in {function}: {finding.message}\n")
