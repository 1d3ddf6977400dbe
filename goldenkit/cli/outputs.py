"""The one owner of what a command puts out: its lines, its reports, its tree and its exit code."""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult, Finding, RunResult, Status, exit_code
from goldenkit.core.structs import replace
from goldenkit.report.console import Screen
from goldenkit.report.destination import ReportFile, would_lose_content
from goldenkit.report.terminal import CasePrinter, print_report
from goldenkit.store.formats.member import Member
from goldenkit.store.formats.report import holds_report
from goldenkit.store.names import RECORD

if TYPE_CHECKING:
    from goldenkit.suite.run.tree import RunTree


class _Format(NamedTuple):
    help: str
    renderer: str  # "module:function"; it loads only when asked for
    signature: bytes  # a pattern for the start of such a report; JSON is parsed instead


_FORMATS = {
    "json": _Format("Write a JSON report.", "store.formats.report:report_bytes", b""),
    "junit": _Format("Write a JUnit XML report.", "report.junit:junit_report", rb'<testsuite [^>]*name="goldenkit'),
    "markdown": _Format(
        "Write a summary that fits a GitHub job's page.", "report.markdown:markdown_report", rb"\A## goldenkit "
    ),
    "html": _Format(
        "Write one offline page, with heat maps.", "report.html:html_report", "· goldenkit.*</title>".encode()
    ),
    "coverage": _Format("Write the coverage of device code in lcov's format.", "report.coverage:lcov", rb"\ATN:"),
}
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


class Outputs:
    """A command calls `claim` before its work, `add` for each result, and returns what `finish` does."""

    def __init__(self, paths: Mapping[str, Path], *, verbose: bool = False) -> None:
        self.screen, self.paths, self.verbose = Screen(), paths, verbose
        self.results: dict[str, CaseResult] = {}  # by id
        self.tree: RunTree | None = None  # stores each result that is added
        self._started, self._printer = time.monotonic(), CasePrinter(self.screen, verbose=verbose)
        self._files: dict[str, ReportFile] = {}
        self.were_written = True

    @property
    def draws_passes(self) -> bool:
        """Whether passing cases should get pictures too. Drawing takes several times as long as comparing."""
        return "html" in self.paths

    @property
    def draws_failures(self) -> bool:
        """Whether any report has room for pictures."""
        return self.draws_passes or "json" in self.paths

    def claim(self, reading: Iterable[Path] = ()) -> None:
        """Removes old reports, and refuses a bad path, one of the files to be read, or a file that is no report."""
        taken = {path.resolve(): "is a file that this command reads" for path in reading}
        for name, path in self.paths.items():
            if use := taken.get(path.resolve()):
                raise click.UsageError(f"--{name} {shown(path)} {use}. Choose another name.")
            if would_lose_content(path) and not _is_report(name, path):
                raise click.UsageError(
                    f"--{name} would replace {shown(path)}, which is no such report. "
                    f"Put the report's own name after --{name}, or delete that file first."
                )
            if path.is_file() or not path.exists():
                taken[path.resolve()] = f"is also given to --{name}"
        self._files = {name: ReportFile(path) for name, path in self.paths.items()}

    def add(self, *results: CaseResult) -> None:
        for result in results:
            self.results[result.id] = self.tree.add(result) if self.tree else result
            self._printer(self.results[result.id])

    def finish(self, run: RunResult, summarise: Callable[[Screen, RunResult], None], ids: Iterable[str] = ()) -> int:
        """Completes `run` with the results that were added. Those of `ids` come last, in that order."""
        for case_id in ids:
            if case_id not in self.results:
                result = CaseResult.interrupted(case_id)
                self.results[case_id] = self.tree.add(result) if self.tree else result
            self.results[case_id] = self.results.pop(case_id)
        self._printer.close()
        run = replace(run, cases=tuple(self.results.values()), seconds=time.monotonic() - self._started)
        summarise(self.screen, run)
        return self._write(run)

    def present(self, run: RunResult) -> int:
        """Stands in for `add` and `finish` where the results all come at once."""
        print_report(self.screen, run, verbose=self.verbose)
        return self._write(run)

    def _write(self, run: RunResult) -> int:
        """Returns the exit code. A report that could not be written is not a success."""
        writers: list[Callable[[RunResult], None]] = [
            partial(_render, name, file) for name, file in self._files.items()
        ]
        errors = []
        for write in writers + ([self.tree.write_report] if self.tree else []):
            try:
                write(run)
            except GoldenkitError as error:
                Screen(stderr=True).line(("error: ", "bold red"), str(error))
                errors.append(Finding.of(error))
        self.were_written = not errors
        if self.tree:
            self.tree.finish(run.cases, errors)
        return exit_code([*(case.status for case in run.cases), *(Status.ERROR for _ in errors)])


def _render(option: str, file: ReportFile, run: RunResult) -> None:
    module, _, function = _FORMATS[option].renderer.partition(":")
    file.write(getattr(import_module(f"goldenkit.{module}"), function)(run))


def _is_report(option: str, path: Path) -> bool:
    """With the report's name left out, as in `diff --html a.zip b.zip`, the option takes the next file for it."""
    if signature := _FORMATS[option].signature:
        return bool(re.search(signature, Member.at(path).head(4096)))
    return path.name != RECORD and holds_report(path)


def takes_outputs(command: Callable[..., int], *, coverage: bool = False) -> Callable[..., int]:
    """Adds the report options, and passes them and any --verbose to the command as `outputs`."""
    formats = {name: form for name, form in _FORMATS.items() if coverage or name != "coverage"}

    @wraps(command)
    def with_outputs(*arguments: Any, verbose: bool = False, **options: Any) -> int:
        paths = {name: path for name in formats if (path := options.pop(f"{name}_path"))}
        return command(*arguments, outputs=Outputs(paths, verbose=verbose), **options)

    decorated: Callable[..., int] = with_outputs
    for name, form in reversed(formats.items()):
        decorated = click.option(f"--{name}", f"{name}_path", type=_FILE, help=form.help)(decorated)
    return decorated


takes_outputs_and_coverage = partial(takes_outputs, coverage=True)
