"""Saves, restores and compares the tensors of one call of a kernel, so that the call can be made in several ways."""

import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

from goldenkit.attach.triton.pointers import arrays_in
from goldenkit.core.dtypes import is_torch_tensor
from goldenkit.device.session import Tensors

Contents: TypeAlias = list[Any]  # a copy of each storage
_LEAST_TOLERANCE, _STEPS, _FAR = 1e-4, 8, 0.1


class CallTensors:
    def __init__(self, tensors: Tensors, arguments: Mapping[str, Any]) -> None:
        self._tensors, torch = tensors, sys.modules["torch"]
        found = [(name, array) for name, value in arguments.items() for array, _ in arrays_in([value])]
        self.are_all_known = all(is_torch_tensor(array) for _, array in found)
        by_storage = {
            array.untyped_storage().data_ptr(): (name, array)
            for name, array in reversed(found)
            if is_torch_tensor(array) and array.is_cuda and array.untyped_storage().nbytes()
        }
        self._kinds = [(name, array.dtype) for name, array in by_storage.values()]
        # These have version counters of their own, so autograd sees no change.
        self._bytes = [
            torch.empty(0, dtype=torch.uint8, device="cuda").set_(array.untyped_storage())
            for _, array in by_storage.values()
        ]

    def kept_by(self, kernel: str) -> list[int]:
        """Returns the addresses of the outputs that still hold what the kernel wrote in an earlier call."""
        return [each.data_ptr() for each in self._bytes if self._tensors.is_kept(each.data_ptr(), kernel)]

    def saved(self) -> Contents:
        with self._tensors.quietly():
            return [each.clone() for each in self._bytes]

    def restore(self, contents: Contents) -> None:
        with self._tensors.quietly():
            for each, content in zip(self._bytes, contents, strict=True):
                each.copy_(content)

    def difference_from(self, contents: Contents) -> tuple[str, bool] | None:
        """Words the first tensor that now differs beyond rounding, and tells whether it differs by far."""
        with self._tensors.quietly():
            for (name, dtype), now, before in zip(self._kinds, self._bytes, contents, strict=True):
                if not now.equal(before) and (found := _difference(*(_typed(each, dtype) for each in (now, before)))):
                    return f"{name}[{found[0]}] is {found[1]:.6g} and not {found[2]:.6g}", found[3]
        return None


def _typed(raw: Any, dtype: Any) -> Any:
    return raw[: len(raw) // dtype.itemsize * dtype.itemsize].view(dtype)


def _difference(now: Any, before: Any) -> tuple[int, float, float, bool] | None:
    torch = sys.modules["torch"]
    if now.is_floating_point():
        tolerance = max(_LEAST_TOLERANCE, _STEPS * torch.finfo(now.dtype).eps)
        now, before = (each if each.dtype is torch.float64 else each.float() for each in (now, before))
        size = before.abs().nan_to_num(0, 0)
        gaps = ((now - before).abs() / (size + size.mean())).nan_to_num(torch.inf)
        gaps[(now == before) | (now.isnan() & before.isnan())] = 0
    else:
        tolerance, gaps = 0.5, (now != before).float()
    worst = int(gaps.argmax())
    return (
        (worst, now[worst].item(), before[worst].item(), bool(gaps[worst] > _FAR)) if gaps[worst] > tolerance else None
    )
