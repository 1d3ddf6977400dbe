"""Sweeps one operation, and turns what was found into a result and a saved case."""

import time
from collections.abc import Callable

from goldenkit.check.verdict import held_only_to_itself
from goldenkit.core.digests import digest
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, RunResult, Status, Sweep
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.store.directory import CaseDirectory
from goldenkit.suite.case import Case
from goldenkit.suite.goldens.generate import DEFAULT_SEED, UnrecordedError, generate
from goldenkit.suite.run.jobs import Job, RunOptions
from goldenkit.suite.run.supervisor import run_case, skipped
from goldenkit.suite.run.tasks import FreshData, judge_and_explain
from goldenkit.suite.run.tree import RunTree
from goldenkit.tools.search.edges import points
from goldenkit.tools.search.hunt import Budget, Example, Examples, Search
from goldenkit.tools.search.literal import suite_line
from goldenkit.tools.sweep.examples import SpaceExamples
from goldenkit.tools.sweep.space import Space
from goldenkit.workers.pool import Worker


def sweep_space(
    space: Space, seed: int, budget: Budget, options: RunOptions, worker: Worker, advance: Callable[[str], None]
) -> CaseResult:
    """`options.store` is where a failing case goes. Ctrl-C while shrinking keeps the failure, and marks the worker."""
    started, interrupted = time.monotonic(), False
    skips = [skipped(case, options.backend) for case in space.cases]
    if all(skips) and skips[0]:
        return replace(skips[0], id=space.id)
    try:
        examples = SpaceExamples(space, seed, options, worker)
        search = Search(examples, budget, advance)
        try:
            search.run(
                points([axis.values for axis in space.axes], len(space.bases)), int(digest(f"{seed} {space.id}"), 16)
            )
        except KeyboardInterrupt:
            if not examples.failures:
                raise
            search.cut_short, interrupted = "shrinking was interrupted, so a smaller case may fail too", True
        summary = Sweep(seed, search.examples, examples.refusals.total())
        result = (
            _failure(space, examples, summary, worker)
            if examples.failures
            else _no_failure(space, examples, search, summary)
        )
    except GoldenkitError as error:
        return CaseResult.of_error(space.id, error)
    finally:
        if interrupted:
            worker.interrupted.set()
    notes = [search.cut_short] if search.cut_short else []
    notes += [] if space.axes else ["it has no `ranges`, so only the seeds varied"]
    notes += map(held_only_to_itself, sorted(examples.snapshots))
    return replace(result, id=space.id, notes=(*result.notes, *notes), seconds=time.monotonic() - started)


def _failure(space: Space, examples: Examples, summary: Sweep, worker: Worker) -> CaseResult:
    """The smallest failure is judged again as `run` would, in a new worker. If it passes then, the first one is."""
    first, smallest = next(iter(examples.failures.values())), examples.failures[min(examples.failures)]
    for example in [smallest] if smallest is first else [smallest, first]:
        result, directory = _judged_again(_case(space, example), example.job, worker)
        if result.status is Status.FAIL:
            break
    else:
        unsteady = "the failure comes and goes: this case failed once, and then did not"
        result = CaseResult(space.id, Status.FAIL, example.result.findings, (unsteady,))
    line = _line(space, example)
    smallest_is = f"is saved in {directory}" if directory else "has no golden to save"
    message = f"example {summary.examples} failed. The smallest {smallest_is}. Add it to the suite:"
    return replace(
        result,
        findings=(*result.findings, Finding(Kind.COUNTEREXAMPLE, message, (line,))),
        sweep=replace(summary, line=line, directory=directory),
    )


def _judged_again(case: Case, job: Job, worker: Worker) -> tuple[CaseResult, str | None]:
    """Also returns where it saved the case. One with a snapshot has no files until its kernel passes."""
    options, directory = job.options, job.options.out / case.id
    worker.close()
    try:
        generate(case, CaseDirectory(directory), DEFAULT_SEED)
    except UnrecordedError:
        return run_case(
            worker, case, options, replace(job, task=judge_and_explain, set_up=FreshData(DEFAULT_SEED))
        ), None
    tree = RunTree(options.out, RunResult(options.backend, "", (), 0.0))
    tree.prepare(case)
    return tree.add(run_case(worker, case, options, job)), shown(directory)


def _no_failure(space: Space, examples: SpaceExamples, search: Search, summary: Sweep) -> CaseResult:
    findings: tuple[Finding, ...] = ()
    if examples.errors:
        example = min(examples.errors, key=lambda error: error.point)
        message = (
            f"{counted(len(examples.errors), 'example')} had no verdict. Fix the cause, or narrow `ranges`. One is:"
        )
        findings = (*example.result.findings, Finding(Kind.COUNTEREXAMPLE, message, (_line(space, example),)))
    elif search.cut_short:
        ((reason, _),) = examples.refusals.most_common(1)
        message = f"too few combinations make a case: {counted(summary.examples, 'example')} ran. Narrow `ranges`."
        findings = (Finding(Kind.SUITE, message, (f"the commonest refusal: {reason}",)),)
    outputs = examples.tightest.outputs if examples.tightest and not findings else ()
    return CaseResult(space.id, Status.ERROR if findings else Status.PASS, findings, outputs=outputs, sweep=summary)


def _line(space: Space, example: Example) -> str:
    return suite_line(_case(space, example), space.bases[example.point[-1]])


def _case(space: Space, example: Example) -> Case:
    base = space.bases[example.point[-1]]
    return example.job.variant(base) if example.job.variant else base
