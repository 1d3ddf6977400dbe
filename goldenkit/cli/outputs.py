"""The report options that commands share."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown
from goldenkit.core.results import ExitCode, RunResult, Status, exit_code
from goldenkit.formats.manifest import MANIFEST, VERDICT
from goldenkit.formats.tensorfile import SUFFIXES
from goldenkit.formats.tree import ARCHIVES
from goldenkit.report.console import Screen
from goldenkit.report.destination import ReportFile

# By option: its help, and the module and function that render it. They load only when asked for.
_FORMATS = {
    "json": ("Write a JSON report.", "goldenkit.formats.report", "report_bytes"),
    "junit": ("Write a JUnit XML report.", "goldenkit.report.junit", "junit_report"),
    "markdown": ("Write a summary that fits a GitHub job's page.", "goldenkit.report.markdown", "markdown_report"),
    "html": ("Write one offline page, with heat maps.", "goldenkit.report.html", "html_report"),
}
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


class Reports:
    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = paths
        self._files: dict[str, ReportFile] | None = None

    @property
    def draws_passes(self) -> bool:
        """Whether passing cases should get pictures too. Drawing takes several times as long as comparing."""
        return "html" in self._paths

    def path(self, option: str) -> Path | None:
        return self._paths.get(option)

    def claim(self, reading: Iterable[Path] = ()) -> dict[str, ReportFile]:
        """Call before the work: it removes old reports, and refuses a bad path or one of the files to be read."""
        if self._files is None:
            taken = {path.resolve(): "is a file that this command reads" for path in reading}
            for name, path in self._paths.items():
                if use := taken.get(path.resolve()):
                    raise click.UsageError(f"--{name} {shown(path)} {use}. Choose another name.")
                if _holds_other_work(name, path):
                    raise click.UsageError(
                        f"--{name} would replace {shown(path)}, which is no such report. "
                        f"Put the report's own name after --{name}."
                    )
                if path.is_file() or not path.exists():
                    taken[path.resolve()] = f"is also given to --{name}"
            self._files = {name: ReportFile(path) for name, path in self._paths.items()}
        return self._files

    def write(self, run: RunResult) -> ExitCode:
        """Returns the command's exit code. A report that could not be written is not a success."""
        statuses = [case.status for case in run.cases]
        for name, file in self.claim().items():
            _, module, function = _FORMATS[name]
            try:
                file.write(getattr(import_module(module), function)(run))
            except GoldenkitError as error:
                Screen(stderr=True).line(("error: ", "bold red"), str(error))
                statuses.append(Status.ERROR)
        return exit_code(statuses)


def _holds_other_work(option: str, path: Path) -> bool:
    """With the report's name left out, as in `diff --html a.zip b.zip`, the option takes the next file for it."""
    suffix = path.suffix.lower()
    is_other_json = suffix == ".json" and (option != "json" or path.name in (MANIFEST, VERDICT))
    return (is_other_json or suffix in (*SUFFIXES, *ARCHIVES)) and path.is_file()


def takes_reports(command: Callable[..., int]) -> Callable[..., int]:
    """Adds the options, and passes them to the command as `reports`."""

    @wraps(command)
    def with_reports(*arguments: Any, **options: Any) -> int:
        paths = {name: path for name in _FORMATS if (path := options.pop(f"{name}_path"))}
        return command(*arguments, reports=Reports(paths), **options)

    decorated: Callable[..., int] = with_reports
    for name, (summary, _, _) in reversed(_FORMATS.items()):
        decorated = click.option(f"--{name}", f"{name}_path", type=_FILE, help=summary)(decorated)
    return decorated
