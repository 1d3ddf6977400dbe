"""Tensors from files that stand alone: `gk.load`."""

import os
from collections.abc import Sequence
from pathlib import Path

from goldenkit.core.dtypes import Array, DType, as_array, resolve
from goldenkit.core.errors import StoreError
from goldenkit.formats.manifest import MANIFEST, FileEntry, read_manifest
from goldenkit.formats.member import Member
from goldenkit.formats.tensorfile import choose, open_tensors
from goldenkit.suite.module import active_module


def load(path: str | os.PathLike[str], dtype: object = None, shape: int | Sequence[int] | None = None) -> Array:
    """Reads a .npy file, a .npz or .safetensors file of one tensor, or a raw file of `dtype` and `shape`.

    A case.json beside a raw file can supply those.
    In a suite, `path` is relative to the suite's folder, and a later change to the file is noticed.
    """
    module = active_module()
    file = module.directory / path if module else Path(path)
    array = read_alone(file, None if dtype is None else resolve(dtype), (shape,) if isinstance(shape, int) else shape)
    if module:
        module.loaded[os.path.relpath(file, module.directory)] = Member.at(file).digest
    return array


def read_alone(
    path: Path,
    dtype: DType | None,
    shape: Sequence[int] | None,
    name: str | None = None,
    how_to_choose: str = "Save the one you mean as .npy.",
) -> Array:
    """`name` picks one of a file's several tensors."""
    file = Member.at(path)
    with open_tensors(file) as tensors:
        stored = choose(file, tensors, name, how_to_choose)
        if dtype is None and not stored.header and (entry := _described(path)):
            dtype, shape = entry.dtype, entry.shape if shape is None else shape
        if dtype is None and (dtype := stored.dtype) is None:
            if stored.header:
                width = stored.header.stored.itemsize
                raise StoreError(f"{stored.name} holds {width}-byte elements of no named type. Give their dtype.")
            raise StoreError(f"{stored.name} is raw data and no {MANIFEST} describes it. Give its dtype.")
        return as_array(stored.typed(dtype, shape).whole().copy())


def _described(path: Path) -> FileEntry | None:
    if not (path.parent / MANIFEST).exists():
        return None
    manifest = read_manifest(path.parent)
    goldens = {entry.output: entry.golden for entry in manifest.outputs.values()}
    return manifest.files.get(goldens.get(path.name, path.name))
