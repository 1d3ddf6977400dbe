"""`goldenkit bench`."""

import shlex
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import click

from goldenkit.backends.registry import require_gpu
from goldenkit.bench.baseline import Baseline
from goldenkit.bench.measure import measure
from goldenkit.cli.choosing import Request, takes_cases
from goldenkit.cli.launching import announce_backend, backend_option, timeout_option
from goldenkit.cli.outputs import Reports, takes_reports
from goldenkit.cli.rerunning import DEFAULT_TIMEOUT
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.results import CaseResult, RunResult, Status
from goldenkit.report.console import Screen
from goldenkit.report.terminal import CasePrinter, print_summary
from goldenkit.run.artifact import versions
from goldenkit.run.supervisor import run_case, skipped
from goldenkit.suite.case import Case
from goldenkit.workers.lanes import Lane
from goldenkit.workers.messages import Job, RunOptions


@click.command()
@takes_cases
@click.option(
    "--baseline",
    "baseline_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Fail the cases that are slower than in this earlier --json report.",
)
@backend_option
@timeout_option(DEFAULT_TIMEOUT)
@takes_reports
def bench(request: Request, reports: Reports, baseline_path: Path | None, backend: str, timeout: float) -> int:
    """Time kernels that pass their cases.

    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    started, project, screen = time.monotonic(), request.project, Screen()
    reports.claim(reading=[baseline_path] if baseline_path else [])
    baseline = Baseline.read(baseline_path) if baseline_path else None
    cases, results = request.resolve()
    _refuse_cpu(backend)
    choice = announce_backend(screen, "cuda")
    if baseline:
        baseline.require(choice.device, [case.id for case in cases])

    printer = CasePrinter(screen)
    for result in results:
        printer(result)
    timed: list[CaseResult] = []
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as outputs,
        closing(Lane()) as lane,
        screen.progress(len(cases), "") as advance,
    ):
        options = RunOptions("cuda", project.cases, project.store, Path(outputs), None, timeout, 1, False)
        for case in cases:
            result = _check_and_time(case, options, lane)
            result = baseline.judge(result) if baseline else result
            if result.status in (Status.FAIL, Status.ERROR):
                against = ["--baseline", str(baseline_path)] * bool(baseline)
                result = replace(result, rerun=shlex.join([*project.command("bench", case.id), *against]))
            printer(result)
            timed.append(result)
            advance(case.id)
    printer.close()
    results += [*timed, *(CaseResult.interrupted(case.id) for case in cases[len(timed) :])]
    seconds = time.monotonic() - started
    outcome = RunResult("cuda", choice.device, tuple(results), seconds, command="bench", versions=versions("cuda"))
    print_summary(screen, outcome)
    return reports.write(outcome)


def _refuse_cpu(backend: str) -> None:
    reason = "--backend cpu was given"
    if backend != "cpu":
        try:
            require_gpu()
        except UnsupportedError as error:
            reason = str(error)
        else:
            return
    raise UnsupportedError(f"bench needs a GPU, but {reason}. The cpu backend's times say nothing about a GPU's.")


def _check_and_time(case: Case, options: RunOptions, lane: Lane) -> CaseResult:
    job = Job(case.module.path, case.id, options)
    checked = skipped(case, options.backend) or run_case(lane, job)
    if checked.status is not Status.PASS:
        return checked
    timed = lane.perform(replace(job, task=measure)).result
    findings, notes = (*timed.findings, *checked.findings), (*checked.notes, *timed.notes)
    return replace(checked, status=timed.status, findings=findings, notes=notes, timing=timed.timing)
