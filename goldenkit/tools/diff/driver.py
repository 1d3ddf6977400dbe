"""Says how a tensor's file changed, for `git diff`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from goldenkit.core.codec import byte_size
from goldenkit.core.dtypes import label
from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.structs import replace
from goldenkit.core.words import counted, shape_text
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.member import Member
from goldenkit.tools.diff.case import judge_safely
from goldenkit.tools.diff.options import Options, Reading
from goldenkit.tools.diff.pair import Pair
from goldenkit.tools.diff.streaming import Detail


def describe_change(arguments: Sequence[Path], options: Options) -> Iterator[str]:
    """Takes what git gives an external diff: the path, then the file, hash and mode of each side, then any new path."""
    if len(arguments) == 1:
        yield f"{arguments[0]} has a conflict"
        return
    if len(arguments) not in (7, 9):
        raise GoldenkitError("--git is for git to call: git config diff.goldenkit.command 'goldenkit diff --git'")
    path, sides = arguments[7 if len(arguments) == 9 else 0], (arguments[1], arguments[4])
    files = [replace(Member.at(side), name=str(path)) for side in sides if str(side) != os.devnull]
    reading, size = options.reading(path.absolute().parent.parts[1:], path.name), None
    with suppress(StoreError):
        entry = CaseDirectory(path.parent).entry_of(path.name)
        # Git hands over no manifest, so the one in the working tree serves wherever it fits.
        if entry and all(file.size == byte_size(entry.dtype, entry.shape) for file in files):
            reading, size = reading.over(Reading(entry.dtype, entry.shape)), files[0].size
    form = "" if reading.dtype is None else f"  {label(reading.dtype)} {shape_text(reading.shape or [-1])}"
    yield f"diff --goldenkit {arguments[0]}{f' {path}' if path != arguments[0] else ''}{form}"
    if len(files) == 1:
        yield f"{'added' if str(sides[0]) == os.devnull else 'removed'}, with {counted(files[0].size, 'byte')}"
    elif files[0].size != files[1].size:
        yield f"it had {counted(files[0].size, 'byte')}, and now has {files[1].size}"
    else:
        pair = Pair(path.stem, files[0], files[1], replace(reading, rule=options.given.rule or "bits"), raw_size=size)
        outcomes = judge_safely(pair, Detail(draws_failures=False), options.tensor)
        findings = [f"With the old file as the golden, {each}" for outcome in outcomes for each in outcome.findings]
        yield from findings or ["its values are the same"]
