"""A case directory read by its manifest alone, with no suite."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from goldenkit.dtypes import Array
from goldenkit.errors import GoldenkitError, StoreError
from goldenkit.files import shown
from goldenkit.store.binfile import read_tensor
from goldenkit.store.directory import locked, read_arrays, to_tensors
from goldenkit.store.manifest import MANIFEST, Manifest, read_manifest
from goldenkit.suite.case import Tensors, golden_name
from goldenkit.suite.selection import matching
from goldenkit.words import counted


@dataclass(frozen=True)
class StoredCase:
    manifest: Manifest
    tensors: Tensors
    arrays: dict[str, Array]  # by file name, with the outputs that exist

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
        arrays = read_arrays(directory, manifest)
    tensors = to_tensors(directory, manifest, arrays)
    for entry in manifest.outputs.values():
        path, golden = (out / manifest.id if out else directory) / entry.output, manifest.files[entry.golden]
        if path.exists():
            arrays[entry.output] = read_tensor(path, golden.dtype, golden.shape)
    return StoredCase(manifest, tensors, arrays)
