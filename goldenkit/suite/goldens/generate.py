"""Turns a case into the files of its directory."""

from contextlib import suppress

import numpy as np
from msgspec import Struct

from goldenkit.comparison.rules.auto import needs_limits
from goldenkit.comparison.rules.expect import options_of
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.codec import encode
from goldenkit.core.digests import digest
from goldenkit.core.dtypes import Array, library_versions
from goldenkit.core.errors import StaleGoldenError, StoreError, SuiteError
from goldenkit.core.files import shown
from goldenkit.core.structs import replace
from goldenkit.core.version import VERSION
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.manifest import COMPANIONS, FORMAT, FileEntry, Manifest, OutputEntry
from goldenkit.store.names import data_file, golden_name
from goldenkit.suite.case import Case
from goldenkit.suite.fields import fields_of
from goldenkit.suite.goldens.fingerprint import fingerprint, module_digests, suite_libraries
from goldenkit.suite.goldens.freshness import identical, note_fresh
from goldenkit.suite.goldens.limits import with_limits

DEFAULT_SEED = 0


class UnrecordedError(StaleGoldenError):
    """A case has a snapshot, which only a launch can give."""


def stored_seed(directory: CaseDirectory) -> int:
    manifest = directory.manifest_if_readable()
    return manifest.seed if manifest else DEFAULT_SEED


def generate(
    case: Case, directory: CaseDirectory, seed: int | None = None, *, foreign_names: bool = False, replace: bool = True
) -> tuple[bool, list[str]]:
    """Returns whether it changed the directory, and notes. Without `seed`, the directory keeps the one it has."""
    return Draft.of(case, directory, seed).write(foreign_names=foreign_names, replace=replace)


class Draft(Struct, frozen=True):
    """What the suite gives for a case, before it is written."""

    case: Case
    directory: CaseDirectory
    previous: Manifest | None
    seed: int
    tensors: Tensors
    notes: list[str]

    @classmethod
    def of(cls, case: Case, directory: CaseDirectory, seed: int | None) -> "Draft":
        fields_of(case.operation)  # a field that cannot be stored is reported before any work is done
        notes, previous = list[str](), directory.manifest_if_readable()
        seed = seed if seed is not None else stored_seed(directory)
        tensors = case.reference(case.draw_inputs(seed, notes))
        if previous and any(map(needs_limits, tensors.outputs.values())):
            tensors = _with_stored_limits(tensors, directory, previous)
        return cls(case, directory, previous, seed, tensors, notes)

    def write(self, *, foreign_names: bool, replace: bool = True, recorded_on: str = "") -> tuple[bool, list[str]]:
        if self.tensors.unrecorded:
            raise UnrecordedError("its snapshot has not been recorded, and only `gen` records one.")
        tensors = with_limits(self.case, self.tensors, remarks := list[str]())
        manifest, contents = describe(
            self.case, tensors, self.seed, foreign_names=foreign_names, recorded_on=recorded_on
        )
        if self.previous and tells_the_same(self.previous, manifest):
            manifest = self.previous
        set_aside = self.directory.write_goldens(manifest, contents, replace=replace)
        note_fresh(self.case, manifest, self.notes)
        return set_aside is not None, [*self.notes, *remarks, *(set_aside or ())]


def _with_stored_limits(tensors: Tensors, directory: CaseDirectory, manifest: Manifest) -> Tensors:
    """Keeps the limits of the same data. Measuring them is slow, and comes out a little differently elsewhere."""
    with suppress(StoreError):
        stored = directory.read(manifest)
        if identical(tensors.inputs, stored.inputs) and tensors.outputs.keys() == stored.outputs.keys():
            now = tensors.with_limits_of(stored)
            if all(
                identical(options_of(expect), options_of(stored.outputs[name]))
                for name, expect in now.outputs.items()
                if name not in now.unrecorded
            ):
                return now
    return tensors


def tells_the_same(old: Manifest, new: Manifest) -> bool:
    """A committed manifest is not rewritten just because another version made the same data."""
    same_origin = replace(new, format=old.format, versions=old.versions, recorded_on=old.recorded_on)
    return same_origin.to_bytes() == old.to_bytes()


def has_foreign_names(manifest: Manifest) -> bool:
    files = manifest.inputs | manifest.output_files | {golden_name(n): e.golden for n, e in manifest.outputs.items()}
    return any(file != data_file(name) for name, file in files.items())


def describe(
    case: Case, tensors: Tensors, seed: int, *, foreign_names: bool, recorded_on: str = ""
) -> tuple[Manifest, dict[str, Array]]:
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
        try:
            entries[file] = FileEntry(role, array.dtype, array.shape, digest(contents[file]))
        except ValueError as error:
            raise SuiteError(f"{shown(case.module.path)}: {name} cannot be stored: {error}. Reshape it.") from None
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
            name in tensors.snapshots,
        )
    source, versions = fingerprint(case, outputs), {"goldenkit": VERSION, **library_versions(), **suite_libraries(case)}
    manifest = Manifest(FORMAT, case.id, seed, fields, source, versions, inputs, outputs, entries)
    return replace(
        manifest, strided=tensors.inputs.stridings, modules=module_digests(case), recorded_on=recorded_on
    ), contents
