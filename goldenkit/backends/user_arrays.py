"""CuPy and PyTorch arrays that a user's own program gives to `gk.compare`."""

import sys
from math import prod
from typing import Any, NamedTuple

from goldenkit.core.dtypes import DType, is_torch_tensor, resolve, scalar, torch_dtype
from goldenkit.core.errors import GoldenkitError
from goldenkit.rules.language import parse_rule


class _Form(NamedTuple):
    device: int
    dtype: DType
    shape: tuple[int, ...]


def _located(array: Any) -> tuple[_Form, int] | None:
    """Its form and address, if its elements lie on a GPU in row-major order."""
    if is_torch_tensor(array):
        dense = array.layout is sys.modules["torch"].strided and not (array.is_conj() or array.is_neg())
        if array.is_cuda and dense and array.is_contiguous():
            return _Form(array.get_device(), torch_dtype(array), tuple(array.shape)), array.data_ptr()
    elif type(array).__module__.partition(".")[0] == "cupy" and array.flags.c_contiguous:
        return _Form(array.device.id, resolve(array.dtype), array.shape), array.data.ptr
    return None


def cleared_on_device(output: Any, golden: Any, rule: object) -> float | None:
    """The tolerance used, if both lie on one GPU and surely match. Anything else is for the host to judge."""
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
