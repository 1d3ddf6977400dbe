"""case.json. docs/golden-files.md describes the format; every released version must stay readable."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from goldenkit.core.dtypes import DType, offsets, resolve, scalar
from goldenkit.core.errors import StoreError
from goldenkit.formats import limits
from goldenkit.formats.damage import require_fetched
from goldenkit.formats.headers import checked_count, checked_record, checked_shape, parsing
from goldenkit.formats.member import Member
from goldenkit.rules.language import RuleSpec
from goldenkit.suite.model import check_name

MANIFEST = "case.json"
VERDICT = "output.verdict.json"  # beside the outputs: see store/verdict.py
FORMAT = 1
COMPANIONS = ("atol", "where", "untouched", "groups", "start")  # the options of Expect that can be arrays

T = TypeVar("T")


class NewerFormatError(StoreError):
    pass


@dataclass(frozen=True)
class FileEntry:
    role: str  # "input", "golden" or one of COMPANIONS
    dtype: DType
    shape: tuple[int, ...]
    digest: str


@dataclass(frozen=True)
class OutputEntry:
    golden: str
    output: str  # the file that a run writes
    rule: RuleSpec
    files: dict[str, str]  # by option of Expect
    atol: float | None = None  # when it is one number
    in_place: str | None = None  # the input that is this output's buffer


@dataclass(frozen=True)
class Manifest:
    id: str
    seed: int
    fields: dict[str, Any]
    source: str  # a digest of the suite's Python files
    loaded: dict[str, str]  # digests of what gk.load read
    versions: dict[str, str]
    inputs: dict[str, str]  # file names by argument name
    outputs: dict[str, OutputEntry]
    files: dict[str, FileEntry]

    def to_bytes(self) -> bytes:
        document = {"format": FORMAT, **asdict(self)}
        for entry in document["files"].values():
            entry["dtype"] = _dtype_to_json(entry["dtype"])
        return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()


def read_manifest(directory: Path) -> Manifest:
    return parse_manifest(Member.at(directory / MANIFEST))


def parse_manifest(file: Member) -> Manifest:
    data = file.whole(limits.MANIFEST_BYTES)
    require_fetched(file.name, data)
    with parsing(file.name, "is damaged or cut short"):
        document = json.loads(data)
        version = _typed(document["format"], int)
        if version > FORMAT:
            raise NewerFormatError(
                f"{file.name} has format {version}, which is newer than this goldenkit's {FORMAT}. Upgrade goldenkit."
            )
        if version != FORMAT:
            raise ValueError(f"there is no format {version}")
        return _from_json(document)


def _from_json(document: dict[str, Any]) -> Manifest:
    files = {
        _file_name(name): FileEntry(
            _typed(entry["role"], str),
            checked_record(_dtype_from_json(entry["dtype"])),
            checked_shape(entry["shape"]),
            _typed(entry["digest"], str),
        )
        for name, entry in document["files"].items()
    }
    inputs = _strings(document["inputs"])
    outputs = {
        name: OutputEntry(
            _typed(entry["golden"], str),
            _file_name(entry["output"]),
            entry["rule"] if isinstance(entry["rule"], str) else _strings(entry["rule"]),
            _strings(entry["files"]),
            None if entry["atol"] is None else float(entry["atol"]),
            None if entry["in_place"] is None else _typed(entry["in_place"], str),
        )
        for name, entry in document["outputs"].items()
    }
    if not outputs:
        raise ValueError("it lists no output")
    needed = [*inputs.values(), *(name for entry in outputs.values() for name in (entry.golden, *entry.files.values()))]
    if missing := [name for name in needed if name not in files]:
        raise KeyError(missing[0])
    if len({name for entry in outputs.values() for name in (entry.golden, entry.output)}) < 2 * len(outputs):
        raise ValueError("two outputs share a file")
    for entry in outputs.values():
        if entry.output in files or entry.files.keys() - COMPANIONS or entry.in_place not in (None, *inputs):
            raise ValueError(f"the entry for {entry.output} contradicts the rest")
    return Manifest(
        _typed(document["id"], str),
        checked_count(document["seed"]),
        _typed(document["fields"], dict),
        _typed(document["source"], str),
        _strings(document["loaded"]),
        _strings(document["versions"]),
        inputs,
        outputs,
        files,
    )


def _typed(value: object, expected: type[T]) -> T:
    if not isinstance(value, expected):
        raise TypeError(f"{value!r} should be of type {expected.__name__}")
    return value


def _strings(table: dict[str, object]) -> dict[str, str]:
    return {key: _typed(value, str) for key, value in table.items()}


def _file_name(name: str) -> str:
    check_name("file name", name)
    if not name.endswith(".bin"):
        raise ValueError(f"{name!r} is not a .bin file")
    return name


def _dtype_to_json(dtype: DType) -> str | dict[str, Any]:
    if not dtype.names:
        return scalar(dtype).name
    fields = [
        {"name": name, "dtype": _dtype_to_json(dtype[name].base), "shape": dtype[name].shape, "offset": offset}
        for name, offset in zip(dtype.names, offsets(dtype), strict=True)
    ]
    return {"fields": fields, "itemsize": dtype.itemsize}


def _dtype_from_json(spec: str | dict[str, Any]) -> DType:
    if isinstance(spec, str):
        return resolve(spec)
    fields = spec["fields"]
    return resolve(
        np.dtype(
            {
                "names": [field["name"] for field in fields],
                "formats": [np.dtype((_dtype_from_json(field["dtype"]), tuple(field["shape"]))) for field in fields],
                "offsets": [field["offset"] for field in fields],
                "itemsize": spec["itemsize"],
            }
        )
    )
