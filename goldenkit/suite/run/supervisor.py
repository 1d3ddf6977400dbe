"""Hands cases to workers and collects a result for each, whatever becomes of the workers."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from goldenkit.backends import unmet
from goldenkit.core.coverage import FileCoverage, merged
from goldenkit.core.kinds import Kind
from goldenkit.core.processes import usable_cores
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.structs import replace
from goldenkit.device.conditions import Watch
from goldenkit.suite.case import Case
from goldenkit.suite.run.covering import cover_case
from goldenkit.suite.run.jobs import Job, RunOptions
from goldenkit.suite.run.sanitizer import MOST_SHARING, sanitize
from goldenkit.suite.run.second_pass import with_second_pass
from goldenkit.suite.run.tasks import Locate, judge_fully, judge_once
from goldenkit.workers.messages import Done
from goldenkit.workers.pool import Worker, in_parallel, open_workers


def run_cases(
    cases: Sequence[Case], options: RunOptions, workers: Sequence[Worker], on_result: Callable[[CaseResult], None]
) -> tuple[FileCoverage, ...]:
    """Reports each case's result as it comes, and returns any coverage. Ctrl-C ends it early, and raises nothing."""
    covered: list[FileCoverage] = []

    def run(worker: Worker, batch: Sequence[Case]) -> list[CaseResult]:
        results = [with_coverage(worker, case, run_case(worker, case, options)) for case in batch]
        if not options.sanitize:
            return results
        return sanitize(worker, [Job(case.module.path, case.id, options, judge_once) for case in batch], results)

    def with_coverage(worker: Worker, case: Case, result: CaseResult) -> CaseResult:
        if not options.coverage or result.status in (Status.SKIP, Status.ERROR):
            return result
        if result.has(Kind.TIMEOUT):
            return replace(result, notes=(*result.notes, "its coverage was not measured"))
        files, notes = cover_case(worker, case, options, Watch.LINES_OF_FILES)
        covered.extend(files)
        return replace(result, notes=(*result.notes, *notes))

    passed: list[tuple[Case, CaseResult]] = []  # those that wait for the second pass
    by_id = {case.id: case for case in cases}

    def on_results(results: list[CaseResult]) -> None:
        for result in results:
            if options.second_backend and result.status is Status.PASS:
                passed.append((by_id[result.id], result))
            else:
                on_result(result)

    size = min(MOST_SHARING, len(cases) // len(workers) + 1) if options.sanitize else 1
    with suppress(KeyboardInterrupt):
        in_parallel(workers, [cases[first : first + size] for first in range(0, len(cases), size)], run, on_results)
        with open_workers(usable_cores(), workers[0].interrupted) as others:
            in_parallel(others, passed, lambda worker, pair: with_second_pass(worker, *pair, options), on_result)
    return merged(covered)


def skipped(case: Case, backend: str) -> CaseResult | None:
    reason = unmet(case.requires, backend)
    return CaseResult(case.id, Status.SKIP, (Finding(Kind.SKIPPED, reason),)) if reason else None


def run_case(worker: Worker, case: Case, options: RunOptions, job: Job | None = None) -> CaseResult:
    """Returns all that `run` can say about a case. One that its suite does not list needs the `job` that makes it."""
    if skip := skipped(case, options.backend):
        return skip
    started, job = time.monotonic(), job or Job(case.module.path, case.id, options, judge_fully)
    result = located(worker, job, worker.perform(job))
    if result.has(Kind.TIMEOUT):
        result = replace(result, notes=(*result.notes, f"if it is only slow, raise --timeout from {options.timeout:g}"))
    return replace(result, seconds=time.monotonic() - started)


def located(worker: Worker, job: Job, done: Done) -> CaseResult:
    """Returns the result, with the buffer named if the kernel overran one that the worker could not name."""
    if not (conditions := done.unlocated):
        return done.result
    with closing(worker.new_process(job)) as fresh:
        answer = fresh.perform(replace(job, task=Locate(conditions)))
    named = [finding for finding in answer.result.findings if finding.kind == Kind.OUT_OF_BOUNDS]
    return replace(done.result, findings=(*done.result.findings[:-1], *named)) if named else done.result
