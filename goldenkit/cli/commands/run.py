"""`goldenkit run`."""

import time
from dataclasses import replace
from pathlib import Path

import click

from goldenkit.backends.cuda.gpus import find_gpus
from goldenkit.cli.choosing import FOLDER, Request, parse_shard, takes_cases
from goldenkit.cli.launching import announce_backend, backend_option, rule_option, timeout_option, usable_cores
from goldenkit.cli.outputs import Reports, takes_reports
from goldenkit.cli.rerunning import DEFAULT_TIMEOUT, with_rerun
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.results import CaseResult, ExitCode, RunResult, Status
from goldenkit.report.console import Screen
from goldenkit.report.terminal import CasePrinter, print_summary
from goldenkit.rules.language import parse_rule
from goldenkit.run.artifact import Artifact, mark_failure, versions
from goldenkit.run.history import History
from goldenkit.run.sanitizer import find_sanitizer
from goldenkit.run.supervisor import run_cases
from goldenkit.suite.case import Case
from goldenkit.suite.selection import Selection, shard
from goldenkit.workers.messages import RunOptions


@click.command()
@takes_cases
@click.option("--failed", is_flag=True, help="Only the cases that did not pass when they last ran.")
@click.option("--shard", "share", metavar="I/N", help="Only the I-th of N equal shares, counting from 1.")
@backend_option
@rule_option
@click.option(
    "--repeat", type=click.IntRange(min=1), default=1, metavar="N", help="Make and judge each case's launches N times."
)
@click.option("--sanitize", is_flag=True, help="Also run each case under compute-sanitizer's memcheck and racecheck.")
@timeout_option(DEFAULT_TIMEOUT)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Worker processes.  [default: one for each GPU, else the cores, up to 8]",
)
@click.option(
    "--out", type=FOLDER, metavar="DIR", help="Write a self-contained tree there; leave the golden folder be."
)
@click.option(
    "--keep", type=click.Choice(["all", "failed"]), help="failed: of a passing case, --out keeps only digests."
)
@takes_reports
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every case.")
def run(
    request: Request,
    failed: bool,
    share: str | None,
    backend: str,
    rule: str | None,
    repeat: int,
    sanitize: bool,
    timeout: float,
    jobs: int | None,
    out: Path | None,
    keep: str | None,
    reports: Reports,
    verbose: bool,
) -> int:
    """Launch the kernels of cases and judge their outputs.

    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    started, project = time.monotonic(), request.project
    reports.claim()
    if keep and not out:
        raise click.UsageError("--keep says what --out keeps. Give --out DIR too.")
    if sanitize and backend == "cpu":
        raise click.UsageError("--sanitize needs the cuda backend. The cpu backend always checks memory and ordering.")
    rule = None if rule is None else parse_rule(rule).text
    history = History(project.cases)
    cases, broken = request.resolve(default_to_all=failed)
    cases = _that_failed(cases, history) if failed else cases
    part = None if share is None else parse_shard(share, cases)
    cases = shard(cases, part.index, part.count) if part else cases
    screen = Screen()
    choice = announce_backend(screen, "cuda" if sanitize else backend)
    if sanitize:
        find_sanitizer()
    blank = RunResult(
        choice.backend, choice.device, (), 0.0, rule, sanitize, shard=part, versions=versions(choice.backend)
    )
    artifact = Artifact(out.resolve(), project.golden, blank, keep != "failed") if out else None
    if artifact:
        artifact.start(cases, whole=request.selection == Selection() and not (failed or part))
    store = replace(project.store, spare=artifact.root if artifact else None)
    options = RunOptions(
        choice.backend,
        project.cases,
        store,
        store.spare or store.root,
        rule,
        timeout,
        repeat,
        sanitize,
        reports.draws_passes,
    )
    by_id = {case.id: case for case in cases}

    def filed(result: CaseResult) -> CaseResult:
        result = with_rerun(result, project, options)
        if artifact:
            return artifact.add(by_id[result.id], result)
        mark_failure(project.golden, blank, result)
        return result

    printer = CasePrinter(screen, verbose=verbose)
    for suite in broken:
        printer(suite)
    finished: dict[str, CaseResult] = {}
    failures = 0
    with screen.progress(len(cases), "") as advance:

        def on_result(result: CaseResult) -> None:
            nonlocal failures
            finished[result.id] = filed(result)
            failures += result.status is Status.FAIL
            printer(finished[result.id])
            advance(f"{failures} failed" if failures else result.id)

        results = run_cases(cases, options, jobs or _default_jobs(choice.backend), on_result)
    results = [finished.get(result.id) or filed(result) for result in results]
    history.record(results)
    outcome = replace(blank, cases=(*broken, *results), seconds=time.monotonic() - started)
    printer.close()
    print_summary(screen, outcome)
    code = reports.write(outcome)
    if artifact:
        try:
            artifact.finish(outcome)
        except GoldenkitError as error:
            Screen(stderr=True).line(("error: ", "bold red"), str(error))
            return code or ExitCode.NO_VERDICT
    return code


def _that_failed(cases: list[Case], history: History) -> list[Case]:
    failures = history.failures()
    cases = [case for case in cases if case.id in failures]
    if not cases:
        raise GoldenkitError("nothing to rerun: none of these cases failed when it last ran.")
    return cases


def _default_jobs(backend: str) -> int:
    return len(find_gpus().selectors) if backend == "cuda" else usable_cores()
