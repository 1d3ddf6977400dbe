"""The JSON report, written and read. Its fields are public: add to them, but never rename or remove one.

A report may come from anywhere, so msgspec checks every value against the types in `results`.
"""

import json
import re
import reprlib
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict

from goldenkit.core.errors import StoreError, WriteError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult, OutputResult, Picture, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.store.formats.damage import require_fetched
from goldenkit.store.formats.headers import parsing
from goldenkit.store.formats.member import reading

FORMAT = 1
MOST_BYTES = 256 << 20
MOST_VALUES = 10_000_000
MOST_CASES = 200_000
MOST_SHARDS = 10_000
MOST_AXES = 64
MOST_MAP_BYTES = 12 << 20  # of all heat maps together

_LONGEST_ABRIDGED, _MOST_ABRIDGED = 500, 20  # characters of a text; findings or notes of a case
_MOST_MAP_SIDE = 128
_MOST_PLANES = 128
_MOST_BINS = 128
_CELL = r"(?:(?:[0-9]{1,19} ){3}[^ ;]{1,64} [^ ;]{1,64} [^ ;]{1,64})?"
_ROW = re.compile(f"{_CELL}(?:;{_CELL})*+")


def report_bytes(run: RunResult, most_bytes: int = MOST_BYTES, **more: object) -> bytes:
    """Returns a report that `parse_report` takes. Where it would be too large, long texts and pictures are cut."""
    for cases in (run.cases, map(_abridged, run.cases)):
        data = _encoded(replace(run, cases=tuple(cases)), more)
        if len(data) <= most_bytes and _value_count(data) <= MOST_VALUES and len(run.cases) <= MOST_CASES:
            return data
    raise WriteError(f"a JSON report of {len(run.cases):,} cases would be too large to read. Use --shard.")


def _abridged(case: CaseResult) -> CaseResult:
    def cut(text: str) -> str:
        return text if len(text) <= _LONGEST_ABRIDGED else f"{text[:_LONGEST_ABRIDGED]} [the rest is cut]"

    findings = (replace(each, message=cut(each.message), details=()) for each in case.findings[:_MOST_ABRIDGED])
    outputs = (replace(output, pictures=()) for output in case.outputs)
    notes = map(cut, case.notes[:_MOST_ABRIDGED])
    case = replace(case, revisions=tuple(replace(revision, pictures=()) for revision in case.revisions))
    return replace(case, findings=(*findings,), notes=(*notes,), outputs=(*outputs,), printed=cut(case.printed))


def _value_count(data: bytes) -> int:
    return sum(map(data.count, (b",", b"[", b"{")))


def _encoded(run: RunResult, more: dict[str, object]) -> bytes:
    head = {key: value for key, value in asdict(run).items() if key != "cases"}
    document = {
        "format": FORMAT,
        **head,
        "seconds": round(run.seconds, 3),
        "summary": {status: run.count(status) for status in Status},
        "objections": run.objections,
        "cases": [
            asdict(case) | {"seconds": round(case.seconds, 3), "tolerance_used": case.tolerance_used}
            for case in with_maps_that_fit(run.cases)
        ],
    }
    return (json.dumps(document | more, indent=2, allow_nan=False, default=asdict) + "\n").encode()


def with_maps_that_fit(cases: tuple[CaseResult, ...]) -> list[CaseResult]:
    """Drops the heat maps that a report has no room for. Failures get the room first, and histograms all stay."""
    kept, room = list(cases), MOST_MAP_BYTES
    for place, case in sorted(enumerate(cases), key=lambda pair: pair[1].status is not Status.FAIL):
        if (size := map_bytes(case)) <= room:
            room -= size
            continue
        revisions = tuple(replace(revision, pictures=_bare(revision.pictures)) for revision in case.revisions)
        kept[place] = replace(case, outputs=tuple(map(_without_maps, case.outputs)), revisions=revisions)
    return kept


def map_bytes(case: CaseResult) -> int:
    return sum(len(row) for picture in case.all_pictures for plane in picture.planes for row in plane.rows)


def _without_maps(output: OutputResult) -> OutputResult:
    drift = output.drift and replace(output.drift, pictures=_bare(output.drift.pictures))
    return replace(output, pictures=_bare(output.pictures), drift=drift)


def _bare(pictures: tuple[Picture, ...]) -> tuple[Picture, ...]:
    return tuple(replace(picture, planes=()) for picture in pictures)


def read_report(path: Path) -> RunResult:
    with reading(shown(path)), path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    return parse_report(data, shown(path))


def holds_report(path: Path) -> bool:
    try:
        return path.is_file() and read_report(path) is not None
    except StoreError:
        return False


def parse_report(data: bytes, name: str) -> RunResult:
    """Reads the report in the file `name`. Fields that this version does not know are ignored."""
    document = _parsed(data, name)
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT:
        raise StoreError(f"{name} has format {version}, newer than this goldenkit's {FORMAT}. Upgrade goldenkit.")
    if type(version) is not int or version != FORMAT or "cases" not in document:
        raise StoreError(f"{name} is not a goldenkit report. Give a file that --json wrote.")
    if isinstance(document["cases"], list) and len(document["cases"]) > MOST_CASES:
        raise StoreError(f"{name} has more than {MOST_CASES:,} cases, the limit for a report.")
    with parsing(name, "is damaged", " Write it again."):
        defaults = {"backend": "", "device": "", "seconds": 0, "goldenkit": ""}
        run = msgspec.convert(defaults | document, RunResult, str_keys=True)
        _check(run)
    return run


def _parsed(data: bytes, name: str) -> Any:
    if len(data) > MOST_BYTES:
        raise StoreError(f"{name} is larger than {MOST_BYTES >> 20} MiB, the limit for a report.")
    # Parsing takes up to 30 times a file's size in memory when the file is all tiny values.
    if _value_count(data) > MOST_VALUES:
        raise StoreError(f"{name} has more than {MOST_VALUES:,} values, the limit for a report.")
    if not data.strip():
        raise StoreError(f"{name} is empty. The command that was to write it did not finish.")
    require_fetched(name, data)
    try:
        return json.loads(data)
    except RecursionError:
        raise StoreError(f"{name} is nested too deeply to be a report. Give a file that --json wrote.") from None
    except ValueError as error:
        raise StoreError(f"{name} is cut short or is not JSON: {error}. Give a file that --json wrote.") from None


def _check(run: RunResult) -> None:
    """Raises ValueError for what the types cannot rule out."""
    if run.shard and not 1 <= run.shard.index <= run.shard.count <= MOST_SHARDS:
        raise ValueError(f"shard should be I of N, with 1 <= I <= N <= {MOST_SHARDS}")
    for case_id, count in Counter(case.id for case in run.cases).most_common(1):
        if count > 1:
            raise ValueError(f"cases holds {reprlib.repr(case_id)} {count} times")
    for number, case in enumerate(run.cases):
        for output in case.outputs:
            if len(output.shape) > MOST_AXES:
                raise ValueError(f"cases[{number}] has a shape of more than {MOST_AXES} axes")
            if output.axes is not None and len(output.axes) != len(output.shape):
                raise ValueError(f"cases[{number}] has axes that do not fit their shape")
        if not all(map(_is_drawable, case.all_pictures)):
            raise ValueError(f"cases[{number}] has a picture whose parts do not fit together")


def _is_drawable(picture: Picture) -> bool:
    bins = picture.histogram
    if len(picture.shape) > MOST_AXES or 0 in (*picture.shape, *picture.slice_shape, *picture.cell_shape):
        return False
    rows, columns = (-(-length // cell) for length, cell in zip(picture.slice_shape, picture.cell_shape, strict=True))
    return (
        max(rows, columns) <= _MOST_MAP_SIDE
        and len(picture.planes) <= _MOST_PLANES
        and 2 <= len(bins.right) == len(bins.wrong) <= _MOST_BINS
        and bins.step > 0
        and all(len(plane.rows) == rows for plane in picture.planes)
        and all(row.count(";") == columns - 1 and _ROW.fullmatch(row) for plane in picture.planes for row in plane.rows)
    )
