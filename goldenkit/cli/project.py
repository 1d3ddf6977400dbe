"""Where a project keeps its cases and golden files."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

from goldenkit.errors import GoldenkitError
from goldenkit.files import shown
from goldenkit.store.policy import GoldenStore
from goldenkit.words import did_you_mean

_FOLDERS = ("cases", "golden")


@dataclass(frozen=True)
class Project:
    cases: Path
    golden: Path
    options: tuple[str, ...]  # those that the user gave, for the commands that goldenkit suggests

    @classmethod
    def locate(cls, cases: Path | None, golden: Path | None) -> "Project":
        given = {name: path for name, path in zip(_FOLDERS, (cases, golden), strict=True) if path is not None}
        folders = {name: Path(name) for name in _FOLDERS} | (_configured() if len(given) < 2 else {}) | given
        options = tuple(word for name, path in given.items() for word in (f"--{name}", str(path)))
        return cls(folders["cases"].resolve(), folders["golden"].resolve(), options)

    @property
    def store(self) -> GoldenStore:
        return GoldenStore(self.golden, tuple(self.command("gen")))

    def command(self, name: str, *case: str) -> list[str]:
        # scripts/goldenkit says what it was called, since its users have no `goldenkit` on PATH.
        return [os.environ.get("GOLDENKIT_COMMAND") or "goldenkit", name, *case, *self.options]


def _configured() -> dict[str, Path]:
    here = Path.cwd()
    path = next((file for folder in (here, *here.parents) if (file := folder / "pyproject.toml").is_file()), None)
    if path is None:
        return {}
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("goldenkit")
    except (OSError, ValueError, AttributeError) as error:
        raise GoldenkitError(f"cannot read {shown(path)}: {error}. Correct it, or give --cases and --golden.") from None
    if table is None:
        return {}
    if not isinstance(table, dict) or not all(isinstance(value, str) for value in table.values()):
        raise GoldenkitError(f'{shown(path)}: [tool.goldenkit] takes folder names, such as cases = "cases".')
    if unknown := next((key for key in table if key not in _FOLDERS), None):
        raise GoldenkitError(
            f"{shown(path)}: [tool.goldenkit] has no setting {unknown!r}.{did_you_mean(unknown, _FOLDERS)}"
        )
    return {name: path.parent / table.get(name, name) for name in _FOLDERS}
