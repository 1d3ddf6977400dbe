"""Where the waivers of tests are written: in a mark, or in the table [tool.goldenkit.assumes] of pyproject.toml."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown, write_atomically
from goldenkit.core.results import CaseResult
from goldenkit.tools.probe.waivers import Waivers

MARK = "goldenkit_assumes"

_HEADING = "[tool.goldenkit.assumes]"
_TABLE = re.compile(rf"^{re.escape(_HEADING)}.*?(?=\s*^\[|\s*\Z)", re.MULTILINE | re.DOTALL)


def function_of(test: str) -> str:
    return test.partition("[")[0]


def mark_text(entries: Iterable[str]) -> str:
    return f"@pytest.mark.{MARK}({', '.join(map(json.dumps, entries))})"


class Assumed(Struct, frozen=True):
    path: Path
    text: str
    table: Mapping[str, tuple[str, ...]]  # by a glob of test functions

    @classmethod
    def read(cls) -> "Assumed":
        """Takes the nearest pyproject.toml."""
        here = Path.cwd() / "pyproject.toml"
        path = next((file for folder in here.parents if (file := folder / here.name).is_file()), here)
        try:
            text = path.read_bytes().decode("utf-8-sig") if path.is_file() else ""
            table = _table_in(text)
        except (OSError, ValueError, AttributeError) as error:
            raise GoldenkitError(f"cannot read {_HEADING} in {shown(path)}: {error}. Correct it.") from None
        title = f"{shown(path)}: {_HEADING}"
        return cls(path, text, {glob: Waivers.checked(each, f"{title} {glob!r}", None).entries for glob, each in table})

    def of(self, function: str) -> list[str]:
        return [entry for glob, entries in self.table.items() if fnmatchcase(function, glob) for entry in entries]

    def accept(self, results: Iterable[CaseResult]) -> int:
        """Adds the waivers for those tests' failures, and keeps the rest of the file. Returns how many are new."""
        new: dict[str, Waivers] = {}
        for result in results:
            if result.probe and result.probe.assumes:
                known = new.get(function := function_of(result.id), Waivers(self.table.get(function, ())))
                new[function] = known.including(Waivers.from_line(result.probe.assumes).entries)
        if not new:
            return 0
        found = _TABLE.search(self.text)
        section, end = found[0] if found else _HEADING, "\r\n" if "\r\n" in self.text else "\n"
        for function, waivers in new.items():
            key, line = json.dumps(function, ensure_ascii=False), json.dumps(waivers.entries, ensure_ascii=False)
            old = re.search(rf"^{re.escape(key)}\s*=\s*\[(?:\"[^\"]*\"|[^]\"])*\]", section, re.MULTILINE)
            section = section.replace(old[0], f"{key} = {line}") if old else f"{section}{end}{key} = {line}"
        before = self.text.rstrip() + 2 * end if self.text.strip() else ""
        text = self.text.replace(found[0], section) if found else f"{before}{section}{end}"
        wanted = {**self.table, **{function: waivers.entries for function, waivers in new.items()}}
        if not _reads_as(text, wanted):
            raise GoldenkitError(f"cannot add to the waivers in {shown(self.path)}. Write them under {_HEADING}.")
        write_atomically(self.path, text.encode())
        return sum(len(waivers.entries) - len(self.table.get(function, ())) for function, waivers in new.items())


def _table_in(text: str) -> list[tuple[str, Any]]:
    return [*tomllib.loads(text).get("tool", {}).get("goldenkit", {}).get("assumes", {}).items()]


def _reads_as(text: str, wanted: Mapping[str, tuple[str, ...]]) -> bool:
    try:
        return {glob: Waivers.checked(each, "", None).entries for glob, each in _table_in(text)} == wanted
    except ValueError:
        return False
