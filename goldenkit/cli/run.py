"""`goldenkit run`."""

import math
import os
import re
import shlex
import time
from dataclasses import replace
from pathlib import Path

import click

from goldenkit.cli.choosing import FOLDER, Request, takes_cases
from goldenkit.comparison.rules import parse_rule
from goldenkit.devices.choose import choose_backend
from goldenkit.errors import GoldenkitError
from goldenkit.report.console import Screen
from goldenkit.report.destination import ReportFile
from goldenkit.report.json_report import json_report
from goldenkit.report.junit import junit_report
from goldenkit.report.terminal import CasePrinter, print_summary
from goldenkit.results import CaseResult, RunResult, Status, exit_code
from goldenkit.run.history import History
from goldenkit.run.messages import RunOptions
from goldenkit.run.sanitizer import find_sanitizer
from goldenkit.run.supervisor import run_cases
from goldenkit.suite.case import Case
from goldenkit.suite.selection import shard

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_DEFAULT_TIMEOUT = 60.0
_MOST_DEFAULT_JOBS = 8


@click.command()
@takes_cases
@click.option("--failed", is_flag=True, help="Only the cases that did not pass when they last ran.")
@click.option("--shard", "share", metavar="I/N", help="Only the I-th of N equal shares, counting from 1.")
@click.option(
    "--backend", type=click.Choice(["auto", "cuda", "cpu"]), default="auto", help="auto takes the GPU if there is one."
)
@click.option("--rule", metavar="RULE", help="Replace every output's rule, as in close:atol=1e-5,rtol=1e-3.")
@click.option(
    "--repeat", type=click.IntRange(min=1), default=1, metavar="N", help="Make and judge each case's launches N times."
)
@click.option("--sanitize", is_flag=True, help="Also run each case under compute-sanitizer's memcheck and racecheck.")
@click.option(
    "--timeout",
    type=float,
    default=_DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="For each launch, compiling excluded.",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Worker processes.  [default: 1 on a GPU, else the cores, up to 8]",
)
@click.option("--out", type=FOLDER, metavar="DIR", help="Write outputs under DIR, not into the case directories.")
@click.option("--json", "json_path", type=_FILE, help="Write a JSON report.")
@click.option("--junit", "junit_path", type=_FILE, help="Write a JUnit XML report.")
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
    json_path: Path | None,
    junit_path: Path | None,
    verbose: bool,
) -> int:
    """Launch the kernels of cases and judge their outputs.

    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    started, project = time.monotonic(), request.project
    reports = [
        (ReportFile(path), render) for path, render in ((json_path, json_report), (junit_path, junit_report)) if path
    ]
    if not 0 < timeout < math.inf:
        raise click.BadParameter("give a number of seconds above 0.", param_hint="--timeout")
    if sanitize and backend == "cpu":
        raise click.UsageError("--sanitize needs the cuda backend. The cpu backend always checks memory and ordering.")
    rule = None if rule is None else parse_rule(rule).text
    history = History(project.cases)
    cases, broken = request.resolve(default_to_all=failed)
    cases = _narrowed(cases, history if failed else None, share)
    choice = choose_backend("cuda" if sanitize else backend)
    if sanitize:
        find_sanitizer()
    outputs = out.resolve() if out else project.golden
    options = RunOptions(choice.backend, project.cases, project.store, outputs, rule, timeout, repeat, sanitize)
    jobs = jobs or (1 if choice.backend == "cuda" else min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS))

    def with_rerun(result: CaseResult) -> CaseResult:
        if result.status in (Status.PASS, Status.SKIP):
            return result
        return replace(result, rerun=shlex.join([*project.command("run", result.id), *_flags(options, out)]))

    screen = Screen()
    screen.line(
        ("Backend: ", "bold"), f"{choice.backend} ({choice.device})", f", as {choice.reason}" * bool(choice.reason)
    )
    printer, failures = CasePrinter(screen, verbose=verbose), []
    for suite in broken:
        printer(suite)
    with screen.progress(len(cases), "") as advance:

        def on_result(result: CaseResult) -> None:
            failures.extend([result] * (result.status is Status.FAIL))
            printer(with_rerun(result))
            advance(f"{len(failures)} failed" if failures else result.id)

        results = [with_rerun(result) for result in run_cases(cases, options, jobs, on_result)]
    history.record(results)
    outcome = RunResult(choice.backend, choice.device, (*broken, *results), time.monotonic() - started, rule, sanitize)
    printer.close()
    print_summary(screen, outcome)
    statuses = [result.status for result in outcome.cases]
    for file, render in reports:
        try:
            file.write(render(outcome))
        except GoldenkitError as error:
            Screen(stderr=True).line(("error: ", "bold red"), str(error))
            statuses.append(Status.ERROR)
    return exit_code(statuses)


def _narrowed(cases: list[Case], history: History | None, share: str | None) -> list[Case]:
    if history:
        failures = history.failures()
        cases = [case for case in cases if case.id in failures]
        if not cases:
            raise GoldenkitError("nothing to rerun: none of these cases failed when it last ran.")
    if share is not None:
        match = re.fullmatch(r"(\d+)/(\d+)", share)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise click.BadParameter("give I/N with I from 1 to N, as in 2/4.", param_hint="--shard")
        cases = shard(cases, int(match[1]), int(match[2]))
    return cases


def _flags(options: RunOptions, out: Path | None) -> list[str]:
    """Those that bear on a case's result."""
    values = {
        "--backend": options.backend,
        "--rule": options.rule,
        "--repeat": options.repeat > 1 and options.repeat,
        "--timeout": options.timeout != _DEFAULT_TIMEOUT and f"{options.timeout:g}",
        "--out": out,
    }
    return [word for flag, value in values.items() if value for word in (flag, str(value))] + [
        "--sanitize"
    ] * options.sanitize
