"""Turns a case into the files of its directory."""

from pathlib import Path

import ml_dtypes
import numpy as np

from goldenkit.casedir.directory import write_directory
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import SuiteError
from goldenkit.core.files import digest, shown
from goldenkit.core.version import VERSION
from goldenkit.formats.codec import encode
from goldenkit.formats.manifest import COMPANIONS, FileEntry, Manifest, OutputEntry
from goldenkit.suite.case import Case, Tensors, golden_name
from goldenkit.suite.fields import fields_of

DEFAULT_SEED = 0


def generate(
    case: Case, directory: Path, seed: int = DEFAULT_SEED, *, foreign_names: bool = False, replace: bool = True
) -> list[str] | None:
    """`replace` and the result are those of `write_directory`."""
    fields_of(case.operation)  # a field that cannot be stored is reported before any work is done
    tensors = case.reference(case.draw_inputs(seed))
    manifest, contents = describe(case, tensors, seed, foreign_names=foreign_names)
    return write_directory(directory, manifest, contents, replace=replace)


def describe(case: Case, tensors: Tensors, seed: int, *, foreign_names: bool) -> tuple[Manifest, dict[str, Array]]:
    """The manifest, and each file's bytes."""
    fields = fields_of(case.operation)
    entries: dict[str, FileEntry] = {}
    contents: dict[str, Array] = {}
    taken: set[str] = set()

    def file_name(name: str) -> str:
        chosen = (case.aliases(name) if foreign_names else []) or [f"{name}.bin"]
        if chosen[0].casefold() in taken:
            raise SuiteError(f"{shown(case.module.path)}: two files would be named {chosen[0]}. Rename one.")
        taken.add(chosen[0].casefold())
        return chosen[0]

    def add(name: str, role: str, array: Array) -> str:
        file = file_name(name)
        contents[file] = encode(array)
        entries[file] = FileEntry(role, array.dtype, array.shape, digest(contents[file]))
        return file

    inputs = {name: add(name, "input", array) for name, array in tensors.inputs.items()}
    outputs = {}
    for name, expect in tensors.outputs.items():
        golden = golden_name(name)
        arrays = {option: value for option in COMPANIONS if isinstance(value := getattr(expect, option), np.ndarray)}
        atol = float(arrays.pop("atol")) if "atol" in arrays and not arrays["atol"].ndim else None
        outputs[name] = OutputEntry(
            add(golden, "golden", expect.array),
            file_name(name),
            expect.rule,
            {option: add(f"{golden}.{option}", option, array) for option, array in arrays.items()},
            atol,
            expect.start if isinstance(expect.start, str) else None,
        )
    versions = {"goldenkit": VERSION, "numpy": np.__version__, "ml_dtypes": ml_dtypes.__version__}
    loaded = dict(sorted(case.module.loaded.items()))
    manifest = Manifest(case.id, seed, fields, case.module.source_digest, loaded, versions, inputs, outputs, entries)
    return manifest, contents
