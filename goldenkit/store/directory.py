"""One case's directory on disk: what it holds, who wrote it, and what may be deleted.

A file is goldenkit's while its digest is the one in the manifest or the record, or the cache remembers writing it.
Any other file that is in the way is renamed, never deleted.
"""

import fcntl
import filecmp
import itertools
import os
import shutil
import signal
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct

from goldenkit.comparison.rules.assess import assess
from goldenkit.comparison.rules.expect import Expect
from goldenkit.comparison.rules.tensors import Inputs, Tensors
from goldenkit.core.cache import recall, remember
from goldenkit.core.codec import decode
from goldenkit.core.digests import file_version
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.files import clear_partials, locked, shown, staged, write_atomically, writing
from goldenkit.store.formats.binfile import read_tensor
from goldenkit.store.formats.headers import parsing
from goldenkit.store.formats.limits import MANIFEST_BYTES
from goldenkit.store.formats.manifest import FileEntry, Manifest, NewerFormatError, parse_manifest
from goldenkit.store.formats.member import Member, reading
from goldenkit.store.formats.record import Record, parse_record
from goldenkit.store.formats.tree import Folder, folded
from goldenkit.store.names import MANIFEST, RECORD


class WrittenFiles:
    """Other harnesses write outputs of the same names, and a checkout can take a manifest from under its goldens."""

    def __init__(self, directory: Path, kind: Literal["outputs", "goldens"]) -> None:
        self._directory = directory
        self._key = (kind, os.path.realpath(directory))
        self._versions: dict[str, object] | None = recall(self._key)

    @property
    def known(self) -> bool:
        """Tells whether this cache has seen the directory at all."""
        return self._versions is not None

    def intact(self) -> set[str]:
        """Returns the names of the files that are still as goldenkit left them."""
        return {name for name, version in (self._versions or {}).items() if self._version(name) == version}

    def keep(self, names: Iterable[str]) -> None:
        versions = {name: version for name in names if (version := self._version(name))}
        if versions != self._versions:
            remember(self._key, versions)
            self._versions = versions

    def _version(self, name: str) -> object:
        """Returns the time and size alone, which stay the same when a tree is restored or its owner changes."""
        version = file_version(self._directory / name)
        return version and version[1:3]


_GITIGNORE = ".gitignore"


class CaseDirectory(Struct, frozen=True):
    path: Path

    @property
    def has_manifest(self) -> bool:
        return os.path.lexists(self.path / MANIFEST)

    @property
    def holds_data(self) -> bool:
        """Tells whether it holds a manifest, or any tensor other than outputs."""
        return self.has_manifest or bool(self._data_names())

    @property
    def holds_only_leftovers(self) -> bool:
        """Tells whether its manifest is gone, as after a checkout, and goldenkit wrote all the data that is left."""
        return not self.has_manifest and self._data_names() <= self._written_goldens.intact()

    @property
    def was_generated(self) -> bool:
        """Tells whether goldenkit wrote it, under this name. A link or a renamed copy is the user's."""
        if self.path.is_symlink() or not self.path.is_dir():
            return False
        if manifest := self.manifest_if_readable():
            return manifest.id == self.path.name
        return not self.has_manifest and bool(self._written_goldens.intact())

    @property
    def _written_goldens(self) -> WrittenFiles:
        return WrittenFiles(self.path, "goldens")

    def _data_names(self) -> set[str]:
        with writing(self.path):
            return {path.name for path in self.path.glob("*.bin") if not path.match("output*")}

    def manifest(self) -> Manifest:
        return parse_manifest(Member.at(self.path / MANIFEST))

    def manifest_if_readable(self) -> Manifest | None:
        with suppress(StoreError):
            return self.manifest()
        return None

    def record(self) -> Record | None:
        with suppress(StoreError):
            return parse_record(Member.at(self.path / RECORD))
        return None

    def entry_of(self, file: str) -> FileEntry | None:
        """Returns the manifest's description of a file, which for an output is its golden's."""
        if not (self.has_manifest and file.endswith(".bin")):
            return None
        manifest = self.manifest()
        return manifest.files.get({entry.output: entry.golden for entry in manifest.outputs.values()}.get(file, file))

    def given_files(self) -> list[Path]:
        """Lists the files that a run reads here. The manifest comes first, even if it is missing."""
        manifest = self.manifest_if_readable()
        foreign = (path.name for path in self.path.glob("*.bin") if not path.match("output*"))
        return [self.path / name for name in (MANIFEST, *(manifest.files if manifest else foreign))]

    def members(self) -> Folder:
        """Lists its tensors, manifest and record. The user named this directory, so links are followed."""
        with reading(shown(self.path)):
            paths = [path for path in self.path.iterdir() if path.suffix.lower() in (".bin", ".json")]
            return {folded(path.name): Member.at(path) for path in paths if path.is_file()}

    @contextmanager
    def locked(self, how: int = fcntl.LOCK_SH) -> Iterator[None]:
        """Keeps readers from seeing a mix of two generations. Where locks do not work, digests expose one."""
        with ExitStack() as stack:
            with reading(shown(self.path)):
                stack.enter_context(locked(self.path, how))
            yield

    def lacking(self, manifest: Manifest) -> list[str]:
        """Lists the manifest's files that are absent, or that goldenkit wrote for another manifest."""
        ours = self._written_goldens.intact()
        return [
            name
            for name, entry in manifest.files.items()
            if not os.path.lexists(self.path / name) or (name in ours and self.digest_of(name) != entry.digest)
        ]

    def supply(self, manifest: Manifest, contents: Mapping[str, Array]) -> None:
        """Writes files that are `lacking`, and leaves the manifest as it is."""
        with self.locked(fcntl.LOCK_EX):
            if self.manifest() != manifest:
                return
            ours, names = self._written_goldens.intact(), contents.keys() & self.lacking(manifest)
            for name in names:
                write_atomically(self.path / name, contents[name])
            self.remove(ours - manifest.files.keys())
            self._written_goldens.keep(ours | names)

    def read_file(self, manifest: Manifest, name: str) -> Array:
        entry = manifest.files[name]
        return read_tensor(self.path / name, entry.dtype, entry.shape, entry.digest)

    def read(self, manifest: Manifest, stand_ins: Mapping[str, Array] | None = None) -> Tensors:
        """`stand_ins` are the bytes of files that are not to be read."""
        files = manifest.files
        arrays = {name: decode(raw, files[name].dtype, files[name].shape) for name, raw in (stand_ins or {}).items()}
        arrays |= {name: self.read_file(manifest, name) for name in files if name not in arrays}
        outputs = {}
        for name, entry in manifest.outputs.items():
            options = {"atol": entry.atol, "start": entry.in_place} | {key: arrays[f] for key, f in entry.files.items()}
            with parsing(shown(self.path / MANIFEST), "is damaged"):
                outputs[name] = Expect(arrays[entry.golden], rule=entry.rule, axes=entry.axes, **options)
        inputs = Inputs({name: arrays[file] for name, file in manifest.inputs.items()}, manifest.strided)
        return Tensors(inputs, outputs, frozenset(manifest.snapshots))

    def write_goldens(self, manifest: Manifest, contents: Mapping[str, Array], *, replace: bool) -> list[str] | None:
        """Returns notes on the files that it set aside, or None if it changed nothing.

        Without `replace` it gives way to a process that generated the directory in the meantime.
        """
        # A manifest that an earlier version wrote keeps its bytes for as long as it is true.
        text = Member.at(self.path / MANIFEST).head(MANIFEST_BYTES) if manifest == self.manifest_if_readable() else b""
        contents = {**contents, MANIFEST: np.frombuffer(text or manifest.to_bytes(), np.uint8)}
        if (exceptions := _git_exceptions(manifest)).size and not (self.path / _GITIGNORE).exists():
            contents[_GITIGNORE] = exceptions
        with writing(self.path):
            clear_partials(self.path.parent)
            if all(_holds(self.path / name, data) for name, data in contents.items()):
                return None
            with staged(self.path, folder=True) as staging:
                for name, data in contents.items():
                    with (staging / name).open("wb") as file:
                        file.write(data.data)
                        file.flush()
                        os.fsync(file.fileno())
                with suppress(OSError):
                    staging.rename(self.path)
                    WrittenFiles(self.path, "outputs").keep(())
                    self._written_goldens.keep(manifest.files)
                    return []
                with self.locked(fcntl.LOCK_EX), _uninterrupted():
                    if not replace and self.has_manifest:
                        return None
                    notes = self._replace_with(staging, manifest)
                    if replace:  # otherwise it is the record of the run that is generating
                        self.remove_record()
                    return notes

    def _replace_with(self, staging: Path, manifest: Manifest) -> list[str]:
        try:
            self.manifest()
        except NewerFormatError:
            raise
        except StoreError:
            pass
        ours, notes = self._own_goldens(), self.clear_outputs(manifest.output_files.values())
        # The manifest goes last, so that it never lists a file that is not there yet.
        names = sorted((path.name for path in staging.iterdir()), key=MANIFEST.__eq__)
        for name in names:
            path = self.path / name
            if name not in ours and os.path.lexists(path) and not _same(path, staging / name):
                notes.append(_set_aside(path))
            shutil.move(staging / name, path)
        self.remove(ours.difference(names))
        self._written_goldens.keep(manifest.files)
        return notes

    def _own_goldens(self) -> set[str]:
        ours = self._written_goldens.intact()
        if not (manifest := self.manifest_if_readable()):
            return ours
        return {
            MANIFEST,
            *ours,
            *(name for name, entry in manifest.files.items() if self.digest_of(name) == entry.digest),
        }

    def digest_of(self, name: str) -> str | None:
        with suppress(StoreError):
            return Member.at(self.path / name).digest
        return None

    def clear_outputs(self, wanted: Iterable[str] = ()) -> list[str]:
        """Removes the outputs of earlier runs, frees the names in `wanted`, and returns notes on what it set aside."""
        with writing(self.path):
            return [_set_aside(self.path / name) for name in self._remove_own_outputs(wanted)]

    def _remove_own_outputs(self, wanted: Iterable[str] = ()) -> list[str]:
        """Returns the names in `wanted`, and those that the manifest reserves, which files of others still have."""
        manifest, written = self.manifest_if_readable(), WrittenFiles(self.path, "outputs")
        reserved = set(manifest.output_files.values() if manifest else ())
        # A cache that has never seen this directory cannot tell who wrote an output. One that passes is no loss.
        ours = written.intact() if written.known or not manifest else self._passing_outputs(manifest)
        clear_partials(self.path)
        self.remove(ours)
        names = [name for name in sorted({*reserved, *wanted}) if os.path.lexists(self.path / name)]
        recorded = record.digests if names and (record := self.record()) else {}
        self.remove(name for name in names if name in recorded and recorded[name] == self.digest_of(name))
        if not written.known:
            written.keep(())
        return [name for name in names if os.path.lexists(self.path / name)]

    def _passing_outputs(self, manifest: Manifest) -> set[str]:
        present = {name: file for name, file in manifest.output_files.items() if (self.path / file).is_file()}
        passing = set()
        with suppress(GoldenkitError):
            for name, expect in self.read(manifest).outputs.items() if present else ():
                like = expect.array
                if (
                    name in present
                    and assess(read_tensor(self.path / present[name], like.dtype, like.shape), expect).ok
                ):
                    passing.add(present[name])
        return passing

    def write_outputs(self, contents: Iterable[tuple[str, Array | Iterator[Array]]]) -> None:
        written = WrittenFiles(self.path, "outputs")
        names = written.intact()
        try:
            for name, data in contents:
                write_atomically(self.path / name, data)
                names.add(name)
        finally:
            written.keep(names)

    def output_digests(self) -> dict[str, str]:
        """Returns the digests of the outputs that the latest run wrote, by file name."""
        manifest = self.manifest_if_readable()
        names = manifest.output_files.values() if manifest else sorted(WrittenFiles(self.path, "outputs").intact())
        return {name: found for name in names if (found := self.digest_of(name))}

    def write_record(self, record: Record) -> None:
        write_atomically(self.path / RECORD, record.to_bytes())

    def remove_record(self) -> None:
        self.remove([RECORD])
        with suppress(OSError):
            self.path.rmdir()

    def copy_from(self, source: "CaseDirectory", *, with_data: bool) -> None:
        """Leaves out the files that `source` lacks."""
        with source.locked(), writing(self.path):
            manifest = source.manifest()
            for name in (MANIFEST, *(manifest.files.keys() - source.lacking(manifest) if with_data else ())):
                with staged(self.path / name) as partial:
                    shutil.copyfile(source.path / name, partial).replace(self.path / name)

    def add_goldens(self, manifest: Manifest, contents: Mapping[str, Array]) -> None:
        """Writes them beside a run's outputs, in a directory that `clear` has emptied."""
        write_atomically(self.path / MANIFEST, manifest.to_bytes())
        for name, data in contents.items():
            write_atomically(self.path / name, data)

    def clear(self) -> list[str]:
        """Removes all that goldenkit wrote, sets any other tensor aside, and returns notes on those."""
        notes = self.clear_outputs()
        self.remove(self._own_goldens())
        with writing(self.path):
            notes += map(_set_aside, [*self.path.glob("*.bin"), *self.path.glob(MANIFEST)])
        self.remove_record()
        return notes

    def prune(self) -> list[str]:
        """Removes all that goldenkit wrote, and returns the names of the other files, which it leaves as they are."""
        with self.locked(fcntl.LOCK_EX), writing(self.path):
            manifest = self.manifest_if_readable()
            self._remove_own_outputs()
            if manifest and (lines := _git_exceptions(manifest)).size and _holds(self.path / _GITIGNORE, lines):
                self.remove([_GITIGNORE])
            # The manifest goes last, since it is what tells the others to be goldenkit's.
            self.remove(sorted(self._own_goldens(), key=MANIFEST.__eq__))
            self.remove_record()
            return sorted(path.name for path in self.path.glob("*"))

    def remove(self, names: Iterable[str]) -> None:
        for path in (self.path / name for name in names):
            with writing(path):
                if os.path.lexists(path):
                    path.unlink(missing_ok=True)


def _git_exceptions(manifest: Manifest) -> Array:
    """Projects have git ignore output*, which would also hide an input of such a name."""
    lines = "".join(f"!/{name}\n" for name in manifest.files if folded(name).startswith("output"))
    return np.frombuffer(lines.encode(), np.uint8)


def _holds(path: Path, data: Array) -> bool:
    return path.is_file() and path.stat().st_size == data.size and np.array_equal(np.fromfile(path, np.uint8), data)


def _same(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _set_aside(path: Path) -> str:
    """Renames a file, onto an earlier copy of it if there is one, and returns a note that says so."""
    spares = (path.with_name(f"{path.name}{f'.{n}' if n > 1 else ''}.orig") for n in itertools.count(1))
    spare = path.rename(next(spare for spare in spares if not os.path.lexists(spare) or _same(path, spare)))
    return f"kept {path.name}, which goldenkit did not write, as {spare.name}"


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect after the block. A signal mask would not do, as NumPy's threads would take the signal."""
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
