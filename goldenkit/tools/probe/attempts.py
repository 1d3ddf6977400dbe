"""Sends the variations of one case to a worker, and keeps the count of how they went."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

from msgspec import Struct

from goldenkit.core.digests import digest
from goldenkit.core.errors import REFUSED
from goldenkit.core.hangs import seconds_until_hang
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status, Tried
from goldenkit.core.structs import replace
from goldenkit.device.conditions import Conditions
from goldenkit.sim.card import MEMORY_BYTES
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import Job, RunOptions, TaskContext
from goldenkit.suite.run.supervisor import run_case
from goldenkit.suite.run.tasks import judge_and_explain
from goldenkit.tools.probe.budget import Budget
from goldenkit.tools.probe.fields import FieldPath, Number
from goldenkit.tools.probe.tasks import FindPadding, Survey, Trial, Try, WriteDown
from goldenkit.tools.probe.values import ValueChange
from goldenkit.tools.probe.variation import SetUp, Variation
from goldenkit.workers.messages import Done
from goldenkit.workers.pool import InterruptedRunError, Worker

# The case itself has none of these errors, so a variation that does has found a fault in `launch`.
_FAULTS_OF_LAUNCH = (Kind.LAUNCH, Kind.SUITE)

Numbers: TypeAlias = Mapping[FieldPath, Number]

DEFAULT_MEMORY = 1 << 30
DEFAULT_REACH = MEMORY_BYTES
DEFAULT_BUDGET = 120.0

_SHARE_FOR_ONE = 0.25  # of the budget that is left
_LEAST_SECONDS = 3.0


class ProbeOptions(Struct, frozen=True):
    run: RunOptions
    seed: int = 0
    memory: int = DEFAULT_MEMORY  # bytes for each worker
    reach: int = DEFAULT_REACH  # bytes of buffers, within which an index must not wrap
    observer: str | None = None  # the backend that watches indices, if one is chosen
    budget: float = DEFAULT_BUDGET  # seconds for each operation


class Attempt(Struct, frozen=True):
    variation: Variation
    result: CaseResult  # it passed, it failed, or it is a skip because it did not apply
    seconds: float = 0.0  # of its launches
    needed_auto: bool = False

    @property
    def held(self) -> bool:
        return self.result.status is Status.PASS

    @property
    def failed(self) -> bool:
        return self.result.status is Status.FAIL

    @property
    def is_late(self) -> bool:
        return self.result.has(Kind.TIMEOUT)

    @property
    def fault(self) -> Finding:
        return self.result.findings[-1]

    @property
    def was_refused(self) -> bool:
        """Whether the operation turned it down, which it may not do with a rounder size."""
        return any(finding.subject == REFUSED for finding in self.result.findings)


class Attempts:
    def __init__(self, case: Case, options: ProbeOptions, worker: Worker, found: Survey, budget: Budget) -> None:
        self.case, self.options, self.survey, self.worker, self.budget = case, options, found, worker, budget
        self.tried: dict[tuple[str, str], Tried] = {}
        self.usual = math.inf  # the seconds that the case itself takes
        self._hangs = False

    @property
    def longest(self) -> float:
        """The seconds that one launch or reference may take."""
        return min(self.options.run.timeout, max(_SHARE_FOR_ONE * self.budget.left, _LEAST_SECONDS))

    def perform(self, job: Job) -> Done:
        if self.worker.interrupted.is_set():
            raise InterruptedRunError
        self.budget.require_some()
        return self.worker.perform(job)

    def make(
        self,
        numbers: Numbers,
        change: ValueChange | None = None,
        draw: int = 1,
        only: Conditions | None = None,
        *,
        patient: bool = False,
    ) -> Attempt:
        """Tries the case with other numbers and changed values. Each `draw` has other random inputs."""
        own = {field.place: field.value for field in self.survey.fields}
        others = tuple((place, numbers[place]) for place in own if numbers.get(place, own[place]) != own[place])
        name = f"probe_{digest(repr((self.options.seed, self.case.id, others, change, draw)))[:8]}"
        variation = Variation(others, change.edits if change else (), bool(change and change.must_stay_finite), name)
        if change and change.kind == "padding":
            plain = replace(variation, edits=())
            done = self.perform(self.job(plain, FindPadding(self._set_up(plain), change.inputs[0]), self.longest))
            if not done.answer:
                reason = done.result.findings[-1].message if done.result.findings else "the golden depends on all of it"
                return Attempt(plain, inapplicable(reason))
            variation = replace(variation, edits=done.answer)
        return self.judge(variation, only, patient=patient)

    def judge(self, variation: Variation, only: Conditions | None = None, *, patient: bool = False) -> Attempt:
        """Unless it is `patient`, it tells a hang from slow work by how long the case itself takes."""
        own, longest = {field.place: field.value for field in self.survey.fields if field.is_size}, self.longest
        growth = math.prod(max(size / max(own[place], 1), 1) for place, size in variation.numbers if place in own)
        patience = longest if patient else min(longest, seconds_until_hang(self.usual * growth))
        done = self.perform(self.job(variation, Try(only), patience))
        if done.result.has(Kind.TIMEOUT) and not patient:
            if seconds_until_hang(self.usual * growth, spare=0) > longest:
                return Attempt(variation, inapplicable("it is too slow"))
            if patience < longest and not self._hangs:
                # It may only be slow, as when a library is loaded for a new shape.
                done = self.perform(self.job(variation, Try(only), longest))
                self._hangs = done.result.has(Kind.TIMEOUT) and done.result.status is Status.FAIL
        trial = done.answer or Trial(0.0, needed_auto=False)
        return Attempt(variation, _settled(done.result), trial.seconds, trial.needed_auto)

    def diagnose(self, attempt: Attempt) -> CaseResult:
        """Returns all that `run` would say about a failing variation, even once the budget is spent."""
        if attempt.is_late:
            return attempt.result
        job = self.job(attempt.variation, judge_and_explain)
        result = _settled(run_case(self.worker, self.case, job.options, job))
        if result.status is Status.FAIL:
            return result
        return replace(attempt.result, notes=("a failure comes and goes: a variation failed once, and then did not",))

    def written(self, variation: Variation) -> tuple[str, ...]:
        return tuple(
            self.worker.perform(Job(self.case.module.path, self.case.id, self.options.run, WriteDown(variation))).answer
            or ()
        )

    def count(self, group: str, name: str, attempt: Attempt | None) -> None:
        """None stands for a variation that the operation assumes away."""
        old = self.tried.get((group, name), Tried(group, name))
        column = (
            "assumed" if not attempt else "held" if attempt.held else "failed" if attempt.failed else "inapplicable"
        )
        reason = attempt.result.findings[0].message if attempt and column == "inapplicable" else ""
        self.tried[group, name] = replace(old, reason=old.reason or reason, **{column: getattr(old, column) + 1})

    def job(self, variation: Variation, task: Callable[[TaskContext], Done], timeout: float | None = None) -> Job:
        options = replace(self.options.run, timeout=timeout or self.options.run.timeout)
        return Job(self.case.module.path, self.case.id, options, task, variation, self._set_up(variation))

    def _set_up(self, variation: Variation) -> SetUp:
        return SetUp(variation, self.options.memory, self.survey.errors)


def inapplicable(reason: str, subject: str = "") -> CaseResult:
    return CaseResult("", Status.SKIP, (Finding(Kind.SKIPPED, reason.partition("\n")[0], subject=subject),))


def _settled(result: CaseResult) -> CaseResult:
    last = result.findings[-1] if result.findings else None
    if not last or (result.status is not Status.ERROR and last.subject != REFUSED):
        return result
    if last.kind in _FAULTS_OF_LAUNCH and last.subject != REFUSED:
        return replace(result, status=Status.FAIL)
    return inapplicable(last.message, REFUSED if last.kind is Kind.COMPILE else last.subject)
