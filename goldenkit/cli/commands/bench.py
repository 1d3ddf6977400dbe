"""`goldenkit bench`."""

import shlex
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import click

from goldenkit.backends import gpu_backend
from goldenkit.cli.choosing import Request, takes_cases
from goldenkit.cli.launching import announce_backend, backend_option, timeout_option
from goldenkit.cli.outputs import Outputs, takes_outputs
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.results import CaseResult, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.device.provider import Provider
from goldenkit.report.terminal import print_summary
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import DEFAULT_TIMEOUT, Job, RunOptions
from goldenkit.suite.run.supervisor import run_case
from goldenkit.tools.bench.baseline import Baseline
from goldenkit.tools.bench.measure import measure
from goldenkit.workers.pool import Worker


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
@takes_outputs
def bench(request: Request, outputs: Outputs, baseline_path: Path | None, backend: str, timeout: float) -> int:
    """Time kernels that pass their cases.

    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    project, screen = request.project, outputs.screen
    outputs.claim(reading=[baseline_path] if baseline_path else [])
    baseline = Baseline.read(baseline_path) if baseline_path else None
    cases, broken = request.resolve()
    provider = _require_gpu(backend)
    choice = announce_backend(screen, provider.name)
    if baseline:
        baseline.require(choice.device, [case.id for case in cases])
    outputs.add(*broken)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as scratch,
        closing(Worker()) as worker,
        screen.progress(len(cases), "") as advance,
    ):
        options = RunOptions(choice.backend, project.cases, project.store, Path(scratch), None, timeout)
        for case in cases:
            result = _check_and_time(case, options, worker)
            result = baseline.judge(result) if baseline else result
            if result.status in (Status.FAIL, Status.ERROR):
                against = ["--baseline", str(baseline_path)] if baseline else []
                result = replace(result, rerun=shlex.join([*project.command("bench", case.id), *against]))
            outputs.add(result)
            advance(case.id)
    blank = RunResult(choice.backend, choice.device, (), 0.0, command="bench", versions=provider.versions())
    return outputs.finish(blank, print_summary, (case.id for case in cases))


def _require_gpu(backend: str) -> Provider:
    try:
        if not (provider := gpu_backend(backend)):
            raise UnsupportedError(f"--backend {backend} was given")
        provider.device()
    except UnsupportedError as error:
        raise UnsupportedError(
            f"bench needs a GPU, but {error}. Another backend's times say nothing about a GPU's."
        ) from None
    return provider


def _check_and_time(case: Case, options: RunOptions, worker: Worker) -> CaseResult:
    checked = run_case(worker, case, options)
    if checked.status is not Status.PASS:
        return checked
    timed = worker.perform(Job(case.module.path, case.id, options, measure)).result
    findings, notes = (*timed.findings, *checked.findings), (*checked.notes, *timed.notes)
    return replace(checked, status=timed.status, findings=findings, notes=notes, timing=timed.timing)
