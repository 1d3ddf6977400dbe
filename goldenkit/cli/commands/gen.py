"""`goldenkit gen`."""

import click

from goldenkit.cli.choosing import Request, takes_cases
from goldenkit.core.errors import GoldenkitError, StaleGoldenError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult, Finding, Status, exit_code
from goldenkit.core.words import listed
from goldenkit.goldens.generate import DEFAULT_SEED, generate
from goldenkit.report.console import Screen
from goldenkit.report.terminal import CasePrinter


@click.command()
@takes_cases
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    help=f"Seed for the inputs.  [default: {DEFAULT_SEED}; for --check, the stored one]",
)
@click.option("--check", is_flag=True, help="Write nothing; fail if the suite no longer reproduces what is stored.")
@click.option("--foreign-names", is_flag=True, help="Name the files after the operation's aliases.")
def gen(request: Request, seed: int | None, check: bool, foreign_names: bool) -> int:
    """Write the inputs and goldens of cases.

    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    if check and foreign_names:
        raise click.UsageError("--check writes nothing, so --foreign-names has no meaning with it.")
    cases, results = request.resolve()
    screen, store = Screen(), request.project.store
    printer, written = CasePrinter(screen), 0
    for result in results:
        printer(result)
    with screen.progress(len(cases), "") as advance:
        for case in cases:
            result = CaseResult(case.id, Status.PASS)
            try:
                if check:
                    store.check(case, seed)
                else:
                    directory = store.root / case.id
                    kept = generate(
                        case, directory, DEFAULT_SEED if seed is None else seed, foreign_names=foreign_names
                    )
                    written += kept is not None
                    if kept:
                        screen.line(f"{shown(directory)} held data from elsewhere, now kept as {listed(kept)}.")
            except GoldenkitError as error:
                status = Status.FAIL if isinstance(error, StaleGoldenError) else Status.ERROR
                result = CaseResult(case.id, status, (Finding.of(error),))
            printer(result)
            results.append(result)
            advance(case.id)
    printer.close()

    statuses = [result.status for result in results]
    counts = {
        "out of date": statuses.count(Status.FAIL),
        "not checked" if check else "not generated": statuses.count(Status.ERROR),
        "written": written,
        "reproduced" if check else "unchanged": statuses.count(Status.PASS) - written,
    }
    screen.line(", ".join(f"{count} {word}" for word, count in counts.items() if count), f" in {shown(store.root)}")
    return exit_code(statuses)
