"""`gk.load_call`, `gk.copy_of` and `gk.copy_result`, of which the suites that `record` writes are made."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from goldenkit.core.digests import depends_on
from goldenkit.core.dtypes import Array, is_torch_tensor
from goldenkit.core.errors import InvalidValueError, StoreError
from goldenkit.core.files import shown
from goldenkit.core.pytorch import torch_module
from goldenkit.core.striding import ALIGNMENT, Striding
from goldenkit.core.words import did_you_mean, shape_text
from goldenkit.store.directory import CaseDirectory
from goldenkit.suite.module import active_module
from goldenkit.suite.strided import Strided


def load_call(folder: str | os.PathLike[str], /, **shapes: Sequence[int]) -> dict[str, Array | Strided]:
    """Reads the named inputs from a case's directory, in their layouts. Each is cut or repeated to fit its shape."""
    directory = CaseDirectory(
        Path(os.path.normpath(Path(module.directory if (module := active_module()) else "", folder)))
    )
    inputs: dict[str, Array | Strided] = {}
    try:
        manifest = directory.manifest()
        depends_on(directory.given_files())
        for name, shape in shapes.items():
            if name not in manifest.inputs:
                raise InvalidValueError(
                    f"{shown(directory.path)} has no {name!r}.{did_you_mean(name, manifest.inputs)}"
                )
            stored = directory.read_file(manifest, manifest.inputs[name])
            inputs[name] = array = _resized(name, stored, tuple(shape))
            if (striding := manifest.strided.get(name)) and array.size:
                striding = striding.resized(stored.shape, array.shape)
                inputs[name] = Strided(striding.view(striding.spread(array), array.shape))
    except StoreError as error:
        raise StoreError(f"{error} Recorded inputs cannot be made again: restore them, or record anew.") from None
    return inputs


def _resized(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if len(shape) != array.ndim or (not array.size and 0 not in shape):
        raise InvalidValueError(f"{name} was recorded as {shape_text(array.shape)}, and cannot be {shape_text(shape)}.")
    if shape == array.shape or 0 in shape:
        return array if shape == array.shape else np.empty(shape, array.dtype)
    return np.asarray(array[np.ix_(*(np.arange(new) % old for old, new in zip(array.shape, shape, strict=True)))])


def copy_of(tensor: Any, device: str | None = None) -> Any:
    """Returns a copy with the same strides and alignment, which gradients pass through and a function may overwrite.

    A tensor whose elements overlap, as a broadcast's do, is returned as it is.
    """
    torch, shape, strides = torch_module(), tuple(tensor.shape), tensor.stride()
    reach = 0
    for stride, length in sorted((stride, length) for stride, length in zip(strides, shape, strict=True) if length > 1):
        if stride <= reach and tensor.numel():
            return tensor.to(device or tensor.device)
        reach += stride * (length - 1)
    striding = Striding(strides, tensor.data_ptr() % ALIGNMENT // tensor.element_size())
    storage = torch.empty(striding.extent(shape), dtype=tensor.dtype, device=device or tensor.device).untyped_storage()
    empty = torch.empty(0, dtype=tensor.dtype, device=device or tensor.device)
    return empty.set_(storage, striding.origin(shape), shape, strides).copy_(tensor)


def copy_result(buffer: Any, tensor: Any) -> None:
    """Copies a tensor into an output. Unlike `copy_`, it neither broadcasts nor converts."""
    target = buffer.torch
    if not is_torch_tensor(tensor) or (tensor.dtype, tensor.shape) != (target.dtype, target.shape):
        given = f"{tensor.dtype} {shape_text(tensor.shape)}" if is_torch_tensor(tensor) else type(tensor).__name__
        # `probe` takes a ValueError to mean that those sizes make no case.
        raise ValueError(f"the function gave {given}, where golden() has {target.dtype} {shape_text(target.shape)}")
    target.copy_(tensor.detach())
