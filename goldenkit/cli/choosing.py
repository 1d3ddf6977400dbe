"""The options of every command that takes cases."""

import io
import re
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import wraps
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from goldenkit.cli.project import Project
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.results import CaseResult, Shard
from goldenkit.report.console import Screen
from goldenkit.store.formats.report import MOST_SHARDS
from goldenkit.suite.case import Case
from goldenkit.suite.catalog import Catalog, discover
from goldenkit.suite.selection import Selection

FOLDER = click.Path(file_okay=False, path_type=Path)
cases_option = click.option("--cases", type=FOLDER, metavar="DIR", help="Where the suites are.")
golden_option = click.option("--golden", type=FOLDER, metavar="DIR", help="Where the case directories are.")


def _completing(
    words_of: Callable[[Case], Iterable[str]],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        # The shell would take whatever a suite prints for an answer.
        with suppress(GoldenkitError), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            cases = discover(Project.locate(context.params.get("cases"), None).cases).cases
            return sorted({word for case in cases for word in words_of(case) if word.startswith(typed)})
        return []

    return complete


_complete_case = _completing(lambda case: (case.suite, case.id))
_TAG: dict[str, Any] = {"multiple": True, "metavar": "TAG", "shell_complete": _completing(lambda case: case.tags)}

_OPTIONS = (
    click.argument("patterns", nargs=-1, metavar="[CASE]...", shell_complete=_complete_case),
    click.option("--all", "everything", is_flag=True, help="Every case."),
    click.option("--tag", "tags", help="Only cases with one of these tags.", **_TAG),
    click.option("--skip-tag", "skip_tags", help="Leave out cases with this tag.", **_TAG),
    cases_option,
    golden_option,
)


class Request(Struct, frozen=True):
    project: Project
    selection: Selection
    everything: bool

    def resolve(
        self, *, default_to_all: bool = False, catalog: Catalog | None = None
    ) -> tuple[list[Case], list[CaseResult]]:
        """Returns the chosen cases, and an error for each broken suite that might have held more of them."""
        if self.everything and self.selection.patterns:
            raise click.UsageError("Give cases or --all, not both.")
        if not (self.everything or default_to_all or self.selection != Selection()):
            raise click.UsageError("Name some cases, or give --all.")
        catalog = catalog or discover(self.project.cases)
        cases = self.selection.apply(catalog)
        broken = list(catalog.broken) if self.selection.is_open_ended(catalog) else []
        unasked = (f"a suite did not load: {suite.findings[0]}" for suite in catalog.broken if not broken)
        for warning in (*catalog.warnings, *unasked):
            Screen(stderr=True).line(("warning: ", "yellow"), warning)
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


def parse_shard(share: str, cases: Iterable[Case]) -> Shard:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", share)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
        raise click.BadParameter(
            f"give I/N with I from 1 to N, as in 2/4; N is at most {MOST_SHARDS}.", param_hint="--shard"
        )
    return Shard.of(int(match[1]), int(match[2]), (case.id for case in cases))
