"""Finds the lines of launched kernels that no case reaches."""

from collections.abc import Callable, Iterator, Sequence

from goldenkit.core.coverage import FileCoverage, merged
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.words import counted
from goldenkit.device.conditions import Watch
from goldenkit.suite.case import Case
from goldenkit.suite.run.covering import cover_case
from goldenkit.suite.run.jobs import RunOptions
from goldenkit.suite.run.supervisor import skipped
from goldenkit.workers.pool import Worker, in_parallel, open_workers


def of_whole_suites(cases: Sequence[Case]) -> list[Case]:
    """A part of a suite is not expected to reach every line."""
    chosen = {case.id for case in cases}
    suites = {suite for case in cases for suite in case.module.suites}
    whole = {suite.name for suite in suites if all(f"{suite.name}.{name}" in chosen for name in suite.cases)}
    return [case for case in cases if case.suite in whole]


def measure_reach(
    cases: Sequence[Case], options: RunOptions, jobs: int, advance: Callable[[str], None]
) -> tuple[tuple[FileCoverage, ...], list[str]]:
    """Returns the coverage, and notes."""
    parts, notes = list[FileCoverage](), list[str]()

    def cover(worker: Worker, case: Case) -> str:
        if not skipped(case, options.backend):
            files, remarks = cover_case(worker, case, options, Watch.LINES_OF_KERNELS)
            parts.extend(files)
            notes.extend(f"{case.id}: {remark}" for remark in remarks)
        return case.id

    with open_workers(jobs) as workers:
        in_parallel(workers, cases, cover, advance)
    return merged(parts), sorted(notes)


def weak_files(files: Sequence[FileCoverage]) -> Iterator[CaseResult]:
    """Yields a result, under its path, for each file with lines that no case reaches."""
    for file in (file for file in files if file.unreached):
        count = sum(not threads for threads in file.counted.values())
        message = f"no case reaches {counted(count, 'line')}. Add one that does, or mark the line // LCOV_EXCL_LINE."
        yield CaseResult(file.path, Status.FAIL, (Finding(Kind.WEAK, message, tuple(map(file.quote, file.unreached))),))
