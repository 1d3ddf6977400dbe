"""CuPy and PyTorch arrays that a user's own program gives to `gk.compare`."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from typing import Any, TypeAlias

from goldenkit.comparison.rules.language import parse_rule
from goldenkit.core.dtypes import is_torch_tensor, resolve, scalar
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.pytorch import torch_address

_Form: TypeAlias = tuple[int, Any, tuple[int, ...]]  # an array's device, its library's dtype, and its shape


def _located(array: Any) -> tuple[_Form, int] | None:
    """Returns an array's form and address, if its elements lie on a GPU in row-major order."""
    if is_torch_tensor(array):
        if (address := torch_address(array)) is not None:
            return (array.get_device(), array.dtype, array.shape), address
    elif type(array).__module__.partition(".")[0] == "cupy" and array.flags.c_contiguous:
        return (array.device.id, array.dtype, array.shape), array.data.ptr
    return None


def cleared_on_device(output: Any, golden: Any, rule: object) -> float | None:
    """Returns the tolerance used, if both lie on one GPU and surely match. Anything else is for the host to judge."""
    one, other = _located(output), _located(golden)
    if not one or not other or not (rule is None or isinstance(rule, str)):
        return None
    compare = _comparison(one[0], other[0], "default" if rule is None else rule)
    try:
        return compare(one[1], other[1]) if compare else None
    except GoldenkitError:
        # NVRTC may be missing.
        return None


@lru_cache(maxsize=256)
def _comparison(one: _Form, other: _Form, rule: str) -> Callable[[int, int], float | None] | None:
    """Returns what compares two such arrays by their addresses. Finding out takes as long as a large comparison."""
    (device, spelled, shape), parsed = one, parse_rule(rule)
    try:
        dtype = resolve(spelled)
        if (device, dtype, shape) != (other[0], resolve(other[1]), other[2]) or dtype.names or scalar(dtype).bits < 8:
            return None
        from goldenkit.cuda.comparer import tolerance_used_on
    except (ImportError, GoldenkitError):
        # PyTorch may be there without cuda-bindings.
        return None
    return partial(tolerance_used_on, device, dtype, prod(shape), parsed)
