"""What to do with whatever a case's directory holds. Nothing here replaces a golden."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.codec import encode
from goldenkit.core.digests import digest
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import StaleGoldenError, StoreError, UnmendableError
from goldenkit.core.files import shown
from goldenkit.core.structs import replace
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.manifest import Manifest
from goldenkit.store.names import MANIFEST
from goldenkit.suite.case import Case
from goldenkit.suite.goldens.foreign import CaseFiles, open_foreign
from goldenkit.suite.goldens.freshness import Check, changed_fields, note_fresh, notes_if_fresh
from goldenkit.suite.goldens.generate import UnrecordedError, generate, has_foreign_names
from goldenkit.suite.goldens.remaking import AbsentSnapshotError, Remade, remake, why_unlike
from goldenkit.suite.selection import patterns_for


class GoldenStore(Struct, frozen=True):
    root: Path
    gen_command: tuple[str, ...] = ("goldenkit", "gen")  # with the options that lead to this store
    spare: Path | None = None  # where to generate what the root lacks, when the root must stay as it is
    remakes: bool = False  # only manifests are committed, so the files that one lists are made again
    checks_freshness: bool = True  # off only where the same command has just done that

    def open(self, case: Case, launched: Tensors | None = None) -> CaseFiles:
        """Returns the files that `run` uses, once the suite is seen to give them. Missing ones are generated.

        `launched` answers an AbsentSnapshotError with what the kernel gave.
        """
        directory, notes, unwritten = CaseDirectory(self.root / case.id), [], {}
        if not directory.holds_data or (self.remakes and directory.holds_only_leftovers):
            if self.spare:
                return replace(self, root=self.spare, spare=None).open(case)
            with self._advising(case, kind=UnrecordedError):
                notes = ["generated its golden files", *generate(case, directory, replace=False)[1]]
        elif self.remakes and (stored := directory.manifest_if_readable()) and (lacking := directory.lacking(stored)):
            target = CaseDirectory(self.spare / case.id) if self.spare else directory
            if self.spare and not target.has_manifest:
                target.copy_from(directory, with_data=True)
            if lacking := target.lacking(stored):
                unwritten = self._supply(case, stored, lacking, target, launched)
                notes = [f"made the files that its {MANIFEST} lists again"]
            directory = target
        with directory.locked():
            if not directory.has_manifest:
                with self._advising(case):
                    return open_foreign(case, directory.path)
            manifest, tensors = self._read(case, directory, unwritten)
        if (remarks := notes_if_fresh(case, manifest)) is None:
            check = Check(case, manifest, tensors, strict=False)
            if self.checks_freshness:
                self._require_none(case, manifest, check.differences(manifest.seed))
            tensors, remarks = check.tensors, tuple(check.notes)
            if check.exact:
                note_fresh(case, manifest, remarks)
        return CaseFiles(tensors, manifest.output_files, tuple(dict.fromkeys([*notes, *remarks])))

    def _supply(
        self, case: Case, manifest: Manifest, lacking: list[str], target: CaseDirectory, launched: Tensors | None
    ) -> dict[str, Array]:
        """Writes the files that are lacking. Limits that came out a little differently are returned instead."""
        snapshots = {name: file for name, file in manifest.snapshots.items() if file in lacking}
        remade = self._remade(case, manifest, lacking)
        made = {file: remade.contents[file] for file in lacking if file not in snapshots.values()}
        inexact = {file: made.pop(file) for file in [*made] if remade.manifest.files[file] != manifest.files[file]}
        target.supply(manifest, made)
        if remade.is_all_of(manifest) and manifest.format == remade.manifest.format:
            note_fresh(case, manifest, remade.notes)
        if not snapshots:
            return inexact
        absent = f"the snapshot {shown(self.root / case.id / next(iter(snapshots.values())))} is not here"
        if not launched:
            raise AbsentSnapshotError(f"{absent}. `goldenkit run` makes it again from the kernel.", remade.tensors)
        contents = {file: encode(launched.outputs[name].array) for name, file in snapshots.items()}
        if any(digest(data) != manifest.files[file].digest for file, data in contents.items()):
            with self._advising(case, manifest):
                raise StoreError(
                    f"{absent}, and the kernel no longer gives the bytes that it gave on {manifest.recorded_on}. Only "
                    "that file could tell whether they are within the rule, so commit it where they may vary."
                )
        target.supply(manifest, contents)
        return inexact

    def _remade(self, case: Case, manifest: Manifest, lacking: list[str]) -> Remade:
        """Raises StaleGoldenError unless it has all those files as they were, but for the values of snapshots."""
        self._require_none(case, manifest, list(changed_fields(case, manifest)))
        remade = remake(case, manifest, lacking)
        if unlike := remade.unlike(manifest, lacking):
            self._require_none(case, manifest, [why_unlike(case, manifest, remade, unlike)])
        return remade

    def renewal(self, cases: Sequence[Case]) -> str:
        """Returns the shell command that writes the directories of those cases afresh, and of no others."""
        by_flag: dict[bool, list[Case]] = defaultdict(list)
        for case in cases:
            manifest = CaseDirectory(self.root / case.id).manifest_if_readable()
            by_flag[bool(manifest and has_foreign_names(manifest))].append(case)
        return " && ".join(self._gen(patterns_for(some), foreign_names=flag) for flag, some in by_flag.items())

    def acceptance(self, case: Case) -> str:
        """Returns the shell command that replaces a case's snapshots with what its kernel now gives."""
        return f"{self.renewal([case])} --accept"

    def _gen(self, patterns: Sequence[str], *, foreign_names: bool) -> str:
        return shlex.join(
            [*self.gen_command[:2], *patterns, *self.gen_command[2:], *(["--foreign-names"] if foreign_names else [])]
        )

    def check(self, case: Case, seed: int | None) -> None:
        """Raises StaleGoldenError unless the suite reproduces what is stored. It writes nothing."""
        directory = CaseDirectory(self.root / case.id)
        if not directory.has_manifest:
            with self._advising(case):
                raise StoreError(f"{shown(directory.path / MANIFEST)} is missing, so there is nothing to check.")
        with directory.locked():
            stored, stand_ins = directory.manifest_if_readable(), {}
            if self.remakes and stored and (lacking := directory.lacking(stored)):
                contents = self._remade(case, stored, lacking).contents
                stand_ins = {file: contents[file] for file in lacking}
            manifest, tensors = self._read(case, directory, stand_ins)
        found = Check(case, manifest, tensors, strict=True).differences(manifest.seed if seed is None else seed)
        self._require_none(case, manifest, found)

    def _read(
        self, case: Case, directory: CaseDirectory, stand_ins: Mapping[str, Array] | None = None
    ) -> tuple[Manifest, Tensors]:
        with self._advising(case):
            manifest = directory.manifest()
        self._require_none(case, manifest, list(changed_fields(case, manifest)))
        with self._advising(case, manifest):
            return manifest, directory.read(manifest, stand_ins)

    def _require_none(self, case: Case, manifest: Manifest, differences: list[str]) -> None:
        if differences:
            with self._advising(case, manifest):
                raise StaleGoldenError(f"{shown(self.root / case.id)} is out of date: {'; '.join(differences)}.")

    @contextmanager
    def _advising(
        self, case: Case, manifest: Manifest | None = None, *, kind: type[StoreError] = StoreError
    ) -> Iterator[None]:
        """Ends an error about the directory with the command that would write it afresh."""
        try:
            yield
        except UnmendableError:
            raise
        except kind as error:
            command = self._gen([case.id], foreign_names=bool(manifest and has_foreign_names(manifest)))
            raise type(error)(f"{error} To write the directory afresh: {command}") from None
