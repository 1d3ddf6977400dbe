"""The JSON report, written and read. Its fields are public: add to them, but never rename or remove one.

A report may come from anywhere, so reading checks every value against the types in `results`.
"""

import json
import math
import re
import reprlib
from collections import Counter
from collections.abc import Callable
from dataclasses import MISSING, asdict, fields, is_dataclass, replace
from enum import Enum
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeAlias, get_args, get_origin, get_type_hints

from goldenkit.core.errors import StoreError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult, Picture, RunResult, Status

FORMAT = 1
MOST_BYTES = 256 << 20
MOST_VALUES = 10_000_000
MOST_CASES = 200_000
MOST_SHARDS = 10_000
MOST_AXES = 64
MOST_MAP_BYTES = 12 << 20  # of all heat maps together

_MOST_MAP_SIDE = 128
_MOST_PLANES = 128
_MOST_BINS = 128
_CELL = r"(?:(?:[0-9]{1,19} ){3}[^ ;]{1,64} [^ ;]{1,64} [^ ;]{1,64})?"
_ROW = re.compile(f"{_CELL}(?:;{_CELL})*+")
_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list", dict: "a table"}

_Reader: TypeAlias = Callable[[Any], Any]


def report_bytes(run: RunResult) -> bytes:
    head = {key: value for key, value in asdict(replace(run, cases=())).items() if key != "cases"}
    document = {
        "format": FORMAT,
        **head,
        "seconds": round(run.seconds, 3),
        "summary": {status: run.count(status) for status in Status},
        "cases": [
            asdict(case) | {"seconds": round(case.seconds, 3), "tolerance_used": case.tolerance_used}
            for case in with_maps_that_fit(run.cases)
        ],
    }
    return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()


def with_maps_that_fit(cases: tuple[CaseResult, ...]) -> list[CaseResult]:
    """Failures get the room first. The other cases keep their histograms."""
    kept, room = list(cases), MOST_MAP_BYTES
    for place, case in sorted(enumerate(cases), key=lambda pair: pair[1].status is not Status.FAIL):
        planes = [plane for output in case.outputs for picture in output.pictures for plane in picture.planes]
        size = sum(len(row) for plane in planes for row in plane.rows)
        if size <= room:
            room -= size
            continue
        outputs = [
            replace(output, pictures=tuple(replace(picture, planes=()) for picture in output.pictures))
            for output in case.outputs
        ]
        kept[place] = replace(case, outputs=tuple(outputs))
    return kept


def read_report(path: Path) -> RunResult:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise StoreError(f"cannot read {shown(path)}: {error.strerror or error}.") from None
    return parse_report(data, shown(path))


def parse_report(data: bytes, name: str) -> RunResult:
    """`name` is the file's, for messages. Fields that this version does not know are ignored."""
    document = _parsed(data, name)
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT:
        raise StoreError(f"{name} has format {version}, newer than this goldenkit's {FORMAT}. Upgrade goldenkit.")
    if type(version) is not int or version != FORMAT or "cases" not in document:
        raise StoreError(f"{name} is not a goldenkit report. Give a file that --json wrote.")
    if isinstance(document["cases"], list) and len(document["cases"]) > MOST_CASES:
        raise StoreError(f"{name} has more than {MOST_CASES:,} cases, the limit for a report.")
    try:
        run: RunResult = _reader(RunResult)({"backend": "", "device": "", "seconds": 0, "goldenkit": ""} | document)
        _check(run)
    except _InvalidError as error:
        raise StoreError(f"{name} is damaged: {error.place.lstrip('.')} {error.problem}. Write it again.") from None
    return run


def _parsed(data: bytes, name: str) -> Any:
    if len(data) > MOST_BYTES:
        raise StoreError(f"{name} is larger than {MOST_BYTES >> 20} MiB, the limit for a report.")
    # Parsing takes up to 30 times a file's size in memory when the file is all tiny values.
    if sum(map(data.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise StoreError(f"{name} has more than {MOST_VALUES:,} values, the limit for a report.")
    if not data.strip():
        raise StoreError(f"{name} is empty. The command that was to write it did not finish.")
    if data.startswith(b"version https://git-lfs"):
        raise StoreError(f"{name} is a Git LFS pointer. Fetch the file with `git lfs pull`.")
    try:
        return json.loads(data)
    except RecursionError:
        raise StoreError(f"{name} is nested too deeply to be a report. Give a file that --json wrote.") from None
    except ValueError as error:
        raise StoreError(f"{name} is cut short or is not JSON: {error}. Give a file that --json wrote.") from None


class _InvalidError(Exception):
    def __init__(self, problem: str, place: str = "") -> None:
        self.problem, self.place = problem, place


def _check(run: RunResult) -> None:
    """What the types cannot say."""
    if run.shard and not 1 <= run.shard.index <= run.shard.count <= MOST_SHARDS:
        raise _InvalidError(f"should be I of N, with 1 <= I <= N <= {MOST_SHARDS}", "shard")
    for case_id, count in Counter(case.id for case in run.cases).most_common(1):
        if count > 1:
            raise _InvalidError(f"holds {reprlib.repr(case_id)} {count} times", "cases")
    for number, case in enumerate(run.cases):
        for output in case.outputs:
            if len(output.shape) > MOST_AXES:
                raise _InvalidError(f"has a shape of more than {MOST_AXES} axes", f"cases[{number}]")
            if not all(map(_is_drawable, output.pictures)):
                raise _InvalidError("has a picture whose parts do not fit together", f"cases[{number}]")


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


@cache
def _reader(kind: Any) -> _Reader:
    """The function that checks a JSON value and makes a `kind` of it."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return _union_reader(arguments)
    if origin is tuple:
        return _tuple_reader(arguments)
    if origin is dict:
        read = _reader(arguments[1])
        return lambda value: {key: _at(reprlib.repr(key), read, item) for key, item in _of(dict, value).items()}
    if is_dataclass(kind):
        return _record_reader(kind)
    if issubclass(kind, Enum):
        return lambda value: _member(kind, value)
    return {int: _count, float: _number}.get(kind) or (lambda value: _of(kind, value))


def _union_reader(choices: tuple[Any, ...]) -> _Reader:
    by_json_type = {get_origin(choice) or choice: _reader(choice) for choice in choices}
    first = _reader(choices[0])
    return lambda value: by_json_type.get(type(value), first)(value)


def _tuple_reader(arguments: tuple[Any, ...]) -> _Reader:
    read = _reader(arguments[0])

    def read_all(value: Any) -> tuple[Any, ...]:
        if len(_of(list, value)) != len(arguments) and arguments[-1] is not ...:
            raise _InvalidError(f"should have {len(arguments)} items")
        return tuple(_at(index, read, item) for index, item in enumerate(value))

    return read_all


def _record_reader(kind: Any) -> _Reader:
    readers = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
    needed = [entry.name for entry in fields(kind) if entry.default is entry.default_factory is MISSING]

    def read_record(value: Any) -> Any:
        given = {name: _at(name, readers[name], item) for name, item in _of(dict, value).items() if name in readers}
        if missing := [name for name in needed if name not in given]:
            raise _InvalidError("is missing", f".{missing[0]}")
        return kind(**given)

    return read_record


def _at(step: str | int, read: _Reader, value: Any) -> Any:
    try:
        return read(value)
    except _InvalidError as error:
        error.place = (f".{step}" if isinstance(step, str) else f"[{step}]") + error.place
        raise


def _of(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise _InvalidError(f"should be {_KINDS[kind]}, not {reprlib.repr(value)}")
    return value


def _count(value: Any) -> int:
    if not 0 <= _of(int, value) < 2**63:
        raise _InvalidError("should be from 0 to 2^63 - 1")
    return int(value)


def _number(value: Any) -> float:
    if not (type(value) is int or math.isfinite(_of(float, value))) or abs(value) > 1e300:
        raise _InvalidError("should be a finite number")
    return float(value)


def _member(kind: type[Enum], value: Any) -> Enum:
    try:
        return kind(_of(str, value))
    except ValueError:
        known = ", ".join(member.value for member in kind)
        raise _InvalidError(f"should be one of {known}, not {reprlib.repr(value)}") from None
