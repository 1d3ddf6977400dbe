"""Turns a case into the files of its directory."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from goldenkit.casedir.directory import CaseDirectory
from goldenkit.casedir.names import data_file, golden_name
from goldenkit.core.dtypes import Array, library_versions
from goldenkit.core.errors import StoreError, SuiteError
from goldenkit.core.files import digest, shown
from goldenkit.core.version import VERSION
from goldenkit.formats.codec import encode
from goldenkit.formats.manifest import COMPANIONS, FileEntry, Manifest, OutputEntry
from goldenkit.goldens.fingerprint import PREFIX, fingerprint
from goldenkit.goldens.freshness import identical
from goldenkit.goldens.limits import with_limits
from goldenkit.goldens.memory import remember
from goldenkit.rules.auto import uses_auto
from goldenkit.rules.expect import options_of
from goldenkit.rules.tensors import Tensors
from goldenkit.suite.case import Case
from goldenkit.suite.fields import fields_of

DEFAULT_SEED = 0


def generate(
    case: Case, directory: CaseDirectory, seed: int | None = None, *, foreign_names: bool = False, replace: bool = True
) -> tuple[bool, list[str]]:
    """Returns whether it changed the directory, and notes. Without `seed`, the directory keeps the one it has."""
    fields_of(case.operation)  # a field that cannot be stored is reported before any work is done
    started, notes, previous = time.monotonic(), list[str](), directory.manifest_if_readable()
    seed = seed if seed is not None else previous.seed if previous else DEFAULT_SEED
    tensors = case.reference(case.draw_inputs(seed, notes))
    seconds = time.monotonic() - started
    if previous and any(map(uses_auto, tensors.outputs.values())):
        tensors = _with_stored_limits(tensors, directory, previous)
    manifest, contents = describe(
        case, with_limits(case, tensors, remarks := list[str]()), seed, foreign_names=foreign_names
    )
    if previous and _tells_the_same(previous, manifest):
        manifest = previous
    set_aside = directory.write_goldens(manifest, contents, replace=replace)
    remember(case, manifest, notes, seconds)
    return set_aside is not None, [*notes, *remarks, *(set_aside or ())]


def _with_stored_limits(tensors: Tensors, directory: CaseDirectory, manifest: Manifest) -> Tensors:
    """Keeps the limits of the same data. Measuring them is slow, and comes out a little differently elsewhere."""
    with suppress(StoreError):
        stored = directory.read(manifest)
        if identical(tensors.inputs, stored.inputs) and tensors.outputs.keys() == stored.outputs.keys():
            now = tensors.with_limits_of(stored)
            if all(
                identical(options_of(expect), options_of(stored.outputs[name])) for name, expect in now.outputs.items()
            ):
                return now
    return tensors


def _tells_the_same(old: Manifest, new: Manifest) -> bool:
    """A committed manifest is not rewritten just because another version made the same data."""
    source = new.source if old.source.startswith(PREFIX) else old.source
    return replace(new, versions=old.versions, loaded=old.loaded, source=source).to_bytes() == old.to_bytes()


def describe(case: Case, tensors: Tensors, seed: int, *, foreign_names: bool) -> tuple[Manifest, dict[str, Array]]:
    """Returns the manifest, and each file's bytes."""
    fields = fields_of(case.operation)
    entries: dict[str, FileEntry] = {}
    contents: dict[str, Array] = {}
    taken: set[str] = set()

    def file_name(name: str) -> str:
        chosen = (case.aliases(name) if foreign_names else []) or [data_file(name)]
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
            expect.axes,
        )
    versions = {"goldenkit": VERSION, **library_versions()}
    return Manifest(case.id, seed, fields, fingerprint(case, outputs), {}, versions, inputs, outputs, entries), contents
