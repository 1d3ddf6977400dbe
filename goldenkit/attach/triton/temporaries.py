"""Poisons the tensors that `launch` makes for its Triton kernels. PyTorch's allocator hands back old answers."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np

from goldenkit.attach.triton.pointers import arrays_in
from goldenkit.core.dtypes import is_torch_tensor
from goldenkit.device.conditions import Conditions
from goldenkit.device.session import Session, StartOverError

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
    # At this first use PyTorch lists the functions that take its default device, and it must not list our wrappers.
    with torch.device("cpu"):
        torch.empty(0)

    def poisoned(made: Any) -> Any:
        if made.layout is torch.strided:
            like = np.dtype(np.int8 if made.is_quantized or made.dtype.is_signed else np.uint8)
            made.untyped_storage().fill_(conditions.scratch_byte(like))
        return made

    def call(mode: object, function: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        # PyTorch suspends a mode for the length of a call, and these go on to run the user's Python.
        if name in ("backward", "grad") or type(function).__module__ == "torch._ops":
            with _wrapping_allocators(torch, poisoned):
                made = function(*args, **kwargs or {})
        else:
            made = function(*args, **kwargs or {})
        return poisoned(made) if name in _LEAVE_MEMORY_AS_IT_IS else made

    # The base class cannot be named before PyTorch is known to be there.
    mode: AbstractContextManager[object] = type(
        "Poisoning", (torch.overrides.TorchFunctionMode,), {"__torch_function__": call}
    )()
    return mode


@contextmanager
def _wrapping_allocators(torch: Any, after: Callable[[Any], Any]) -> Iterator[None]:
    def wrapped(allocate: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: after(allocate(*args, **kwargs))

    with ExitStack() as undo:
        for name in _LEAVE_MEMORY_AS_IT_IS:
            owner = torch.Tensor if name.startswith("new_") else torch
            undo.callback(setattr, owner, name, original := getattr(owner, name))
            setattr(owner, name, wrapped(original))
        yield
