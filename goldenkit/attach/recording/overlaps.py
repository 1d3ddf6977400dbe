"""Arguments that share elements. They are stored as the one stretch of memory that they are views of."""

from typing import Any

import numpy as np
from msgspec import Struct

from goldenkit.attach.recording.describing import Description, UnstorableError
from goldenkit.core.striding import ALIGNMENT, Striding
from goldenkit.core.words import listed

_MOST_WORK = 100_000  # steps of the exact test, past which two views count as overlapping


class Source(Struct, frozen=True):
    """The memory behind one input."""

    variable: str
    tensor: Any
    requires_grad: bool


def sources_of(description: Description) -> tuple[list[Source], list[str]]:
    """Also returns the statements that make the arguments which are views."""
    tensors, groups = description.tensors, list[list[str]]()
    for variable, tensor in tensors.items():
        joined = [group for group in groups if any(_overlap(tensor, tensors[other]) for other in group)]
        groups = [*(group for group in groups if group not in joined), [*(v for g in joined for v in g), variable]]
    sources, statements, order = list[Source](), list[str](), list(tensors)
    for group in sorted(groups, key=lambda group: min(map(order.index, group))):
        views = [tensors[variable] for variable in group]
        if len(group) == 1:
            sources.append(Source(group[0], views[0], views[0].requires_grad))
            continue
        if len({(view.dtype, view.untyped_storage().data_ptr()) for view in views}) > 1:
            raise UnstorableError(f"the arguments {listed(group)} overlap in different dtypes or storages")
        lowest = min(views, key=lambda view: view.storage_offset())
        start = max(0, lowest.storage_offset() - lowest.data_ptr() % ALIGNMENT // lowest.element_size())
        end = max(view.storage_offset() + Striding(view.stride()).extent(view.shape) for view in views)
        base = description.new_variable(f"{group[0]}_base")
        sources.append(
            Source(base, lowest.detach().as_strided([end - start], [1], start), any(v.requires_grad for v in views))
        )
        statements += (
            f"{variable} = {base}.as_strided({tuple(view.shape)}, {view.stride()}, {view.storage_offset() - start})"
            for variable, view in zip(group, views, strict=True)
        )
    return sources, statements


def _overlap(one: Any, other: Any) -> bool:
    """Interleaved views, such as the parts of a packed projection, share no element."""
    if not (one.numel() and other.numel()):
        return False
    try:
        return bool(np.shares_memory(_addresses(one), _addresses(other), max_work=_MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _addresses(tensor: Any) -> np.ndarray:
    """Returns an array that lies where the tensor does, and that must never be read."""
    width = tensor.element_size()
    layout = {"shape": tuple(tensor.shape), "strides": tuple(stride * width for stride in tensor.stride())}
    interface = layout | {"typestr": f"|V{width}", "data": (tensor.data_ptr(), True), "version": 3}
    return np.asarray(type("Addresses", (), {"__array_interface__": interface})())
