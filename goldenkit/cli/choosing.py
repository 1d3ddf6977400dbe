"""The options of every command that takes cases."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from goldenkit.cli.project import Project
from goldenkit.errors import GoldenkitError
from goldenkit.report.console import Screen
from goldenkit.results import CaseResult
from goldenkit.suite.case import Case
from goldenkit.suite.catalog import discover
from goldenkit.suite.selection import Selection

FOLDER = click.Path(file_okay=False, path_type=Path)
golden_option = click.option("--golden", type=FOLDER, metavar="DIR", help="Where the case directories are.")

_OPTIONS = (
    click.argument("patterns", nargs=-1, metavar="[CASE]..."),
    click.option("--all", "everything", is_flag=True, help="Every case."),
    click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only cases with one of these tags."),
    click.option("--skip-tag", "skip_tags", multiple=True, metavar="TAG", help="Leave out cases with this tag."),
    click.option("--cases", type=FOLDER, metavar="DIR", help="Where the suites are."),
    golden_option,
)


@dataclass(frozen=True)
class Request:
    project: Project
    selection: Selection
    everything: bool

    def resolve(self, *, default_to_all: bool = False) -> tuple[list[Case], list[CaseResult]]:
        """The chosen cases, and an error for each broken suite that might have held more of them."""
        if self.everything and self.selection.patterns:
            raise click.UsageError("Give cases or --all, not both.")
        if not (self.everything or default_to_all or self.selection != Selection()):
            raise click.UsageError("Name some cases, or give --all.")
        catalog = discover(self.project.cases)
        cases = self.selection.apply(catalog)
        broken = list(catalog.broken) if self.selection.is_open_ended(catalog) else []
        for suite in () if broken else catalog.broken:
            Screen(stderr=True).line(("warning: ", "yellow"), f"a suite did not load: {suite.findings[0]}")
        if not cases and not broken:
            raise GoldenkitError("the tags leave none of the chosen cases. `goldenkit list` shows each case's tags.")
        return cases, broken


def takes_cases(command: Callable[..., int]) -> Callable[..., int]:
    """Adds the options, and passes them to the command as one Request."""

    @wraps(command)
    def with_request(
        patterns: tuple[str, ...],
        everything: bool,
        tags: tuple[str, ...],
        skip_tags: tuple[str, ...],
        cases: Path | None,
        golden: Path | None,
        **options: Any,
    ) -> int:
        return command(
            Request(Project.locate(cases, golden), Selection(patterns, tags, skip_tags), everything), **options
        )

    decorated: Callable[..., int] = with_request
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
