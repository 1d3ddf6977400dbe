"""`goldenkit run`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldenkit.backends import BACKENDS, gpu_backend
from goldenkit.cli.choosing import FOLDER, Request, parse_shard, takes_cases
from goldenkit.cli.launching import (
    announce_backend,
    backend_option,
    jobs_option,
    require_observer,
    rule_option,
    shard_option,
    timeout_option,
)
from goldenkit.cli.outputs import Outputs, takes_outputs_and_coverage
from goldenkit.cli.project import Project
from goldenkit.cli.running import finish_run, run_showing_progress
from goldenkit.comparison.rules.language import parse_rule
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.results import RunResult
from goldenkit.core.structs import replace
from goldenkit.store.mark import RunMark
from goldenkit.suite.case import Case
from goldenkit.suite.run.artifact import Artifact
from goldenkit.suite.run.history import History
from goldenkit.suite.run.jobs import DEFAULT_TIMEOUT, RunOptions
from goldenkit.suite.run.sanitizer import find_sanitizer
from goldenkit.suite.run.tree import RunTree
from goldenkit.suite.selection import Selection, shard
from goldenkit.workers.pool import open_workers

if TYPE_CHECKING:
    from goldenkit.cli.watching import Round


class _MarkingCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Marks the tree before anything can go wrong, so that not even a mistyped option leaves it passing."""
        if not ctx.resilient_parsing and {*ctx.help_option_names}.isdisjoint(args):
            given = self.make_context(None, [*args], resilient_parsing=True, ignore_unknown_options=True).params
            with suppress(GoldenkitError):
                tree = given.get("out") or Project.locate(given.get("cases"), given.get("golden")).golden
                RunMark(tree, given.get("share")).set_if_used(as_artifact=bool(given.get("out")))
        return super().parse_args(ctx, args)


@click.command(cls=_MarkingCommand)
@takes_cases
@click.option("--watch", is_flag=True, help="Keep going, and run again the cases that a saved file affects.")
@click.option("--failed", is_flag=True, help="Only the cases that did not pass when they last ran.")
@shard_option
@backend_option
@rule_option
@click.option(
    "--repeat", type=click.IntRange(min=1), default=1, metavar="N", help="Make and judge each case's launches N times."
)
@click.option("--sanitize", is_flag=True, help="Also run each case under compute-sanitizer's memcheck and racecheck.")
@click.option(
    "--races",
    type=click.Choice(["witness", "strict"]),
    default="witness",
    help="On sim. witness: a race fails a case if it can make the output wrong. strict: any race does.",
)
@timeout_option(DEFAULT_TIMEOUT)
@jobs_option
@click.option(
    "--out", type=FOLDER, metavar="DIR", help="Write a self-contained tree there; leave the golden folder be."
)
@click.option(
    "--keep", type=click.Choice(["all", "failed"]), help="failed: of a passing case, --out keeps only digests."
)
@takes_outputs_and_coverage
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every case.")
def run(
    request: Request,
    watch: bool,
    failed: bool,
    share: str | None,
    backend: str,
    rule: str | None,
    repeat: int,
    sanitize: bool,
    races: str,
    timeout: float,
    jobs: int | None,
    out: Path | None,
    keep: str | None,
    outputs: Outputs,
) -> int:
    """Launch the kernels of cases and judge their outputs.

    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    project, screen, context = request.project, outputs.screen, click.get_current_context()
    outputs.claim()
    if watch and not context.obj:
        from goldenkit.cli.watching import keep_watching

        if (
            unsuited := "--out"
            if out
            else "--shard"
            if share
            else ("--coverage" if "coverage" in outputs.paths else "")
        ):
            raise click.UsageError(f"--watch runs some cases at a time, and {unsuited} needs one whole run. Drop one.")
        return keep_watching(context, project, [*outputs.paths.values()])
    watching: Round | None = context.obj
    if keep and not out:
        raise click.UsageError("--keep says what --out keeps. Give --out DIR too.")
    if sanitize:
        if not (gpu := gpu_backend(backend)):
            raise click.UsageError(
                f"--sanitize needs the cuda backend. The {backend} backend always checks memory and ordering."
            )
        backend = gpu.name
    strict, covers = races == "strict", "coverage" in outputs.paths
    if strict or covers:
        backend = require_observer(backend, "--races strict" if strict else "--coverage")
    rule = None if rule is None else parse_rule(rule).text
    history = History(project.cases)
    cases, broken = request.resolve(default_to_all=failed)
    cases = _that_failed(cases, watching.failures if watching else history.failures()) if failed else cases
    part = None if share is None else parse_shard(share, cases)
    cases = shard(cases, part.index, part.count) if part else cases
    choice = announce_backend(screen, backend)
    provider = BACKENDS[choice.backend]
    if sanitize:
        find_sanitizer()
    blank = RunResult(choice.backend, choice.device, (), 0.0, rule, sanitize, shard=part, versions=provider.versions())
    blank = replace(blank, notes=choice.notes)
    tree = RunTree(project.golden, blank)
    if out:
        tree = Artifact(out.resolve(), blank, project.golden, keep_passed=keep != "failed")
    outputs.tree, store = tree, replace(project.store, spare=tree.root if out else None)
    options = RunOptions(
        choice.backend, project.cases, store, tree.root, rule, timeout, repeat, sanitize, outputs.draws_passes
    )
    options = replace(options, strict_races=strict, coverage=covers, second_backend=choice.second)
    jobs = jobs or provider.default_jobs()
    if watching:
        outputs.add(*broken)
        return watching.run(cases, blank, replace(options, journals=watching.journals), jobs, project, outputs)
    tree.start(cases, whole=request.selection == Selection() and not (failed or part))
    outputs.add(*broken)
    with open_workers(jobs) as workers:
        coverage = run_showing_progress(cases, options, workers, project, outputs)
    code = finish_run(cases, replace(blank, coverage=coverage), project, outputs)
    history.record(outputs.results[case.id] for case in cases)
    return code


def _that_failed(cases: list[Case], failures: set[str]) -> list[Case]:
    cases = [case for case in cases if case.id in failures]
    if not cases:
        raise GoldenkitError("nothing to rerun: none of these cases failed when it last ran.")
    return cases
