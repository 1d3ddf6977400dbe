"""`goldenkit audit`."""

import time
from collections.abc import Iterator
from functools import partial

import click
from click.core import ParameterSource

from goldenkit.audit.cases import audit_cases
from goldenkit.cli.choosing import Request, takes_cases
from goldenkit.cli.launching import announce_backend, backend_option, rule_option, timeout_option, usable_cores
from goldenkit.cli.outputs import Reports, takes_reports
from goldenkit.cli.rerunning import DEFAULT_TIMEOUT
from goldenkit.core.results import CaseResult, RunResult
from goldenkit.report.console import Screen
from goldenkit.report.summaries import long_progress, print_audit_summary, print_scores
from goldenkit.report.terminal import CasePrinter, tally
from goldenkit.rules.language import parse_rule
from goldenkit.suite.case import Case
from goldenkit.workers.messages import RunOptions

_ONLY_WITH_MUTATE = ("backend", "limit", "min_score", "timeout", "jobs")


def _percentage(context: click.Context, parameter: click.Parameter, text: str) -> float:
    try:
        score = float(text.removesuffix("%"))
    except ValueError:
        score = -1
    # Whoever writes 0.9 means 90, and would be told that almost any suite is good enough.
    if not 0 <= score <= 100 or (0 < score <= 1 and not text.endswith("%")):
        raise click.BadParameter("give a percentage, as in 90.")
    return score


@click.command()
@takes_cases
@rule_option
@click.option("--mutate", is_flag=True, help="Plant faults in copies of the kernels, and count those that cases catch.")
@backend_option
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Try a fixed sample of N mutants of each suite.")
@click.option("--min-score", default="0", callback=_percentage, metavar="PERCENT", help="Fail a suite that kills less.")
@timeout_option(DEFAULT_TIMEOUT)
@click.option(
    "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Worker processes.  [default: the cores, up to 8]"
)
@takes_reports
def audit(
    request: Request,
    reports: Reports,
    rule: str | None,
    mutate: bool,
    backend: str,
    limit: int | None,
    min_score: float,
    timeout: float,
    jobs: int | None,
) -> int:
    """Find cases that are too weak to fail.

    Without --mutate it tries wrong answers against each output's rule, and needs no device.
    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    started, project, screen = time.monotonic(), request.project, Screen()
    for name in () if mutate else _ONLY_WITH_MUTATE:
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --mutate.")
    reports.claim()
    rule = None if rule is None else parse_rule(rule).text
    cases, results = request.resolve()
    if mutate:
        from goldenkit.audit.mutation import MutationOptions, score_suites

        choice = announce_backend(screen, backend)
        backend, device = choice.backend, choice.device
        launching = RunOptions(backend, project.cases, project.store, project.golden, rule, timeout, 1, False)
        options = MutationOptions(launching, jobs or usable_cores(), limit, min_score)
        coming = score_suites(cases, options, partial(long_progress, screen))
    else:
        backend, device, coming = "", "", _audited(screen, request, cases, rule)

    printer = CasePrinter(screen)
    for result in results:
        printer(result)
    for result in coming:
        printer(result)
        results.append(result)
    printer.close()
    outcome = RunResult(backend, device, tuple(results), time.monotonic() - started, rule, command="audit")
    if mutate:
        print_scores(screen, outcome)
        screen.line(*tally(results), f" in {outcome.seconds:.1f} s on {backend}")
    else:
        print_audit_summary(screen, outcome)
    return reports.write(outcome)


def _audited(screen: Screen, request: Request, cases: list[Case], rule: str | None) -> Iterator[CaseResult]:
    with screen.progress(len(cases), "") as advance:
        for result in audit_cases(cases, request.project.store, rule):
            advance(result.id)
            yield result
