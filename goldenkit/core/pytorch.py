"""Hands arrays and buffers to PyTorch. It is imported only here, and only once a suite asks for a tensor."""

from importlib import import_module
from typing import Any

from goldenkit.core.dtypes import TORCH_PAIR, DType, scalar


def torch_module() -> Any:
    return import_module("torch")


def torch_form(dtype: DType, shape: tuple[int, ...]) -> tuple[Any, tuple[int, ...]] | None:
    """Returns the dtype and shape of the tensor that holds such an array, or None if PyTorch has no type for it."""
    if dtype.names:
        return None
    torch, row = torch_module(), scalar(dtype)
    if f"{row.name}_x2" == TORCH_PAIR and hasattr(torch, TORCH_PAIR) and shape and shape[-1] % 2 == 0:
        return getattr(torch, TORCH_PAIR), (*shape[:-1], shape[-1] // 2)
    return (getattr(torch, row.name), shape) if row.bits >= 8 and hasattr(torch, row.name) else None


def tensor_over(raw: Any, dtype: Any) -> Any:
    """Returns a flat tensor over the bytes of a NumPy or CuPy array. The libraries cannot pass narrow types."""
    torch, device = torch_module(), "cuda" if hasattr(type(raw), "__cuda_array_interface__") else "cpu"
    if not raw.size:
        return torch.empty(0, dtype=dtype, device=device)
    return torch.as_tensor(raw, device=device).view(dtype)
