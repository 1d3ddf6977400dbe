"""Runs cases for `run`, with or without --watch, and hands each result to the command's outputs."""

from collections.abc import Sequence

from goldenkit.cli.outputs import Outputs
from goldenkit.cli.project import Project
from goldenkit.cli.rerunning import renewal_notes, stale_among, with_rerun
from goldenkit.core.coverage import FileCoverage
from goldenkit.core.results import CaseResult, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.report.terminal import print_summary
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import RunOptions
from goldenkit.suite.run.supervisor import run_cases
from goldenkit.workers.pool import Worker


def run_showing_progress(
    cases: Sequence[Case], options: RunOptions, workers: Sequence[Worker], project: Project, outputs: Outputs
) -> tuple[FileCoverage, ...]:
    failures = 0
    with outputs.screen.progress(len(cases), "") as advance:

        def on_result(result: CaseResult) -> None:
            nonlocal failures
            outputs.add(with_rerun(result, project, options))
            failures += result.status is Status.FAIL
            advance(f"{failures} failed" if failures else result.id)

        return run_cases(cases, options, workers, on_result)


def finish_run(cases: Sequence[Case], run: RunResult, project: Project, outputs: Outputs) -> int:
    """Prints the summary and writes the reports. Returns the exit code."""
    notes = renewal_notes(stale_among(cases, outputs.results), project)
    return outputs.finish(replace(run, notes=(*notes, *run.notes)), print_summary, (case.id for case in cases))
