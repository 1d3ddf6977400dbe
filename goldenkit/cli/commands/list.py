"""`goldenkit list`."""

import click

from goldenkit.cli.choosing import Request, takes_cases
from goldenkit.core.results import ExitCode
from goldenkit.report.console import Screen


@click.command("list")
@takes_cases
def list_cases(request: Request) -> int:
    """Print case ids, one to a line, with their tags.

    A CASE is a full id, a unique case name, a suite name or a glob.
    """
    cases, broken = request.resolve(default_to_all=True)
    screen, width = Screen(), max((len(case.id) for case in cases), default=0)
    for case in cases:
        remarks = ", ".join([*case.tags, *([f"requires {case.requires}"] if case.requires else [])])
        screen.line(case.id.ljust(width + 2) if remarks else case.id, (remarks, "dim"))
    for suite in broken:
        Screen(stderr=True).line(("error: ", "bold red"), str(suite.findings[0]))
    return ExitCode.NO_VERDICT if broken else ExitCode.PASSED
