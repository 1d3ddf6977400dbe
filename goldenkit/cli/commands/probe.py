"""`goldenkit probe`."""

from contextlib import suppress
from functools import partial

import click

from goldenkit.backends import BACKENDS
from goldenkit.cli.choosing import Request, parse_shard, takes_cases
from goldenkit.cli.launching import (
    announce_backend,
    backend_option,
    jobs_option,
    observer_beside,
    rule_option,
    shard_option,
    timeout_option,
)
from goldenkit.cli.outputs import Outputs, takes_outputs
from goldenkit.cli.rerunning import renewal_notes, stale_among, with_probe_rerun
from goldenkit.comparison.rules.language import parse_rule
from goldenkit.core.results import CaseResult, Finding, RunResult
from goldenkit.core.structs import replace
from goldenkit.report.console import one_line
from goldenkit.report.summaries import long_progress, print_probes
from goldenkit.suite.run.jobs import DEFAULT_TIMEOUT, RunOptions
from goldenkit.suite.selection import shard
from goldenkit.tools.probe.attempts import DEFAULT_BUDGET, DEFAULT_MEMORY, DEFAULT_REACH, ProbeOptions
from goldenkit.tools.probe.case import SEARCH_SECONDS, Prober
from goldenkit.workers.pool import in_parallel, open_workers


@click.command()
@takes_cases
@click.option(
    "--budget",
    type=click.FloatRange(0, 1e9, min_open=True),
    default=DEFAULT_BUDGET,
    show_default=True,
    metavar="SECONDS",
    help="For the whole probe of each operation, compiling apart.",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 1e9),
    default=SEARCH_SECONDS,
    show_default=True,
    metavar="S",
    help="Of that, the most for a random search, once every variation has been tried.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**63 - 1),
    default=0,
    show_default=True,
    metavar="N",
    help="For the variations' inputs and the search.",
)
@click.option(
    "--memory",
    type=click.IntRange(1, 2**30),
    default=DEFAULT_MEMORY >> 20,
    show_default=True,
    metavar="MIB",
    help="What a variation may take, in each worker.",
)
@click.option(
    "--reach",
    type=click.IntRange(0, 2**20),
    default=DEFAULT_REACH >> 30,
    show_default=True,
    metavar="GIB",
    help="With sim: a 32-bit index fails if it wraps with buffers no larger than this. An H100 has 80.",
)
@shard_option
@backend_option
@rule_option
@timeout_option(DEFAULT_TIMEOUT)
@jobs_option
@takes_outputs
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every variation.")
def probe(
    request: Request,
    outputs: Outputs,
    budget: float,
    seconds: float,
    seed: int,
    memory: int,
    reach: int,
    share: str | None,
    backend: str,
    rule: str | None,
    timeout: float,
    jobs: int | None,
) -> int:
    """Try cases at the sizes and on the values that break kernels.

    It varies each case's sizes and values, fills unused inputs with NaN, and misaligns buffers. It writes no golden.
    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    project, screen = request.project, outputs.screen
    outputs.claim()
    rule = None if rule is None else parse_rule(rule).text
    cases, broken = request.resolve()
    part = None if share is None else parse_shard(share, cases)
    cases = shard(cases, part.index, part.count) if part else cases
    choice = announce_backend(screen, backend)
    provider = BACKENDS[choice.backend]
    launching = RunOptions(choice.backend, project.cases, project.store, project.golden, rule, timeout)
    options = ProbeOptions(launching, seed, memory << 20, reach << 30, observer_beside(choice.backend), budget)

    def tell(case_id: str, finding: Finding) -> None:
        screen.line((f"found in {one_line(case_id)}: {one_line(finding.message)}", "dim"))

    def add(result: CaseResult) -> None:
        outputs.add(with_probe_rerun(result, project, options, prober.seconds_for(by_id[result.id])))

    prober, by_id = Prober(cases, options, seconds, tell), {case.id: case for case in cases}
    outputs.add(*broken)
    with (
        suppress(KeyboardInterrupt),
        open_workers(jobs or provider.default_jobs()) as workers,
        long_progress(screen, len(cases), "probed") as advance,
    ):

        def on_result(result: CaseResult) -> None:
            add(result)
            advance(result.id)

        in_parallel(workers, cases, prober.probe, on_result)
    for result in filter(None, map(prober.so_far, [each for each in by_id if each not in outputs.results])):
        add(result)
    blank = RunResult(
        choice.backend, choice.device, (), 0.0, rule, command="probe", shard=part, versions=provider.versions()
    )
    blank = replace(blank, notes=(*renewal_notes(stale_among(cases, outputs.results), project), *choice.notes))
    return outputs.finish(blank, partial(print_probes, verbose=outputs.verbose), (case.id for case in cases))
