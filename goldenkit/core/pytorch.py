"""Hands arrays and buffers to PyTorch. It is imported only here, and only once a suite asks for a tensor."""

import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
from msgspec import Struct

from goldenkit.core.dtypes import TORCH_PAIR, Array, DType, scalar


def torch_module() -> Any:
    return import_module("torch")


def is_installed() -> bool:
    with suppress(ModuleNotFoundError):
        return bool(torch_module())
    return False


def torch_form(dtype: DType, shape: tuple[int, ...]) -> tuple[Any, tuple[int, ...]] | None:
    """Returns the dtype and shape of the tensor that holds such an array, or None if PyTorch has no type for it."""
    if dtype.names:
        return None
    torch, row = torch_module(), scalar(dtype)
    if f"{row.name}_x2" == TORCH_PAIR and hasattr(torch, TORCH_PAIR) and shape and shape[-1] % 2 == 0:
        return getattr(torch, TORCH_PAIR), (*shape[:-1], shape[-1] // 2)
    return (getattr(torch, row.name), shape) if row.bits >= 8 and hasattr(torch, row.name) else None


def tensor_over(raw: Any, dtype: Any) -> Any:
    """Returns a flat tensor over the bytes of a flat array or CUDA tensor. The libraries cannot pass narrow types."""
    torch, device = torch_module(), "cuda" if hasattr(type(raw), "__cuda_array_interface__") else "cpu"
    if not len(raw):
        return torch.empty(0, dtype=dtype, device=device)
    return torch.as_tensor(raw, device=device).view(dtype)


def to_tensor(array: Array) -> Any:
    """Copies an array to PyTorch's default device, as no tensor is read-only. One of a type that it lacks stays."""
    if not (form := torch_form(array.dtype, array.shape)):
        return array
    raw: Array = array.reshape(-1).view(np.uint8)
    raw = raw[0::2] | raw[1::2] << 4 if scalar(array.dtype).packed else raw.copy()
    return tensor_over(raw, form[0]).view(form[1]).to(torch_module().get_default_device())


class Defaults(Struct, frozen=True):
    """What a suite may set for the whole process, and which decides the tensors that every other suite makes."""

    dtype: Any = None  # None stands for PyTorch's own choice
    device: Any = None

    @classmethod
    def current(cls) -> "Defaults":
        torch: Any = sys.modules.get("torch")
        if not hasattr(torch, "get_default_dtype"):
            return cls()
        # get_default_device() would start the GPU, or fail where there is none.
        context = getattr(getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None), "device_context", None)
        dtype = torch.get_default_dtype()
        return cls(None if dtype is torch.float32 else dtype, getattr(context, "device", None))

    def apply(self) -> None:
        if self != self.current():
            torch = torch_module()
            torch.set_default_dtype(self.dtype or torch.float32)
            torch.set_default_device(self.device)


def uses_gpu() -> bool:
    """Tells whether PyTorch is loaded, and could use a GPU."""
    return bool((cuda := sys.modules.get("torch.cuda")) and cuda.is_available())


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch raises a RuntimeError for that, which on the host has no class of its own."""
    words = ("can't allocate memory", "out of memory")
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and any(w in str(error) for w in words))


def has_spoilt_gpu() -> bool:
    """Tells whether a fault in PyTorch's own work, such as a bad index, has ended this process's use of the GPU."""
    try:
        if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
            cuda.synchronize()
    except RuntimeError:
        return True
    return False


def torch_address(tensor: Any, device: str = "cuda") -> int | None:
    """Returns where a tensor's elements lie, if they lie on that kind of device as they are, in row-major order."""
    dense = tensor.layout is sys.modules["torch"].strided and not (tensor.is_conj() or tensor.is_neg())
    if not ((tensor.is_cuda if device == "cuda" else tensor.is_cpu) and dense and tensor.is_contiguous()):
        return None
    # A subclass that wraps other tensors has no memory of its own, and gives its offset for an address.
    address: int = tensor.data_ptr()
    has_memory = address != tensor.storage_offset() * tensor.element_size()
    return address if has_memory or not tensor.numel() else None
