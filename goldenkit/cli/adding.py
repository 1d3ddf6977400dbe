"""What `new` and `record` do around a suite that they add to a project."""

import os
import re
from contextlib import suppress
from pathlib import Path

from goldenkit.cli.project import Project
from goldenkit.core.errors import GoldenkitError, WriteError
from goldenkit.core.files import shown, writing
from goldenkit.core.words import listed
from goldenkit.report.console import Screen
from goldenkit.suite.catalog import discover
from goldenkit.suite.model import check_suite_name

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")


def require_free(name: str, project: Project) -> None:
    if not _NAME.fullmatch(name):
        raise GoldenkitError(
            f"{name!r} cannot name a suite and its folder. Use up to 100 letters, digits, _ and -, as in row_softmax."
        )
    check_suite_name(name)
    homes = {}
    with suppress(GoldenkitError):  # there is no suite yet
        homes = {case.suite.casefold(): case.module.path for case in discover(project.cases).cases}
    if home := homes.get(name.casefold()):
        raise GoldenkitError(f"{shown(home)} already has a suite of that name. Choose another name.")


def add_git_lines(project: Project, screen: Screen) -> None:
    for path, lines in _git_lines(project).items():
        try:
            if added := _append_missing(path, lines):
                screen.line(f"Added to {shown(path)}: {listed(added)}")
        except WriteError as error:
            raise WriteError(f"{error} The suite is written; add {listed(lines)} to that file yourself.") from None


def _git_lines(project: Project) -> dict[Path, list[str]]:
    """Returns the lines for each of git's files. A golden folder outside the project, as on a data disk, needs none."""
    golden = project.golden
    if not (golden.parent.is_relative_to(Path.cwd()) or any((folder / ".git").exists() for folder in golden.parents)):
        return {}
    literal = re.sub(r"[\\*?[]", r"\\\g<0>", golden.name)
    data = [f"/{literal}/*/*.bin"] if project.commits_only_manifests else []
    return {
        golden.with_name(".gitignore"): [f"/{literal}/*/output*", *data, "sweep-failures/"],
        # Otherwise git may take a small tensor for text, and change its line ends.
        golden.with_name(".gitattributes"): ["*.bin binary", "*.npy binary"],
    }


def _append_missing(path: Path, lines: list[str]) -> list[str]:
    with writing(path):
        old = path.read_bytes() if path.exists() else b""
        missing = [line for line in lines if os.fsencode(line) not in map(bytes.strip, old.splitlines())]
        if missing:
            end = b"\r\n" if b"\r\n" in old else b"\n"
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(end if old and not old.endswith(b"\n") else b"")
                file.writelines(os.fsencode(line) + end for line in missing)
    return missing
