"""CuPy and PyTorch arrays that a user's own program gives to `gk.compare`."""

import sys
from math import prod
from typing import Any, NamedTuple

from goldenkit.core.dtypes import TORCH_PAIR, DType, is_torch_tensor, resolve, scalar, torch_dtype
from goldenkit.core.errors import GoldenkitError
from goldenkit.rules.language import parse_rule


class _Form(NamedTuple):
    device: int
    dtype: DType
    shape: tuple[int, ...]


def torch_address(tensor: Any, device: str = "cuda") -> int | None:
    """Returns where a tensor's elements lie, if they lie on that kind of device as they are, in row-major order."""
    dense = tensor.layout is sys.modules["torch"].strided and not (tensor.is_conj() or tensor.is_neg())
    if not (tensor.device.type == device and dense and tensor.is_contiguous()):
        return None
    # A subclass that wraps other tensors has no memory of its own, and gives its offset for an address.
    has_memory = tensor.data_ptr() != tensor.storage_offset() * tensor.element_size()
    return int(tensor.data_ptr()) if has_memory or not tensor.numel() else None


def _located(array: Any) -> tuple[_Form, int] | None:
    """Returns an array's form and address, if its elements lie on a GPU in row-major order."""
    if is_torch_tensor(array):
        if (address := torch_address(array)) is not None and not str(array.dtype).endswith(TORCH_PAIR):
            return _Form(array.get_device(), torch_dtype(array), tuple(array.shape)), address
    elif type(array).__module__.partition(".")[0] == "cupy" and array.flags.c_contiguous:
        return _Form(array.device.id, resolve(array.dtype), array.shape), array.data.ptr
    return None


def cleared_on_device(output: Any, golden: Any, rule: object) -> float | None:
    """Returns the tolerance used, if both lie on one GPU and surely match. Anything else is for the host to judge."""
    one, other = _located(output), _located(golden)
    if not one or not other or one[0] != other[0] or not (rule is None or isinstance(rule, str)):
        return None
    form, parsed = one[0], parse_rule("default" if rule is None else rule)
    if form.dtype.names or scalar(form.dtype).bits < 8:
        return None
    try:
        from goldenkit.backends.cuda.comparer import tolerance_used_on

        return tolerance_used_on(form.device, one[1], other[1], form.dtype, prod(form.shape), parsed)
    except (ImportError, GoldenkitError):
        # PyTorch may be there without CuPy or NVRTC.
        return None
