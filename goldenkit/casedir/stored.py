"""A case directory read by its manifest alone, with no suite."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from goldenkit.casedir.directory import locked, read_arrays, to_tensors
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.files import shown
from goldenkit.core.results import Finding, Status
from goldenkit.core.words import counted
from goldenkit.formats.binfile import read_tensor
from goldenkit.formats.manifest import MANIFEST, VERDICT, Manifest, read_manifest
from goldenkit.formats.member import Member
from goldenkit.formats.record import Verdict, parse_verdict
from goldenkit.suite.case import Tensors, golden_name
from goldenkit.suite.selection import matching


@dataclass(frozen=True)
class StoredCase:
    manifest: Manifest
    tensors: Tensors
    arrays: dict[str, Array]  # by file name, with the outputs that exist
    failure: tuple[Finding, ...]  # what the run that wrote those outputs found

    def file_of(self, name: str) -> str | None:
        """Takes a tensor's name or its file's."""
        files = dict(self.manifest.inputs)
        for output, entry in self.manifest.outputs.items():
            files |= {output: entry.output, entry.output: entry.output, golden_name(output): entry.golden}
        return files.get(name) or next((file for file in (name, f"{name}.bin") if file in self.arrays), None)


def find_case_directory(pattern: str, root: Path, out: Path | None = None) -> Path:
    """A tree that `run --out` wrote has the case's golden files too, unless it dropped them."""
    if (Path(pattern) / MANIFEST).exists():
        return Path(pattern)
    if out and any(out.glob(f"*/{MANIFEST}")):
        with suppress(GoldenkitError):
            directory = find_case_directory(pattern, out)
            if any(directory.glob("*.bin")):
                return directory
    ids = sorted(path.name for path in root.glob("*.*") if path.is_dir() and not path.name.startswith("."))
    if not ids:
        raise StoreError(
            f"{shown(root)} holds no case directory. Run `goldenkit gen`, or name yours with --golden DIR."
        )
    found = matching(pattern, ids)
    if len(found) > 1:
        raise StoreError(f"{pattern!r} matches {counted(len(found), 'case')}. Name one, such as {found[0]}.")
    if not (root / found[0] / MANIFEST).exists():
        raise StoreError(
            f"{shown(root / found[0])} has no {MANIFEST}. Show one of its files, with --dtype and --shape."
        )
    return root / found[0]


def read_stored(directory: Path, out: Path | None = None) -> StoredCase:
    with locked(directory):
        manifest = read_manifest(directory)
        if (verdict := _verdict(directory)) and verdict.data == "dropped":
            raise StoreError(f"{shown(directory)} passed, so its data was not kept. Run again with --keep all.")
        arrays = read_arrays(directory, manifest)
    tensors = to_tensors(directory, manifest, arrays)
    outputs = out / manifest.id if out else directory
    for entry in manifest.outputs.values():
        path, golden = outputs / entry.output, manifest.files[entry.golden]
        if path.exists():
            arrays[entry.output] = read_tensor(path, golden.dtype, golden.shape)
    verdict = _verdict(outputs)
    failure = verdict.case.findings if verdict and verdict.case.status is Status.FAIL else ()
    return StoredCase(manifest, tensors, arrays, failure)


def _verdict(directory: Path) -> Verdict | None:
    with suppress(StoreError):
        return parse_verdict(Member.at(directory / VERDICT))
    return None
