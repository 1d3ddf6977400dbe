"""Where a project keeps its cases and golden files."""

import os
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from goldenkit.core.errors import GoldenkitError, InvalidValueError
from goldenkit.core.files import depends_on, shown
from goldenkit.core.words import did_you_mean, listed
from goldenkit.goldens.store import GoldenStore

if TYPE_CHECKING:
    from goldenkit.diff.options import Reading

_FOLDERS = ("cases", "golden")


class Project(Struct, frozen=True):
    cases: Path
    golden: Path
    options: tuple[str, ...]  # those that the user gave, for the commands that goldenkit suggests
    commits_only_manifests: bool = False

    @classmethod
    def locate(cls, cases: Path | None, golden: Path | None) -> "Project":
        given = {name: path for name, path in zip(_FOLDERS, (cases, golden), strict=True) if path is not None}
        folders = {name: Path(name) for name in _FOLDERS} | (_configured() if len(given) < 2 else {}) | given
        options = tuple(word for name, path in given.items() for word in (f"--{name}", str(path)))
        return cls(folders["cases"].resolve(), folders["golden"].resolve(), options, _commit() == "manifests")

    @property
    def may_share_golden(self) -> bool:
        """Tells whether the golden folder may also serve suites that --cases has left out."""
        return "--cases" in self.options and self.cases != Project.locate(None, None).cases

    @property
    def store(self) -> GoldenStore:
        return GoldenStore(self.golden, tuple(self.command("gen")), remakes=self.commits_only_manifests)

    def command(self, name: str, *case: str) -> list[str]:
        # scripts/goldenkit says what it was called, since its users have no `goldenkit` on PATH.
        return [os.environ.get("GOLDENKIT_COMMAND") or "goldenkit", name, *case, *self.options]


def _configured() -> dict[str, Path]:
    path, table = _settings()
    folders = {name: table.get(name, name) for name in _FOLDERS}
    if not all(isinstance(value, str) for value in folders.values()):
        raise GoldenkitError(f'{shown(path)}: [tool.goldenkit] takes folder names, such as cases = "cases".')
    return {name: path.parent / folder for name, folder in folders.items()}


def _commit() -> str:
    try:
        path, table = _settings()
    except GoldenkitError:
        return "all"  # where the options name both folders, a command needs no settings
    if (commit := table.get("commit", "all")) not in ("all", "manifests"):
        raise GoldenkitError(f'{shown(path)}: [tool.goldenkit] commit is {commit!r}. Write "all" or "manifests".')
    return str(commit)


def configured_backends() -> tuple[str, ...] | None:
    """Returns the backends of which `auto` is to take the first that works, if the project names any."""
    # Commands that launch nothing need not import the backends.
    from goldenkit.backends.registry import BACKENDS

    path, table = _settings()
    if (order := table.get("backends")) is None:
        return None
    if not (order and isinstance(order, list) and all(name in [*BACKENDS] for name in order)):
        raise GoldenkitError(
            f"{shown(path)}: [tool.goldenkit] backends is {order!r}. Give a list of {listed([*BACKENDS], 'or')}, in "
            'the order to try them, such as backends = ["cuda", "sim"].'
        )
    return tuple(order)


def configured_readings() -> dict[str, "Reading"]:
    """Returns [tool.goldenkit.diff], which says how to read the folders that have no manifest, by glob."""
    from goldenkit.diff.options import Reading

    path, table = _settings()
    globs = table.get("diff", {})
    if not isinstance(globs, dict) or not all(isinstance(entry, dict) for entry in globs.values()):
        raise GoldenkitError(
            f'{shown(path)}: [tool.goldenkit.diff] takes quoted globs, as in "*_half_*" = {{ dtype = "float16" }}.'
        )
    readings = {}
    for glob, entry in globs.items():
        place = f"{shown(path)}: [tool.goldenkit.diff] {glob!r}"
        _require_known(place, entry, ("dtype", "shape", "rule"))
        try:
            readings[glob] = Reading.parse(**{key: str(value) for key, value in entry.items()})
        except InvalidValueError as error:
            raise GoldenkitError(f"{place}: {error}") from None
    return readings


def _settings() -> tuple[Path, dict[str, Any]]:
    """Returns the nearest pyproject.toml and its [tool.goldenkit]. Without one, paths start here."""
    here = Path.cwd()
    path = next((file for folder in (here, *here.parents) if (file := folder / "pyproject.toml").is_file()), None)
    depends_on([path or here / "pyproject.toml"])
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("goldenkit") if path else None
    except (OSError, ValueError, AttributeError) as error:
        raise GoldenkitError(f"cannot read {shown(path or here)}: {error}. Correct it.") from None
    if path is None or table is None:
        return here / "pyproject.toml", {}
    if not isinstance(table, dict):
        raise GoldenkitError(f'{shown(path)}: [tool.goldenkit] takes folder names, such as cases = "cases".')
    _require_known(f"{shown(path)}: [tool.goldenkit]", table, (*_FOLDERS, "backends", "commit", "diff"))
    return path, table


def _require_known(place: str, table: dict[str, Any], known: tuple[str, ...]) -> None:
    if unknown := next((key for key in table if key not in known), None):
        raise GoldenkitError(f"{place} has no setting {unknown!r}.{did_you_mean(unknown, known)}")
