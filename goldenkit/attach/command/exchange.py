"""What `goldenkit exec` and the processes of its command tell each other, through one temporary folder."""

import json
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from goldenkit.core.coverage import FileCoverage
from goldenkit.core.digests import digest
from goldenkit.core.results import CaseResult, Finding

FOLDER = "GOLDENKIT_EXEC"
PARENT_TEST = "GOLDENKIT_EXEC_TEST"  # the folder in which a test awaits the records of its child processes


class Settings(Struct, frozen=True):
    backend: str
    budget: float
    memory: int  # bytes, for all processes together
    covers: bool = False
    probes: bool = False


class Record(Struct, frozen=True, omit_defaults=True):
    """The result of one test, or of all that a process did outside its tests."""

    result: CaseResult
    is_test: bool = True
    is_too_large: bool = False
    is_unsupported: bool = False  # it was skipped for a feature that sim lacks
    budget_used: float = 0.0  # by its first run, in seconds
    is_shown: bool = False  # its runner has printed its findings
    suspicions: tuple[Finding, ...] = ()  # of a process: they count only if its command or its test fails
    coverage: tuple[FileCoverage, ...] = ()
    configurations: dict[str, bool] = {}  # of autotuned kernels, and whether each was tried
    callers: tuple[str, ...] = ()  # the functions that launched its kernels, as `record` takes them


def folder() -> Path:
    return Path(os.environ[FOLDER])


def write_settings(home: Path, settings: Settings) -> None:
    (home / "settings.json").write_bytes(msgspec.json.encode(settings))


def settings_file() -> Path:
    """A process that may outlive the command holds a lock on this."""
    return folder() / "settings.json"


@cache
def settings() -> Settings:
    return msgspec.json.decode(settings_file().read_bytes(), type=Settings)


def add_record(record: Record, home: Path | None = None) -> None:
    """A later record of the same id replaces this one."""
    with ((home or folder()) / f"{os.getpid()}.records").open("ab") as file:
        file.write(_encoded(record))


def records_in(home: Path) -> list[Record]:
    def each() -> Iterator[Record]:
        for path in sorted(home.glob("*.records"), key=lambda path: path.stat().st_mtime):
            # A process that was killed may have left part of a line.
            lines = path.read_bytes().split(b"\n")[:-1]
            yield from (msgspec.convert(json.loads(line), Record, str_keys=True) for line in lines)

    return [*{record.result.id: record for record in each()}.values()]


def _encoded(record: Record) -> bytes:
    """msgspec's own encoder refuses the stand-ins for bytes that are no UTF-8, which a file's name may have."""
    return json.dumps(msgspec.to_builtins(record)).encode() + b"\n"


def marker(*key: str) -> Path:
    """Returns a file by which processes tell each other that something has been done."""
    return folder() / f"{digest(*key)}.marker"
