"""What to do with whatever a case's directory holds. Nothing here replaces a golden."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from goldenkit.casedir.directory import CaseDirectory
from goldenkit.casedir.names import MANIFEST, data_file, golden_name
from goldenkit.core.errors import StaleGoldenError, StoreError, UnmendableError
from goldenkit.core.files import shown
from goldenkit.formats.manifest import Manifest
from goldenkit.goldens.foreign import CaseFiles, open_foreign
from goldenkit.goldens.freshness import Check, changed_fields
from goldenkit.goldens.generate import generate
from goldenkit.goldens.memory import recall, remember
from goldenkit.rules.tensors import Tensors
from goldenkit.suite.case import Case


@dataclass(frozen=True)
class GoldenStore:
    root: Path
    gen_command: tuple[str, ...] = ("goldenkit", "gen")  # with the options that lead to this store
    spare: Path | None = None  # where to generate what the root lacks, when the root must stay as it is

    def open(self, case: Case) -> CaseFiles:
        """Returns the files that `run` uses, once the suite is seen to give them. Missing ones are generated."""
        directory, notes = CaseDirectory(self.root / case.id), []
        if not directory.holds_data:
            if self.spare:
                return replace(self, root=self.spare, spare=None).open(case)
            notes = ["generated its golden files", *generate(case, directory, replace=False)[1]]
        with directory.locked():
            if not directory.has_manifest:
                with self._advising(case):
                    return open_foreign(case, directory.path)
            manifest, tensors = self._read(case, directory)
        if (remarks := recall(case, manifest)) is None:
            started, check = time.monotonic(), Check(case, manifest, tensors, strict=False)
            self._require_none(case, manifest, check.differences(manifest.seed))
            tensors, remarks = check.tensors, tuple(check.notes)
            if check.exact:
                remember(case, manifest, remarks, time.monotonic() - started)
        return CaseFiles(tensors, manifest.output_files, tuple(dict.fromkeys([*notes, *remarks])))

    def check(self, case: Case, seed: int | None) -> None:
        """Raises StaleGoldenError unless the suite reproduces what is stored. It writes and recalls nothing."""
        directory = CaseDirectory(self.root / case.id)
        if not directory.has_manifest:
            with self._advising(case):
                raise StoreError(f"{shown(directory.path / MANIFEST)} is missing, so there is nothing to check.")
        with directory.locked():
            manifest, tensors = self._read(case, directory)
        found = Check(case, manifest, tensors, strict=True).differences(manifest.seed if seed is None else seed)
        self._require_none(case, manifest, found)

    def _read(self, case: Case, directory: CaseDirectory) -> tuple[Manifest, Tensors]:
        with self._advising(case):
            manifest = directory.manifest()
        self._require_none(case, manifest, list(changed_fields(case, manifest)))
        with self._advising(case, manifest):
            return manifest, directory.read(manifest)

    def _require_none(self, case: Case, manifest: Manifest, differences: list[str]) -> None:
        if differences:
            with self._advising(case, manifest):
                raise StaleGoldenError(f"{shown(self.root / case.id)} is out of date: {'; '.join(differences)}.")

    @contextmanager
    def _advising(self, case: Case, manifest: Manifest | None = None) -> Iterator[None]:
        """Ends an error about the directory with the command that would write it afresh."""
        try:
            yield
        except UnmendableError:
            raise
        except StoreError as error:
            words = [*self.gen_command[:2], case.id, *self.gen_command[2:]]
            if manifest and _has_foreign_names(manifest):
                words.append("--foreign-names")
            raise type(error)(f"{error} To write the directory afresh: {shlex.join(words)}") from None


def _has_foreign_names(manifest: Manifest) -> bool:
    files = manifest.inputs | manifest.output_files | {golden_name(n): e.golden for n, e in manifest.outputs.items()}
    return any(file != data_file(name) for name, file in files.items())
