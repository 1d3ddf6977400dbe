"""Tensors from files that stand alone: `gk.load`."""

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from goldenkit.codec import is_packed
from goldenkit.dtypes import Array, DType, as_array, label, resolve
from goldenkit.errors import StoreError
from goldenkit.files import digest, shown
from goldenkit.store.binfile import read_bytes, read_tensor
from goldenkit.store.manifest import MANIFEST, FileEntry, read_manifest
from goldenkit.suite.module import active_module
from goldenkit.words import shape_text


def load(path: str | os.PathLike[str], dtype: object = None, shape: int | Sequence[int] | None = None) -> Array:
    """Reads a .npy file, or a raw file of `dtype` and `shape`; a case.json beside it can supply those.

    In a suite, `path` is relative to the suite's folder, and a later change to the file is noticed.
    """
    module = active_module()
    file = module.directory / path if module else Path(path)
    array = read_alone(file, None if dtype is None else resolve(dtype), (shape,) if isinstance(shape, int) else shape)
    if module:
        module.loaded[os.path.relpath(file, module.directory)] = digest(read_bytes(file))
    return array


def read_alone(path: Path, dtype: DType | None, shape: Sequence[int] | None) -> Array:
    raw = read_bytes(path)
    if path.suffix == ".npy":
        array = _from_npy(path, raw, dtype)
    elif path.suffix in (".npz", ".pt", ".pth", ".pkl", ".safetensors"):
        raise StoreError(f"{shown(path)}: goldenkit reads .npy and raw files. Save the tensor as one of those.")
    else:
        entry = _described(path) if dtype is None else None
        if entry:
            dtype, shape = entry.dtype, entry.shape if shape is None else shape
        if dtype is None:
            raise StoreError(f"{shown(path)} is raw data and no {MANIFEST} describes it. Give its dtype.")
        if shape is not None and min(shape, default=0) >= 0:
            return read_tensor(path, dtype, shape)
        array = read_tensor(path, dtype, [raw.size * 2 if is_packed(dtype) else math.ceil(raw.size / dtype.itemsize)])
    try:
        return array if shape is None else array.reshape(shape)
    except ValueError:
        raise StoreError(f"{shown(path)} has {array.size} elements, which is not {shape_text(shape or ())}.") from None


def _described(path: Path) -> FileEntry | None:
    if not (path.parent / MANIFEST).exists():
        return None
    manifest = read_manifest(path.parent)
    goldens = {entry.output: entry.golden for entry in manifest.outputs.values()}
    return manifest.files.get(goldens.get(path.name, path.name))


def _from_npy(path: Path, raw: Array, dtype: DType | None) -> Array:
    try:
        array: Array = np.lib.format.read_array(io.BytesIO(raw.data), allow_pickle=False)
    except Exception as error:  # a damaged header raises whatever Python's tokenizer makes of it
        raise StoreError(f"{shown(path)} is not a readable .npy file: {error}. Save it again, with tofile.") from None
    # np.save forgets which of ml_dtypes' types it stored, and people store them as unsigned bits too.
    if array.dtype.kind == "V" and not array.dtype.names and dtype is None:
        raise StoreError(f"{shown(path)} holds {array.itemsize}-byte elements of no named type. Give their dtype.")
    if dtype is not None and array.dtype.kind in "Vu" and not array.dtype.names and array.itemsize == dtype.itemsize:
        return as_array(array.astype(array.dtype.newbyteorder("=")).view(dtype))
    array = as_array(array)
    if dtype is not None and label(dtype) != label(array.dtype):
        raise StoreError(f"{shown(path)} holds {label(array.dtype)}, not {label(dtype)}. Convert it with astype.")
    return array
