"""The tree that `run --out` leaves: all that `diff` and `show` need, with no suite and no golden folder."""

import platform
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import ml_dtypes
import numpy as np

from goldenkit.casedir.directory import locked
from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.files import shown, write_atomically, writing
from goldenkit.core.results import CaseResult, Finding, RunResult, Status
from goldenkit.formats.manifest import MANIFEST, VERDICT, Manifest, read_manifest
from goldenkit.formats.member import Member
from goldenkit.formats.record import Verdict, parse_verdict
from goldenkit.formats.report import report_bytes
from goldenkit.goldens.foreign import open_foreign
from goldenkit.goldens.generate import DEFAULT_SEED, describe
from goldenkit.goldens.store import remove_files
from goldenkit.suite.case import Case

_GPU_PACKAGES = ("cupy-cuda12x", "cupy-cuda13x", "cuda-bindings", "nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12")
_UNFINISHED = Finding("interrupted", "the run ended before this case was judged")


def versions(backend: str) -> dict[str, str]:
    found = {"python": platform.python_version(), "numpy": np.__version__, "ml_dtypes": ml_dtypes.__version__}
    if backend == "cuda":
        from importlib.metadata import PackageNotFoundError, version

        for package in _GPU_PACKAGES:
            with suppress(PackageNotFoundError):
                found[package] = version(package)
        with suppress(OSError):
            found["driver"] = Path("/sys/module/nvidia/version").read_text().strip()
    return found


def mark_failure(golden: Path, run: RunResult, result: CaseResult) -> None:
    """For a run without --out: an output whose values are right must not pass `diff` if its kernel failed."""
    directory, failed = golden / result.id, result.status is Status.FAIL
    with suppress(StoreError, OSError):
        if (directory / MANIFEST).exists():
            digests = {} if result.status is Status.PASS else _output_digests(directory, read_manifest(directory))
        elif failed and directory.is_dir():
            digests = {path.name: Member.at(path).digest for path in directory.glob("output*.bin")}
        else:
            return  # another tool's directory gets nothing but the output
        if digests or failed:
            verdict = Verdict(replace(run, cases=(result,)), digests, "original")
            write_atomically(directory / VERDICT, verdict.to_bytes())


@dataclass(frozen=True)
class Artifact:
    root: Path
    golden: Path
    run: RunResult  # without cases
    keep_passed: bool

    @property
    def report(self) -> Path:
        """Shards' trees can be merged without one report replacing another."""
        shard = self.run.shard
        return self.root / (f"report-{shard.index}-of-{shard.count}.json" if shard else "report.json")

    def start(self, cases: Sequence[Case], *, whole: bool) -> None:
        """Clears what earlier runs left of these cases, or with `whole`, of any case."""
        if self.root.is_relative_to(self.golden):
            raise GoldenkitError(f"--out {shown(self.root)} would write among the golden files. Choose another folder.")
        directories = [self.root / case.id for case in cases]
        with writing(self.root):
            for directory in directories:
                _require_ours(directory)
            if whole:
                directories += filter(
                    _is_ours, {path.parent for path in self.root.glob(f"*/{VERDICT}")} - set(directories)
                )
            remove_files([self.report, *(self.root.glob("report-*-of-*.json") if whole else ())])
            for directory in directories:
                _clear(directory)
        # If the run is killed, these stand, and outputs that were never judged cannot pass.
        for case in cases:
            self._write_verdict(CaseResult(case.id, Status.ERROR, (_UNFINISHED,)), {})

    def add(self, case: Case, result: CaseResult) -> CaseResult:
        """Returns the result, with an error added if its folder could not be completed."""
        try:
            manifest = self._gather(case, result)
            digests = _output_digests(self.root / case.id, manifest) if manifest else {}
            self._write_verdict(result, digests)
            if manifest and self._drops(result):
                remove_files(self.root / case.id / name for name in (*manifest.files, *digests))
        except GoldenkitError as error:
            status = Status.FAIL if result.status is Status.FAIL else Status.ERROR
            result = replace(result, status=status, findings=(*result.findings, Finding.of(error)))
            with suppress(StoreError):
                self._write_verdict(result, {})
        return result

    def finish(self, run: RunResult) -> None:
        write_atomically(self.report, report_bytes(run))

    def _drops(self, result: CaseResult) -> bool:
        return result.status is Status.PASS and not self.keep_passed

    def _write_verdict(self, result: CaseResult, digests: dict[str, str]) -> None:
        verdict = Verdict(replace(self.run, cases=(result,)), digests, "dropped" if self._drops(result) else "copied")
        write_atomically(self.root / result.id / VERDICT, verdict.to_bytes())

    def _gather(self, case: Case, result: CaseResult) -> Manifest | None:
        source, target = self.golden / case.id, self.root / case.id
        if result.status is Status.SKIP or any(finding.kind in ("files", "stale") for finding in result.findings):
            return None
        if (target / MANIFEST).exists():  # generated there
            return read_manifest(target)
        if not (source / MANIFEST).exists():
            return self._describe_foreign(case, result) if result.outputs else None
        with locked(source), writing(target):
            manifest = read_manifest(source)
            for name in (MANIFEST, *(() if self._drops(result) else manifest.files)):
                shutil.copyfile(source / name, target / name)
        return manifest

    def _describe_foreign(self, case: Case, result: CaseResult) -> Manifest:
        """Only the suite knows what such a directory's bytes mean, so the tree gets a manifest for them."""
        files = open_foreign(case, self.golden / case.id)
        manifest, contents = describe(case, files.tensors, DEFAULT_SEED, foreign_names=False)
        outputs = {name: replace(entry, output=files.output_files[name]) for name, entry in manifest.outputs.items()}
        manifest = replace(manifest, outputs=outputs)
        write_atomically(self.root / case.id / MANIFEST, manifest.to_bytes())
        for name, data in () if self._drops(result) else contents.items():
            write_atomically(self.root / case.id / name, data)
        return manifest


def _output_digests(directory: Path, manifest: Manifest) -> dict[str, str]:
    paths = (directory / entry.output for entry in manifest.outputs.values())
    return {path.name: Member.at(path).digest for path in paths if path.exists()}


def _is_ours(directory: Path) -> bool:
    try:
        return not directory.is_symlink() and parse_verdict(Member.at(directory / VERDICT)).data != "original"
    except StoreError:
        return False


def _require_ours(directory: Path) -> None:
    """Another project's goldens are never cleared to make room."""
    holds_data = any(not path.match("output*") for path in directory.glob("*.bin")) or (directory / MANIFEST).exists()
    if directory.is_symlink() or (holds_data and not _is_ours(directory)):
        raise GoldenkitError(f"{shown(directory)} holds files that no `run --out` wrote. Choose another folder.")


def _clear(directory: Path) -> None:
    remove_files(path for path in directory.glob("*") if path.suffix == ".bin" or path.name in (MANIFEST, VERDICT))
    with suppress(OSError):
        directory.rmdir()
