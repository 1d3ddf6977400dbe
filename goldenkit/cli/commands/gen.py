"""`goldenkit gen`."""

import click

from goldenkit.casedir.directory import CaseDirectory
from goldenkit.cli.choosing import Request, takes_cases
from goldenkit.cli.outputs import Outputs
from goldenkit.core.errors import GoldenkitError, StaleGoldenError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult, Finding, RunResult, Status
from goldenkit.goldens.generate import DEFAULT_SEED, generate
from goldenkit.report.console import Screen
from goldenkit.report.terminal import print_notes


@click.command()
@takes_cases
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    help=f"Seed for the inputs.  [default: the case's stored one, else {DEFAULT_SEED}]",
)
@click.option("--check", is_flag=True, help="Write nothing; fail if the suite no longer reproduces what is stored.")
@click.option("--foreign-names", is_flag=True, help="Name the files after the operation's aliases.")
def gen(request: Request, seed: int | None, check: bool, foreign_names: bool) -> int:
    """Write the inputs and goldens of cases.

    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    if check and foreign_names:
        raise click.UsageError("--check writes nothing, so --foreign-names has no meaning with it.")
    cases, broken = request.resolve()
    outputs, store, written = Outputs({}), request.project.store, 0
    outputs.add(*broken)
    with outputs.screen.progress(len(cases), "") as advance:
        for case in cases:
            try:
                notes: list[str] = []
                if check:
                    store.check(case, seed)
                else:
                    changed, notes = generate(
                        case, CaseDirectory(store.root / case.id), seed, foreign_names=foreign_names
                    )
                    written += changed
                outputs.add(CaseResult(case.id, Status.PASS, notes=tuple(notes)))
            except GoldenkitError as error:
                status = Status.FAIL if isinstance(error, StaleGoldenError) else Status.ERROR
                outputs.add(CaseResult(case.id, status, (Finding.of(error),)))
            advance(case.id)

    def summarise(screen: Screen, run: RunResult) -> None:
        print_notes(screen, run)
        counts = {
            "out of date": run.count(Status.FAIL),
            "not checked" if check else "not generated": run.count(Status.ERROR),
            "written": written,
            "reproduced" if check else "unchanged": run.count(Status.PASS) - written,
        }
        screen.line(", ".join(f"{count} {word}" for word, count in counts.items() if count), f" in {shown(store.root)}")

    return outputs.finish(RunResult("", "", (), 0.0, command="gen"), summarise)
