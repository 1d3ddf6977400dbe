"""Poisons the tensors that `launch` makes for its Triton kernels. PyTorch's allocator hands back old answers."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from goldenkit.backends.conditions import Conditions
from goldenkit.backends.session import Session, StartOverError
from goldenkit.backends.triton.pointers import arrays_in
from goldenkit.core.dtypes import is_torch_tensor

_LEAVE_MEMORY_AS_IT_IS = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")


def notice_temporaries(session: Session, arguments: Iterable[Any]) -> None:
    """Starts the launch over, this time with poison, when a case first gives a kernel a tensor of its own."""
    if not (usage := session.triton) or usage.has_temporaries:
        return
    usage.has_kernels = True
    if any(
        is_torch_tensor(array) and address and not session.holds(address) for array, address in arrays_in(arguments)
    ):
        usage.has_temporaries = True
        raise StartOverError


def poisoning_temporaries(conditions: Conditions) -> AbstractContextManager[object]:
    torch = sys.modules["torch"]

    def call(mode: object, function: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None) -> Any:
        made = function(*args, **kwargs or {})
        if getattr(function, "__name__", "") in _LEAVE_MEMORY_AS_IT_IS and made.layout is torch.strided:
            like = np.dtype(np.int8 if made.is_quantized or made.dtype.is_signed else np.uint8)
            made.untyped_storage().fill_(conditions.scratch_byte(like))
        return made

    # The base class cannot be named before PyTorch is known to be there.
    mode: AbstractContextManager[object] = type(
        "Poisoning", (torch.overrides.TorchFunctionMode,), {"__torch_function__": call}
    )()
    return mode
