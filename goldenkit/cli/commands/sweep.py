"""`goldenkit sweep`."""

import secrets
import shlex
from contextlib import closing, suppress
from pathlib import Path

import click

from goldenkit.cli.choosing import FOLDER, Request, takes_cases
from goldenkit.cli.launching import announce_backend, backend_option, positive_seconds, rule_option, timeout_option
from goldenkit.cli.outputs import Outputs, takes_outputs
from goldenkit.comparison.rules.language import parse_rule
from goldenkit.core.results import RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.report.summaries import long_progress, print_examples
from goldenkit.suite.goldens.store import GoldenStore
from goldenkit.suite.run.jobs import RunOptions
from goldenkit.tools.search.hunt import Budget
from goldenkit.tools.sweep.operation import sweep_space
from goldenkit.tools.sweep.space import spaces_of
from goldenkit.workers.pool import Worker

_DEFAULT_EXAMPLES = 100
_DEFAULT_TIMEOUT = 10.0


@click.command()
@takes_cases
@click.option(
    "--examples",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Examples for each operation.  [default: {_DEFAULT_EXAMPLES}, unless --seconds is given]",
)
@click.option("--seconds", type=float, callback=positive_seconds, metavar="S", help="Time to search each operation.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Repeat a sweep.  [default: a fresh one]")
@backend_option
@rule_option
@timeout_option(_DEFAULT_TIMEOUT)
@click.option(
    "--out", type=FOLDER, default="sweep-failures", show_default=True, metavar="DIR", help="Where failing cases go."
)
@takes_outputs
def sweep(
    request: Request,
    outputs: Outputs,
    examples: int | None,
    seconds: float | None,
    seed: int | None,
    backend: str,
    rule: str | None,
    timeout: float,
    out: Path,
) -> int:
    """Search for the input that breaks a kernel.

    It runs the operations of the chosen cases on fresh seeds and on the values in their `ranges`.
    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    project, screen = request.project, outputs.screen
    if out.resolve().is_relative_to(project.golden):
        raise click.BadParameter("a sweep leaves the golden folder alone. Choose another.", param_hint="--out")
    outputs.claim()
    rule = None if rule is None else parse_rule(rule).text
    cases, broken = request.resolve()
    seed = secrets.randbelow(10**9) if seed is None else seed
    budget = Budget(examples or (None if seconds else _DEFAULT_EXAMPLES), seconds)
    choice = announce_backend(screen, backend)
    screen.line(("Seed: ", "bold"), str(seed))
    options = RunOptions(choice.backend, project.cases, GoldenStore(out.resolve()), out.resolve(), rule, timeout)
    spaces = list(spaces_of(cases))
    outputs.add(*broken)
    with suppress(KeyboardInterrupt), closing(Worker()) as worker:
        for space in spaces:
            with long_progress(screen, budget.examples, space.id) as advance:
                result = sweep_space(space, seed, budget, options, worker, advance)
            if result.sweep and result.status is not Status.PASS:
                result = replace(result, rerun=_rerun(request, options, seed, result.sweep.examples))
            outputs.add(result)
            if worker.interrupted.is_set():
                break
    blank = RunResult(choice.backend, choice.device, (), 0.0, rule, command="sweep")
    return outputs.finish(blank, print_examples, (space.id for space in spaces))


def _rerun(request: Request, options: RunOptions, seed: int, examples: int) -> str:
    """Returns the command with the same cases, since they give the fields that have no range."""
    chosen = request.selection
    words = [*request.project.command("sweep", *chosen.patterns), *(["--all"] if request.everything else [])]
    pairs = [
        *(("--tag", tag) for tag in chosen.tags),
        *(("--skip-tag", tag) for tag in chosen.skip_tags),
        ("--seed", str(seed)),
        ("--examples", str(max(examples, 1))),
        ("--backend", options.backend),
        *([("--rule", options.rule)] if options.rule else []),
        *([("--timeout", f"{options.timeout:g}")] if options.timeout != _DEFAULT_TIMEOUT else []),
    ]
    return shlex.join([*words, *(word for pair in pairs for word in pair)])
