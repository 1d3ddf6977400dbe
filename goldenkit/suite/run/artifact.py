"""The tree that `run --out` leaves: all that `diff` and `show` need, with no suite and no golden folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.files import shown, write_atomically, writing
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.record import Data
from goldenkit.store.formats.report import holds_report, report_bytes
from goldenkit.store.names import REPORT, report_name
from goldenkit.suite.case import Case
from goldenkit.suite.goldens.foreign import open_foreign
from goldenkit.suite.goldens.generate import DEFAULT_SEED, describe
from goldenkit.suite.run.tree import RunTree


class Artifact(RunTree):
    def __init__(self, root: Path, run: RunResult, golden: Path, *, keep_passed: bool) -> None:
        super().__init__(root, run)
        self._golden, self._keep_passed, self._report = golden, keep_passed, root / report_name(run.shard)

    def start(self, cases: Sequence[Case], *, whole: bool) -> None:
        """With `whole` it also clears the cases and shards of earlier runs."""
        if self.root.is_relative_to(self._golden):
            raise GoldenkitError(f"--out {shown(self.root)} would write among the golden files. Choose another folder.")
        with writing(self.root):
            for directory in (self._directory(case.id) for case in cases):
                if directory.path.is_symlink() or (directory.holds_data and not _is_ours(directory)):
                    raise _not_ours(f"{shown(directory.path)} holds files")
            if os.path.lexists(self._report) and not holds_report(self._report):
                raise _not_ours(f"{shown(self._report)} is a file")
            self.root.mkdir(parents=True, exist_ok=True)
            super().start(cases, whole=whole)
            for path in list(self.root.iterdir()) if whole else [self._report]:
                if REPORT.fullmatch(path.name) and holds_report(path):
                    path.unlink()
                elif path.name not in self._cases and _is_ours(CaseDirectory(path)):
                    CaseDirectory(path).clear()

    def write_report(self, run: RunResult) -> None:
        write_atomically(self._report, report_bytes(run))
        self._recorded.update(case.id for case in run.cases)

    def _clear(self, directory: CaseDirectory) -> list[str]:
        return directory.clear()

    def _data(self, result: CaseResult) -> Data:
        return "dropped" if result.status is Status.PASS and not self._keep_passed else "copied"

    def _store(self, case: Case, result: CaseResult) -> None:
        source, target = CaseDirectory(self._golden / case.id), self._directory(case.id)
        with_data = self._data(result) == "copied"
        # The goldens of a skipped case are there for `diff` to review.
        is_left_out = result.status is Status.SKIP and not self._keep_passed
        # A case that the golden folder lacks was generated here.
        if not (is_left_out or result.has(Kind.FILES, Kind.STALE) or target.has_manifest):
            if source.has_manifest:
                target.copy_from(source, with_data=with_data)
            elif result.outputs:
                _describe_foreign(case, source, target)
        digests = target.output_digests()
        self._write_record(result, digests)
        if not with_data:
            target.remove([*target.manifest().files, *digests])


def _describe_foreign(case: Case, source: CaseDirectory, target: CaseDirectory) -> None:
    """Only the suite knows what the bytes of another tool's directory mean, so their copy gets a manifest."""
    files = open_foreign(case, source.path)
    manifest, contents = describe(case, files.tensors, DEFAULT_SEED, foreign_names=False)
    outputs = {name: replace(entry, output=files.output_files[name]) for name, entry in manifest.outputs.items()}
    if clash := contents.keys() & files.output_files.values():
        raise StoreError(f"{clash.pop()} would name both an output and another file of {case.id}. Change the aliases.")
    target.add_goldens(replace(manifest, outputs=outputs), contents)


def _is_ours(directory: CaseDirectory) -> bool:
    record = None if directory.path.is_symlink() else directory.record()
    return record is not None and record.data != "original"


def _not_ours(what: str) -> GoldenkitError:
    return GoldenkitError(f"{what} that no `run --out` wrote. Choose another folder.")
