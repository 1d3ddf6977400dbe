"""Reads and replaces a case directory, so that no reader sees a mix of two generations."""

import fcntl
import os
import secrets
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from goldenkit.core.dtypes import Array
from goldenkit.core.errors import InvalidValueError, StoreError
from goldenkit.core.files import shown, writing
from goldenkit.formats.binfile import read_tensor
from goldenkit.formats.manifest import MANIFEST, VERDICT, Manifest, NewerFormatError, read_manifest
from goldenkit.rules.expect import Expect
from goldenkit.suite.case import Tensors


@dataclass(frozen=True)
class CaseFiles:
    tensors: Tensors
    output_files: dict[str, str]  # the file that each output is written to
    notes: tuple[str, ...] = ()


@contextmanager
def locked(directory: Path, *, exclusive: bool = False) -> Iterator[None]:
    """Locks the directory itself, which needs no lock file and works on a read-only disk."""
    try:
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise StoreError(f"cannot open the folder {shown(directory)}: {error.strerror}.") from None
    try:
        # Some network file systems have no locks. Digests still expose a mixed directory there.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def read_arrays(directory: Path, manifest: Manifest) -> dict[str, Array]:
    return {
        name: read_tensor(directory / name, entry.dtype, entry.shape, entry.digest)
        for name, entry in manifest.files.items()
    }


def to_tensors(directory: Path, manifest: Manifest, arrays: Mapping[str, Array]) -> Tensors:
    outputs = {}
    for name, entry in manifest.outputs.items():
        options = {"atol": entry.atol, "start": entry.in_place} | {
            key: arrays[file] for key, file in entry.files.items()
        }
        try:
            outputs[name] = Expect(arrays[entry.golden], rule=entry.rule, **options)
        except InvalidValueError as error:
            raise StoreError(f"{shown(directory / MANIFEST)} is damaged: {error}") from None
    return Tensors({name: arrays[file] for name, file in manifest.inputs.items()}, outputs)


def write_directory(
    directory: Path, manifest: Manifest, contents: Mapping[str, Array], *, replace: bool
) -> list[str] | None:
    """Returns the files that it set aside as .orig, or None if it changed nothing.

    Without `replace` it gives way to a process that generated the directory in the meantime.
    """
    contents = {**contents, MANIFEST: np.frombuffer(manifest.to_bytes(), np.uint8)}
    with writing(directory):
        if all(_holds(directory / name, data) for name, data in contents.items()):
            return None
        directory.parent.mkdir(parents=True, exist_ok=True)
        staging = directory.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            staging.mkdir()
            for name, data in contents.items():
                with (staging / name).open("wb") as file:
                    file.write(data.data)
                    file.flush()
                    os.fsync(file.fileno())
            try:
                staging.rename(directory)
            except OSError:
                with locked(directory, exclusive=True), _uninterrupted():
                    if not replace and (directory / MANIFEST).exists():
                        return None
                    kept = _replace_files(directory, staging, manifest, contents)
                    if replace:  # otherwise it is the mark of the run that is generating
                        (directory / VERDICT).unlink(missing_ok=True)
                    return kept
            return []
        finally:
            with _uninterrupted():
                shutil.rmtree(staging, ignore_errors=True)


def _holds(path: Path, data: Array) -> bool:
    return path.is_file() and path.stat().st_size == data.size and np.array_equal(np.fromfile(path, np.uint8), data)


def _replace_files(directory: Path, staging: Path, manifest: Manifest, contents: Mapping[str, Array]) -> list[str]:
    try:
        previous = read_manifest(directory)
        ours = {*previous.files, *(entry.output for entry in previous.outputs.values())}
    except NewerFormatError:
        raise
    except StoreError:
        ours = set(contents) if (directory / MANIFEST).exists() else set()
    # Data that goldenkit did not write cannot be generated again.
    foreign = [name for name in manifest.files if name not in ours and (directory / name).exists()]
    kept = [_set_aside(directory / name) for name in foreign if not _holds(directory / name, contents[name])]
    for entry in manifest.outputs.values():
        (directory / entry.output).unlink(missing_ok=True)
    for name in contents:
        shutil.move(staging / name, directory / name)
    for name in ours - contents.keys():
        (directory / name).unlink(missing_ok=True)
    return kept


def _set_aside(path: Path) -> str:
    spare = path
    while spare.exists():
        spare = spare.with_name(f"{spare.name}.orig")
    return path.rename(spare).name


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
