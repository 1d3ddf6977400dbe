"""Where a project keeps its cases and golden files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, ValidationError, field, toml

from goldenkit.core.digests import depends_on
from goldenkit.core.errors import GoldenkitError, InvalidValueError
from goldenkit.core.files import shown
from goldenkit.suite.goldens.store import GoldenStore
from goldenkit.tools.diff.options import Reading

_FOLDERS = ("cases", "golden")


class _Reading(Struct, forbid_unknown_fields=True):
    dtype: str | None = None
    shape: str | int | list[int] | None = None
    rule: str | None = None


class Settings(Struct, forbid_unknown_fields=True):
    """The table [tool.goldenkit]."""

    cases: str = "cases"
    golden: str = "golden"
    backends: Annotated[list[Literal["cuda", "sim", "cpu"]], Meta(min_length=1)] | None = None  # for `auto`, in order
    commit: Literal["all", "manifests"] = "all"
    diff: dict[str, _Reading] = field(default_factory=dict)  # how to read the folders that have no manifest, by glob
    assumes: dict[str, list[str] | str] = field(default_factory=dict)  # the waivers of `exec --probe`, by test


class _Tools(Struct):
    goldenkit: Settings | None = None


class _ProjectFile(Struct):
    tool: _Tools = field(default_factory=_Tools)


class Project(Struct, frozen=True):
    cases: Path
    golden: Path
    options: tuple[str, ...]  # those that the user gave, for the commands that goldenkit suggests
    commits_only_manifests: bool = False

    @classmethod
    def locate(cls, cases: Path | None, golden: Path | None) -> "Project":
        given = {name: path for name, path in zip(_FOLDERS, (cases, golden), strict=True) if path is not None}
        try:
            path, settings = _settings()
        except GoldenkitError:
            if len(given) < len(_FOLDERS):
                raise
            path, settings = Path(), Settings()  # where the options name both folders, a command needs no settings
        folders = {name: path.parent / getattr(settings, name) for name in _FOLDERS} | given
        options = tuple(word for name, path in given.items() for word in (f"--{name}", str(path)))
        return cls(folders["cases"].resolve(), folders["golden"].resolve(), options, settings.commit == "manifests")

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


def configured_backends() -> Sequence[str] | None:
    """Returns the backends of which `auto` is to take the first that works, if the project names any."""
    return _settings()[1].backends


def configured_readings() -> dict[str, Reading]:
    path, settings = _settings()
    readings = {}
    for glob, entry in settings.diff.items():
        try:
            readings[glob] = Reading.parse(entry.dtype, None if entry.shape is None else str(entry.shape), entry.rule)
        except InvalidValueError as error:
            raise GoldenkitError(f"{shown(path)}: [tool.goldenkit.diff] {glob!r}: {error}") from None
    return readings


def _settings() -> tuple[Path, Settings]:
    """Returns the nearest pyproject.toml and its [tool.goldenkit]. Without one, paths start here."""
    here = Path.cwd() / "pyproject.toml"
    path = next((file for folder in here.parents if (file := folder / here.name).is_file()), None)
    depends_on([path or here])
    try:
        settings = toml.decode(path.read_text("utf-8-sig"), type=_ProjectFile).tool.goldenkit if path else None
    except ValidationError as error:
        raise GoldenkitError(
            f'{shown(path or here)}: {error}. [tool.goldenkit] takes cases = "cases", golden = "golden", backends = '
            '["cuda", "sim", "cpu"], commit = "all" or "manifests", diff."*_half_*" = { dtype, shape, rule }, and '
            'assumes."tests/test_a.py::test_b" = ["n == 0"].'
        ) from None
    except (OSError, ValueError, DecodeError) as error:
        raise GoldenkitError(f"cannot read {shown(path or here)}: {error}. Correct it.") from None
    return (path, settings) if path and settings else (here, Settings())
