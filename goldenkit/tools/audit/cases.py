"""Audits cases from their files alone."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.suite.case import Case
from goldenkit.suite.fields import SETTINGS, fields_of
from goldenkit.suite.goldens.limits import with_limits
from goldenkit.suite.goldens.store import GoldenStore
from goldenkit.tools.audit.weakness import weaknesses


def audit_cases(cases: Sequence[Case], store: GoldenStore, rule: str | None) -> Iterator[CaseResult]:
    alike: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        started = time.monotonic()
        earlier = alike[type(case.operation), case.requires, json.dumps(fields_of(case.operation), sort_keys=True)]
        twin = next((other for other in earlier if _same_state(case.operation, other.operation)), None)
        earlier.append(case)
        try:
            files = store.open(case)
            found = weaknesses(case, with_limits(case, files.tensors.under_rule(rule)))
        except GoldenkitError as error:
            yield CaseResult.of_error(case.id, error)
            continue
        if twin:
            message = f"it duplicates {twin.id}: the same operation with the same fields. Change a field, or remove it."
            found.append(("", message))
        reasons = [case.acknowledgement(output) for output, _ in found]
        findings = tuple(
            Finding(Kind.WEAK, message, (f"acknowledged: {reason}",) if reason else ())
            for (_, message), reason in zip(found, reasons, strict=True)
        )
        status = Status.PASS if all(reasons) else Status.FAIL
        yield CaseResult(case.id, status, findings, files.notes, seconds=time.monotonic() - started)


def _same_state(one: object, other: object) -> bool:
    """A manifest's fields cannot tell two lambdas apart, and leave out private attributes."""

    ours, theirs = (getattr(operation, "__dict__", {}) for operation in (one, other))
    return all(_equal(ours.get(name), theirs.get(name)) for name in {*ours, *theirs} - {*SETTINGS})


def _equal(one: object, other: object) -> bool:
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return one.dtype == other.dtype and np.array_equal(one, other)
    try:
        return type(one) is type(other) and bool(one == other)
    except ValueError:  # a container of arrays
        return False
