"""`goldenkit audit`."""

from functools import partial

import click
from click.core import ParameterSource

from goldenkit.backends import choose_backend, observing_backend
from goldenkit.cli.choosing import Request, takes_cases
from goldenkit.cli.launching import announce_backend, backend_option, rule_option, timeout_option
from goldenkit.cli.outputs import Outputs, takes_outputs
from goldenkit.cli.project import configured_backends
from goldenkit.cli.rerunning import renewal_notes, stale_among
from goldenkit.comparison.rules.language import parse_rule
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.processes import usable_cores
from goldenkit.core.results import RunResult
from goldenkit.core.structs import replace
from goldenkit.report.summaries import long_progress, print_audit_summary, print_scores
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import DEFAULT_TIMEOUT, RunOptions
from goldenkit.tools.audit.cases import audit_cases

_ONLY_WITH_MUTATE = ("limit", "min_score")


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
@takes_outputs
def audit(
    request: Request,
    outputs: Outputs,
    rule: str | None,
    mutate: bool,
    backend: str,
    limit: int | None,
    min_score: float,
    timeout: float,
    jobs: int | None,
) -> int:
    """Find cases that are too weak to fail.

    Without --mutate it tries wrong answers against each output's rule, and needs no device. Where the sim backend
    is chosen, it also reports the lines that no case reaches.
    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    project, screen = request.project, outputs.screen
    for name in () if mutate else _ONLY_WITH_MUTATE:
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --mutate.")
    outputs.claim()
    rule = None if rule is None else parse_rule(rule).text
    cases, broken = request.resolve()
    launching = RunOptions(backend, project.cases, project.store, project.golden, rule, timeout)
    if not mutate:
        outputs.add(*broken)
        with screen.progress(len(cases), "") as advance:
            for result in audit_cases(cases, project.store, rule):
                outputs.add(result)
                advance(result.id)
        run = RunResult(
            "", "", (), 0.0, rule, command="audit", notes=renewal_notes(stale_among(cases, outputs.results), project)
        )
        return outputs.finish(_with_reach(run, cases, launching, jobs or usable_cores(), outputs), print_audit_summary)
    from goldenkit.tools.audit.mutation import MutationOptions, score_suites

    choice = announce_backend(screen, backend)
    outputs.add(*broken)
    options = MutationOptions(replace(launching, backend=choice.backend), jobs or usable_cores(), limit, min_score)
    for result in score_suites(cases, options, partial(long_progress, screen)):
        outputs.add(result)
    return outputs.finish(RunResult(choice.backend, choice.device, (), 0.0, rule, command="audit"), print_scores)


def _with_reach(run: RunResult, cases: list[Case], launching: RunOptions, jobs: int, outputs: Outputs) -> RunResult:
    """Adds the lines that no case reaches, if a backend is chosen that can tell."""
    if not (observer := observing_backend(launching.backend, configured_backends)):
        return run
    from goldenkit.tools.audit.reach import measure_reach, of_whole_suites, weak_files

    try:
        choose_backend(observer)
    except UnsupportedError as error:
        return replace(
            run,
            notes=(
                *run.notes,
                f"coverage was not measured: {error}",
            ),
        )
    whole = of_whole_suites(cases)
    with outputs.screen.progress(len(whole), "coverage") as advance:
        coverage, notes = measure_reach(whole, replace(launching, backend=observer), jobs, advance)
    outputs.add(*weak_files(coverage))
    if len(whole) < len(cases):
        notes.append("coverage is measured only for suites that are chosen whole")
    return replace(run, coverage=coverage, notes=(*run.notes, *notes))
