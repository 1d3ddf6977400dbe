"""Gives the verdict on one test. It runs the test again only to ask it about something that a launch has shown."""

import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import Struct

from goldenkit.attach.command import exchange
from goldenkit.attach.command.exchange import PARENT_TEST, Record, settings
from goldenkit.attach.command.observation import Observation, Suspicion, status_after
from goldenkit.attach.command.process import outside_tests
from goldenkit.attach.command.session import FIRST, TOO_LARGE, CommandSession
from goldenkit.attach.pytorch.loading import HOW_TO_BUILD
from goldenkit.core.coverage import merged
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.structs import replace
from goldenkit.device.conditions import Conditions, Poison

_Reports = TypeVar("_Reports")
_MOST_SHOWN = 4
_MOST_LINES = 40
_FEATURES = {
    r"Could not run 'aten::([^']+)' with arguments from the '\w*(CPU|CUDA)": r"PyTorch has no CPU kernel of \1",
    "has only dense tensors": "sparse, nested and quantised tensors",
    "invalid device ordinal": "several GPUs",
    "have NCCL built in|ProcessGroupNCCL|NCCL error": "NCCL",
    "No CUDA GPUs|no NVIDIA driver|no CUDA-capable|driver version is insufficient|ErrorNoDevice|libcuda.so": (
        f"code that needs a real driver. Is that an extension that was built for a GPU? {HOW_TO_BUILD}"
    ),
}


class Outcome(Struct, Generic[_Reports], frozen=True):
    """What a test's own runner made of one run of it."""

    reports: _Reports
    failure: str = ""  # its traceback
    summary: str = ""  # the last words of that, or the reason for a skip
    is_skipped: bool = False


class Judge(Generic[_Reports]):
    def __init__(self, session: CommandSession, name: str, run: Callable[[], Outcome[_Reports]]) -> None:
        self._session, self._name, self._run = session, name, run
        self._usage, self._restore_generators = session.new_usage(), _saved_generators()
        self._is_repeatable: bool | None = None

    def verdict(self) -> tuple[Record, Outcome[_Reports]]:
        """Returns the test's record, and the outcome to show."""
        started = time.monotonic()
        outcome, seen = self._observed(FIRST)
        findings = seen.findings
        if TOO_LARGE in outcome.summary and not seen.too_large:  # a fixture's, which pytest has kept
            seen.too_large = outcome.summary.rpartition(f"{TOO_LARGE}: ")[2]
        if outcome.failure and not (findings or seen.too_large):
            findings = [*seen.unset_reads.values(), *seen.hints, *_standing(seen)]
            if feature := _feature_needed(outcome):
                seen.lacks.add(feature)
                findings = [Finding(Kind.UNSUPPORTED, feature), *_standing(seen)]
        elif not (findings or seen.too_large or outcome.is_skipped):
            findings, outcome = self._after_asking(seen, outcome)
        result = _result(self._name, findings[:_MOST_SHOWN], outcome, seen.too_large)
        if is_unsupported := bool(findings) and all(each.message in seen.lacks for each in findings):
            reason = Finding(Kind.SKIPPED, f"unsupported: {findings[0].message}")
            result = CaseResult(self._name, Status.SKIP, (reason,))
        notes = (*seen.notes, *(seen.harmless_races if result.status is Status.PASS else ()))
        result = replace(result, notes=notes, launches=seen.launches, seconds=time.monotonic() - started)
        record = Record(
            result,
            is_too_large=result.status is Status.SKIP and bool(seen.too_large),
            is_unsupported=is_unsupported,
            budget_used=seen.budget_used,
            is_shown=True,
            coverage=merged(seen.coverage),
            configurations=seen.configurations,
            callers=tuple(dict.fromkeys(filter(None, seen.callers.values()))),
        )
        return record, outcome

    def _after_asking(self, seen: Observation, first: Outcome[_Reports]) -> tuple[list[Finding], Outcome[_Reports]]:
        for poison in (Poison.HIGH, Poison.LOW) if seen.unset_reads else ():
            outcome, again = self._observed(replace(FIRST, poison=poison, is_first=False))
            if self._shows_a_fault(outcome, again):
                reads = (again.unset_reads or seen.unset_reads).values()
                worded = (
                    replace(each, message=f"the result depends on unset memory: {each.message}") for each in reads
                )
                return [*worded, *again.findings], outcome
        for suspicion in seen.suspicions.values():
            outcome, again = self._observed(suspicion.conditions)
            if self._shows_a_fault(outcome, again):
                return [suspicion.finding, *again.findings, *again.unset_reads.values()], outcome
            if suspicion.stands_alone and not self._is_an_oracle_for(suspicion, answered=not again.too_large):
                details = ("the test says nothing of the elements that differ", *suspicion.finding.details)
                return [replace(suspicion.finding, details=details)], first
        return [], first

    def _shows_a_fault(self, outcome: Outcome[_Reports], seen: Observation) -> bool:
        """Some tests fail whenever they run twice, as when they register an operator."""
        if not (seen.findings or (outcome.failure and not seen.too_large)):
            return False
        if self._is_repeatable is None:
            control, also = self._observed(replace(FIRST, is_first=False))
            self._is_repeatable = not (control.failure or also.findings)
        return self._is_repeatable

    def _is_an_oracle_for(self, suspicion: Suspicion, *, answered: bool) -> bool:
        if not answered or self._is_repeatable is False:
            return False
        if not suspicion.conditions.witness:
            return True
        outcome, seen = self._observed(replace(suspicion.conditions, garbles=True))
        return self._shows_a_fault(outcome, seen)

    def _observed(self, conditions: Conditions) -> tuple[Outcome[_Reports], Observation]:
        self._restore_generators()
        with outside_tests().interrupted(), tempfile.TemporaryDirectory(dir=exchange.folder()) as home:
            os.environ[PARENT_TEST] = home
            self._session.begin(conditions, settings().budget, self._usage)
            outcome = self._run()
            seen = self._session.end()
            seen.budget_used = settings().budget - self._session.seconds_left
            for child in exchange.records_in(Path(home)):
                _take_in(seen, child)
        return outcome, seen


def _take_in(seen: Observation, child: Record) -> None:
    """A child process cannot be asked again, so its own verdict stands."""
    result = child.result
    seen.findings += [each for each in result.findings if each.kind not in (Kind.TEST, Kind.SKIPPED)]
    seen.too_large = seen.too_large or (result.findings[0].message if child.is_too_large else "")
    seen.launches += result.launches
    seen.notes |= dict.fromkeys(result.notes)
    seen.coverage += child.coverage
    for choice, is_tried in child.configurations.items():
        seen.configurations[choice] = is_tried or seen.configurations.get(choice, False)
    seen.hints += child.suspicions


def _standing(seen: Observation) -> Iterator[Finding]:
    return (each.finding for each in seen.suspicions.values() if each.stands_alone)


def _feature_needed(outcome: Outcome[Any]) -> str | None:
    """Tells by a test's error what it needs that sim lacks."""
    found = ((re.search(pattern, outcome.summary), words) for pattern, words in _FEATURES.items())
    return next((match.expand(words) for match, words in found if match), None)


def _result(name: str, findings: Sequence[Finding], outcome: Outcome[Any], too_large: str) -> CaseResult:
    is_own = outcome.failure and "KernelError" not in outcome.summary
    own = Finding(Kind.TEST, outcome.summary.partition("\n")[0], tuple(outcome.failure.splitlines()[-_MOST_LINES:]))
    if findings:
        return CaseResult(name, status_after(findings), (*findings, *([own] if is_own else [])))
    if too_large or outcome.is_skipped:
        return CaseResult(name, Status.SKIP, (Finding(Kind.SKIPPED, too_large or outcome.summary),))
    return CaseResult(name, Status.FAIL, (own,)) if outcome.failure else CaseResult(name, Status.PASS)


def reason_to_skip(record: Record) -> str | None:
    """Returns it if goldenkit skips a test that its own runner would not."""
    reason = record.result.findings[0].message if record.result.status is Status.SKIP else ""
    return f"{TOO_LARGE}: {reason}" if record.is_too_large else reason if record.is_unsupported else None


def findings_text(result: CaseResult) -> str:
    """Words what goldenkit has to add to a test's own report."""
    return "\n".join(f"{each.kind}: {each}" for each in result.findings if each.kind not in (Kind.TEST, Kind.SKIPPED))


def _saved_generators() -> Callable[[], None]:
    """Returns what puts the random generators back, so that each run of a test draws the same data."""
    saved: list[tuple[Callable[[Any], object], Any]] = [(random.setstate, random.getstate())]
    if numpy := sys.modules.get("numpy.random"):
        saved.append((numpy.set_state, numpy.get_state()))
    if torch := sys.modules.get("torch"):
        saved += [
            (each.set_state, each.get_state()) for each in (torch.default_generator, *torch.cuda.default_generators)
        ]

    def restore_all() -> None:
        for restore, state in saved:
            restore(state)

    return restore_all
