"""What to do with whatever a case's directory holds. Nothing here replaces a golden."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from goldenkit.casedir.directory import CaseFiles, locked, read_arrays, to_tensors
from goldenkit.core.errors import StaleGoldenError, StoreError
from goldenkit.core.files import cache_directory, digest, shown, writing
from goldenkit.formats.binfile import read_bytes
from goldenkit.formats.damage import LfsPointerError
from goldenkit.formats.manifest import MANIFEST, VERDICT, Manifest, NewerFormatError, read_manifest
from goldenkit.goldens.foreign import open_foreign
from goldenkit.goldens.freshness import changed_fields, differences
from goldenkit.goldens.generate import DEFAULT_SEED, generate
from goldenkit.suite.case import Case, Tensors


@dataclass(frozen=True)
class GoldenStore:
    root: Path
    gen_command: tuple[str, ...] = ("goldenkit", "gen")  # with the options that lead to this store
    spare: Path | None = None  # where to generate what the root lacks, when the root must stay as it is

    def open(self, case: Case) -> CaseFiles:
        """The files that `run` uses. They are generated only where there are none."""
        directory, notes = self.root / case.id, []
        if not _has_data(directory):
            if self.spare:
                return replace(self, root=self.spare, spare=None).open(case)
            generate(case, directory, replace=False)
            notes.append("generated its golden files")
        with locked(directory):
            if not (directory / MANIFEST).exists():
                with self._advising(case):
                    return open_foreign(case, directory)
            manifest, tensors = self._read(case)
        if sources := _changed_sources(case, manifest):
            checked = cache_directory("checked") / digest(manifest.to_bytes(), sources)
            if not checked.exists():
                self._require_reproduced(case, manifest, tensors, manifest.seed)
                with suppress(OSError):
                    checked.touch()
                notes.append("checked that the changed suite still gives its golden files")
        return CaseFiles(tensors, {name: entry.output for name, entry in manifest.outputs.items()}, tuple(notes))

    def check(self, case: Case, seed: int | None) -> None:
        """Raises StaleGoldenError unless the suite reproduces what is stored. Writes nothing."""
        directory = self.root / case.id
        if not (directory / MANIFEST).exists():
            with self._advising(case):
                raise StoreError(f"{shown(directory / MANIFEST)} is missing, so there is nothing to check.")
        with locked(directory):
            manifest, tensors = self._read(case)
        self._require_reproduced(case, manifest, tensors, manifest.seed if seed is None else seed)

    def remove_outputs(self, case: Case, out: Path) -> None:
        """So that an old output never stands beside a new verdict, whatever goes wrong later."""
        stale = {"output.bin", *case.aliases("output")}
        with suppress(StoreError):
            manifest = read_manifest(self.root / case.id)
            stale = {*stale, *(entry.output for entry in manifest.outputs.values())} - manifest.files.keys()
        if out == self.root:
            stale.add(VERDICT)
        remove_files(out / case.id / name for name in stale)

    def _read(self, case: Case) -> tuple[Manifest, Tensors]:
        directory = self.root / case.id
        with self._advising(case):
            manifest = read_manifest(directory)
        with self._advising(case, manifest):
            _require_none(directory, list(changed_fields(case, manifest)))
            return manifest, to_tensors(directory, manifest, read_arrays(directory, manifest))

    def _require_reproduced(self, case: Case, manifest: Manifest, tensors: Tensors, seed: int) -> None:
        found = differences(case, tensors, seed)
        with self._advising(case, manifest):
            _require_none(self.root / case.id, found)

    @contextmanager
    def _advising(self, case: Case, manifest: Manifest | None = None) -> Iterator[None]:
        """Ends an error about the directory with the command that would write it afresh."""
        try:
            yield
        except (LfsPointerError, NewerFormatError):
            raise
        except StoreError as error:
            words = [*self.gen_command[:2], case.id, *self.gen_command[2:]]
            if manifest and manifest.seed != DEFAULT_SEED:
                words += ["--seed", str(manifest.seed)]
            if manifest and _has_foreign_names(manifest):
                words.append("--foreign-names")
            raise type(error)(f"{error} To write the directory afresh: {shlex.join(words)}") from None


def remove_files(paths: Iterable[Path]) -> None:
    for path in paths:
        with writing(path):
            if os.path.lexists(path):
                path.unlink(missing_ok=True)


def _has_data(directory: Path) -> bool:
    with writing(directory):
        return (directory / MANIFEST).exists() or any(not path.match("output*") for path in directory.glob("*.bin"))


def _has_foreign_names(manifest: Manifest) -> bool:
    files = manifest.inputs | {name: entry.output for name, entry in manifest.outputs.items()}
    return any(file != f"{name}.bin" for name, file in files.items()) or any(
        entry.golden != entry.output.replace("output", "golden", 1) for entry in manifest.outputs.values()
    )


def _require_none(directory: Path, found: list[str]) -> None:
    if found:
        raise StaleGoldenError(f"{shown(directory)} is out of date: {'; '.join(found)}.")


def _changed_sources(case: Case, manifest: Manifest) -> str | None:
    """A digest of the suite's Python files and loaded tensors, if they are not those that the manifest records."""
    loaded = {}
    for name in manifest.loaded:
        with suppress(StoreError):
            loaded[name] = digest(read_bytes(case.module.directory / name))
    if case.module.source_digest == manifest.source and loaded == manifest.loaded:
        return None
    return digest(case.module.source_digest, *loaded.values())
