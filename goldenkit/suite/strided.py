"""`gk.Strided`."""

from typing import Any

from goldenkit.core.codec import is_packed
from goldenkit.core.dtypes import as_array, is_torch_tensor, label
from goldenkit.core.errors import InvalidValueError
from goldenkit.core.striding import ALIGNMENT, Striding


class Strided:
    """An input that reaches the kernel in the layout of `view`, with poison between its elements.

    `array` is a NumPy copy of the view, in that layout.
    """

    def __init__(self, view: Any) -> None:
        values = as_array(view)
        if is_packed(values.dtype):
            raise InvalidValueError(f"{label(values.dtype)} is packed, so it has no strides. Give its bytes as uint8.")
        width = values.itemsize
        if is_torch_tensor(view):
            strides, address = [stride * width for stride in view.stride()], view.storage_offset() * width
        elif interface := getattr(view, "__cuda_array_interface__", None) or getattr(view, "__array_interface__", None):
            strides, address = view.strides, interface["data"][0]
        else:
            raise InvalidValueError(f"gk.Strided takes a view of an array or a tensor, not a {type(view).__name__}.")
        if any(stride % width for stride in strides):
            raise InvalidValueError(
                f"gk.Strided: strides of {tuple(strides)} bytes are no whole number of {width}-byte elements. "
                "Give the whole record as the input."
            )
        self.striding = Striding(tuple(stride // width for stride in strides), address % ALIGNMENT // width)
        self.array = self.striding.view(self.striding.spread(values), values.shape)
