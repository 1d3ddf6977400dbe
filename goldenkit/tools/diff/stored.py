"""One case's directory as `show` reads it: by its manifest alone, with no suite, and as `diff` would."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from goldenkit.core.codec import byte_size
from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.files import shown
from goldenkit.core.words import counted
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.manifest import Manifest
from goldenkit.store.formats.tensorfile import Tensor, choose, open_tensors
from goldenkit.store.formats.tree import folded
from goldenkit.store.names import MANIFEST, data_file, golden_name
from goldenkit.suite.selection import matching
from goldenkit.tools.diff.folder import Contents, file_in, read_folder
from goldenkit.tools.diff.layout import Place
from goldenkit.tools.diff.options import Options
from goldenkit.tools.diff.pair import Listed


class StoredCase(Struct, frozen=True):
    manifest: Manifest
    contents: Contents

    @property
    def file_names(self) -> list[str]:
        outputs = (file for name, file in self.manifest.output_files.items() if self.contents.slots[name].has_output)
        return [*self.manifest.files, *outputs]

    def file_of(self, name: str) -> str | None:
        """Takes a tensor's name or its file's."""
        files = dict(self.manifest.inputs)
        for output, entry in self.manifest.outputs.items():
            files |= {output: entry.output, entry.output: entry.output, golden_name(output): entry.golden}
        return files.get(name) or next((file for file in (name, data_file(name)) if file in self.file_names), None)

    def tensor(self, file: str) -> Tensor:
        for name, entry in self.manifest.outputs.items():
            if entry.output == file:
                like, output = self.manifest.files[entry.golden], self.contents.slots[name].pair.output
                with open_tensors(output, like.dtype, byte_size(like.dtype, like.shape)) as tensors:
                    return choose(output, tensors, None, "Run the case again.").typed(like.dtype, like.shape)
        return Listed(file_in(self.contents.place, file), self.manifest.files[file]).verified()


def find_case_directory(pattern: str, root: Path, out: Path | None = None) -> CaseDirectory:
    """A tree that `run --out` wrote has the case's golden files too, unless it dropped them."""
    if CaseDirectory(Path(pattern)).has_manifest:
        return CaseDirectory(Path(pattern))
    if out:
        with suppress(GoldenkitError):
            if not _is_dropped(directory := find_case_directory(pattern, out)):
                return directory
    ids = sorted(path.name for path in root.glob("[!.]*.*") if path.is_dir())
    if not ids:
        raise StoreError(
            f"{shown(root)} holds no case directory. Run `goldenkit gen`, or name yours with --golden DIR."
        )
    found = matching(pattern, ids)
    if len(found) > 1:
        raise StoreError(f"{pattern!r} matches {counted(len(found), 'case')}. Name one, such as {found[0]}.")
    if not (directory := CaseDirectory(root / found[0])).has_manifest:
        raise StoreError(f"{shown(directory.path)} has no {MANIFEST}. Show one of its files, with --dtype and --shape.")
    return directory


def read_stored(directory: CaseDirectory, out: Path | None = None) -> StoredCase:
    """With `out`, the outputs and the record are those of that tree."""
    manifest, files = directory.manifest(), directory.members()
    if _is_dropped(directory):
        raise StoreError(f"{shown(directory.path)} passed, so its data was not kept. Run again with --keep all.")
    if out:
        goldens = {MANIFEST, *map(folded, manifest.files)}
        others = CaseDirectory(out / manifest.id).members() if (out / manifest.id).is_dir() else {}
        files = others | {name: file for name, file in files.items() if name in goldens}
    contents = read_folder(Place(shown(directory.path), (), files), Options())
    if contents.damage:
        raise contents.damage[0]
    return StoredCase(manifest, contents)


def _is_dropped(directory: CaseDirectory) -> bool:
    record = directory.record()
    return record is not None and record.data == "dropped"
