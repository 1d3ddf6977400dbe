"""Runs cases for `run`, with or without --watch, and hands each result to the command's outputs."""

from collections.abc import Sequence

from msgspec.structs import replace

from goldenkit.cli.outputs import Outputs
from goldenkit.cli.project import Project
from goldenkit.cli.rerunning import renewal_notes, stale_among, with_rerun
from goldenkit.core.coverage import FileCoverage
from goldenkit.core.results import CaseResult, RunResult, Status
from goldenkit.report.terminal import print_summary
from goldenkit.run.supervisor import run_cases
from goldenkit.suite.case import Case
from goldenkit.workers.lanes import Lane
from goldenkit.workers.messages import RunOptions


def run_showing_progress(
    cases: Sequence[Case], options: RunOptions, lanes: Sequence[Lane], project: Project, outputs: Outputs
) -> tuple[FileCoverage, ...]:
    failures = 0
    with outputs.screen.progress(len(cases), "") as advance:

        def on_result(result: CaseResult) -> None:
            nonlocal failures
            outputs.add(with_rerun(result, project, options))
            failures += result.status is Status.FAIL
            advance(f"{failures} failed" if failures else result.id)

        return run_cases(cases, options, lanes, on_result)


def finish_run(cases: Sequence[Case], run: RunResult, project: Project, outputs: Outputs) -> int:
    """Prints the summary and writes the reports. Returns the exit code."""
    notes = renewal_notes(stale_among(cases, outputs.results), project)
    return outputs.finish(replace(run, notes=(*notes, *run.notes)), print_summary, (case.id for case in cases))
