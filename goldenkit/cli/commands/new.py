"""`goldenkit new`."""

import shlex
from contextlib import suppress
from pathlib import Path

import click

from goldenkit.backends import BACKENDS, choose_backend
from goldenkit.cli.adding import add_git_lines, require_free
from goldenkit.cli.choosing import cases_option, golden_option
from goldenkit.cli.project import Project, configured_backends
from goldenkit.cli.starter import write_starter
from goldenkit.compile.nvcc import find_nvcc
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown
from goldenkit.core.results import ExitCode
from goldenkit.report.console import Screen


@click.command()
@click.argument("name")
@cases_option
@golden_option
def new(name: str, cases: Path | None, golden: Path | None) -> int:
    """Write a small working suite to start from.

    It goes into a folder NAME in the cases folder. Lines are added to .gitignore and .gitattributes beside the golden
    folder. Nothing is overwritten.
    """
    project, screen = Project.locate(cases, golden), Screen()
    require_free(name, project)
    for path in write_starter(project.cases / name, name, with_launcher=_runs_launchers()):
        screen.line(f"Wrote {shown(path)}")
    add_git_lines(project, screen)
    screen.line(("Next: ", "bold"), shlex.join(project.command("run", name)))
    screen.line(
        ("Then: ", "bold"), shlex.join(project.command("probe", name)), ("  # tries other sizes and values", "dim")
    )
    return ExitCode.PASSED


def _runs_launchers() -> bool:
    """Tells whether the backend that `run` would choose can call a host function."""
    with suppress(GoldenkitError, ImportError):
        if BACKENDS[choose_backend("auto", configured_backends).backend].runs_ptx:
            from goldenkit.compile.nvrtc import find_nvrtc

            return bool(find_nvcc(find_nvrtc()[0][0]))
    return False
