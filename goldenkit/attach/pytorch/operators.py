"""The operators that have no CPU kernel, or that choose a CUDA one before the device is asked."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

_libraries: list[Any] = []  # a library takes its kernels back when it is freed


def _with_out_dtype(product: Callable[..., Any], *arguments: Any, out: Any = None, **options: Any) -> Any:
    *tensors, dtype = arguments
    result = product(*(tensor.to(torch.promote_types(dtype, torch.float32)) for tensor in tensors), **options)
    return result.to(dtype) if out is None else out.resize_(result.shape).copy_(result)


def _attention(
    query: Any, key: Any, value: Any, mask: Any = None, dropout: float = 0.0, is_causal: bool = False, **options: Any
) -> Any:
    """The plain way computes in float32, as the fused ones do."""
    if mask is not None and mask.dtype is torch.bool:
        mask = torch.where(mask, 0.0, -math.inf).to(query.dtype)
    return torch.ops.aten._scaled_dot_product_attention_math(query, key, value, mask, dropout, is_causal, **options)[0]


def _rms_norm(x: Any, shape: list[int], weight: Any = None, eps: float | None = None) -> Any:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    squares = wide.square().mean(tuple(range(-len(shape), 0)), keepdim=True)
    normal = wide * torch.rsqrt(squares + (torch.finfo(wide.dtype).eps if eps is None else eps))
    return (normal if weight is None else normal * weight).to(x.dtype)


def install() -> None:
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings(action="ignore"):  # that kernels are replaced
        for name in ("mm", "bmm", "addmm", "baddbmm"):
            for overload in {"dtype", "dtype_out"}.intersection(getattr(torch.ops.aten, name).overloads()):
                library.impl(f"{name}.{overload}", partial(_with_out_dtype, getattr(torch, name)), "CUDA")
        for overload in ("", ".Tensor"):
            library.impl(f"_use_cudnn_ctc_loss{overload}", lambda *_: False, "CUDA")
        for key in ("CUDA", "AutogradCUDA"):
            library.impl("scaled_dot_product_attention", _attention, key)
            library.impl("rms_norm", _rms_norm, key)
