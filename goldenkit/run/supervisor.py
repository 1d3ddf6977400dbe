"""Hands cases to workers and collects a result for each, whatever becomes of the workers."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from goldenkit.backends.registry import unmet
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.run.sanitizer import sanitize
from goldenkit.suite.case import Case
from goldenkit.workers.lanes import Lane, in_parallel, open_lanes
from goldenkit.workers.messages import Done, Job, RunOptions


def run_cases(
    cases: Sequence[Case], options: RunOptions, jobs: int, on_result: Callable[[CaseResult], None]
) -> list[CaseResult]:
    """Results in the order of `cases`. After Ctrl-C, those that were not judged are errors."""
    results: dict[str, CaseResult] = {}

    def record(result: CaseResult) -> None:
        results[result.id] = result
        on_result(result)

    settled = [before_any_launch(case, options) for case in cases]
    waiting = [
        Job(case.module.path, case.id, options) for case, result in zip(cases, settled, strict=True) if not result
    ]
    with suppress(KeyboardInterrupt), open_lanes(jobs) as lanes:
        for result in filter(None, settled):
            record(result)
        in_parallel(lanes, waiting, run_case, record)
    return [results.get(case.id) or CaseResult.interrupted(case.id) for case in cases]


def before_any_launch(case: Case, options: RunOptions) -> CaseResult | None:
    try:
        options.store.remove_outputs(case, options.out)
    except GoldenkitError as error:
        return CaseResult.of_error(case.id, error)
    return skipped(case, options.backend)


def skipped(case: Case, backend: str) -> CaseResult | None:
    reason = unmet(case.requires, backend)
    return CaseResult(case.id, Status.SKIP, (Finding("skipped", reason),)) if reason else None


def run_case(lane: Lane, job: Job) -> CaseResult:
    """The verdict with all that `run` can say about it."""
    started, options = time.monotonic(), job.options
    done = lane.perform(job)
    result = _located(lane, job, done) if done.unlocated else done.result
    if any(finding.kind == "timeout" for finding in result.findings):
        result = replace(result, notes=(*result.notes, f"if it is only slow, raise --timeout from {options.timeout:g}"))
    elif options.sanitize and result.status is not Status.ERROR:
        result = sanitize(job, result, lane)
    return replace(result, seconds=time.monotonic() - started)


def _located(lane: Lane, job: Job, done: Done) -> CaseResult:
    with closing(lane.new_worker(job)) as fresh:
        answer = fresh.perform(replace(job, task="locate", conditions=done.unlocated), job.options.timeout)
    named = [finding for finding in answer.result.findings if finding.kind == "out-of-bounds"]
    return replace(done.result, findings=(*done.result.findings[:-1], *named)) if named else done.result
