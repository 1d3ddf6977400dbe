"""case.json. docs/golden-files.md describes the format; every released version must stay readable."""

import json
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Struct, field

from goldenkit.core.dtypes import DType, offsets, resolve, scalar
from goldenkit.core.errors import SuiteError, UnmendableError
from goldenkit.core.names import check_name
from goldenkit.core.results import RuleSpec
from goldenkit.core.striding import Striding
from goldenkit.store.formats import limits
from goldenkit.store.formats.damage import require_fetched
from goldenkit.store.formats.headers import checked_record, checked_shape, parsing
from goldenkit.store.formats.member import Member

FORMAT = 3  # 2 added the limits of rule auto, and 3 the rule fitted
COMPANIONS = ("atol", "where", "untouched", "groups", "start", "limits")  # the options of Expect that can be arrays


class NewerFormatError(UnmendableError):
    pass


class FileEntry(Struct, frozen=True):
    role: str  # "input", "golden" or one of COMPANIONS
    dtype: np.dtype  # not DType, which msgspec cannot take apart
    shape: tuple[int, ...]
    digest: str

    def __post_init__(self) -> None:
        checked_shape(self.shape)


class OutputEntry(Struct, frozen=True, omit_defaults=True):
    golden: str
    output: str  # the file that a run writes
    rule: RuleSpec
    files: dict[str, str]  # by option of Expect
    atol: float | None  # when it is one number
    in_place: str | None  # the input that is this output's buffer
    axes: tuple[str, ...] | None = None
    snapshot: bool = False  # the golden is what the kernel once gave


class Manifest(Struct, frozen=True, omit_defaults=True):
    format: int
    id: str
    seed: Annotated[int, msgspec.Meta(ge=0)]
    fields: dict[str, Any]
    source: str  # stands in for the suite's code where that cannot be run: goldens/fingerprint.py
    versions: dict[str, str]
    inputs: dict[str, str]  # file names by argument name
    outputs: dict[str, OutputEntry]
    files: dict[str, FileEntry]
    strided: dict[str, Striding] = field(default_factory=dict)  # by input
    modules: dict[str, str] = field(default_factory=dict)  # like `source`, for the other files of the user's code
    recorded_on: str = ""  # the backend that gave the snapshots

    @property
    def output_files(self) -> dict[str, str]:
        return {name: entry.output for name, entry in self.outputs.items()}

    @property
    def snapshots(self) -> dict[str, str]:
        """Returns the golden's file of each output that is a snapshot."""
        return {name: entry.golden for name, entry in self.outputs.items() if entry.snapshot}

    def to_bytes(self) -> bytes:
        """Raises UnmendableError for a manifest that could not be read again, as when a tensor has too many axes."""
        document = msgspec.to_builtins(self, enc_hook=_dtype_to_json)
        data = (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()
        try:
            if len(data) > limits.MANIFEST_BYTES:
                raise ValueError(f"its manifest would be larger than {limits.MANIFEST_BYTES >> 20} MiB")
            for entry in self.files.values():
                checked_record(entry.dtype)
            _check(self)
        except (ValueError, SuiteError) as error:
            raise UnmendableError(f"{self.id} cannot be stored: {error}. Change the case.") from None
        return data


def parse_manifest(file: Member) -> Manifest:
    return _parsed(file.name, file.whole(limits.MANIFEST_BYTES))


@lru_cache(maxsize=1)  # a case's is read several times in a row
def _parsed(name: str, data: bytes) -> Manifest:
    require_fetched(name, data)
    with parsing(name, "is damaged or cut short"):
        document = json.loads(data)
        version = msgspec.convert(document["format"], int)
        if version > FORMAT:
            raise NewerFormatError(
                f"{name} has format {version}, which is newer than this goldenkit's {FORMAT}. Upgrade goldenkit."
            )
        if version < 1:
            raise ValueError(f"there is no format {version}")
        manifest = msgspec.convert(document, Manifest, dec_hook=lambda _, spec: checked_record(_dtype_from_json(spec)))
        _check(manifest)
        return manifest


def _check(manifest: Manifest) -> None:
    """Raises for what the types cannot rule out."""
    files, inputs, outputs = manifest.files, manifest.inputs, manifest.outputs.values()
    for name in (*files, *manifest.output_files.values()):
        check_name("file name", name)
        if not name.endswith(".bin"):
            raise ValueError(f"{name!r} is not a .bin file")
    if not outputs:
        raise ValueError("it lists no output")
    needed = [*inputs.values(), *(name for entry in outputs for name in (entry.golden, *entry.files.values()))]
    if missing := [name for name in needed if name not in files]:
        raise KeyError(missing[0])
    if len({name for entry in outputs for name in (entry.golden, entry.output)}) < 2 * len(outputs):
        raise ValueError("two outputs share a file")
    for name, striding in manifest.strided.items():
        if len(striding.strides) != len(files[inputs[name]].shape) or striding.lead < 0:
            raise ValueError(f"the strides of {name} do not fit its shape")
    for entry in outputs:
        if entry.output in files or entry.files.keys() - COMPANIONS or entry.in_place not in (None, *inputs):
            raise ValueError(f"the entry for {entry.output} contradicts the rest")
        if entry.axes and len(entry.axes) != len(files[entry.golden].shape):
            raise ValueError(f"the axes of {entry.output} do not fit its shape")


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
