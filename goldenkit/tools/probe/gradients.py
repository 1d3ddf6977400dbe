"""Gives each custom backward function its gradients in the layouts that autograd makes.

It needs no reference: the work runs twice on the same values, and the results of the function must agree.
"""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from goldenkit.core.dtypes import Array
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding

_Change: TypeAlias = Callable[[Any], Any]

_FAR = 0.1  # of a result's typical size


def _dense(gradient: Any) -> Any:
    return gradient.clone(memory_format=sys.modules["torch"].contiguous_format)


def _transposed(gradient: Any) -> Any:
    """Attention swaps the middle axes of four, and a product the last two."""
    axes = (1, 2) if gradient.dim() == 4 else (-1, -2)
    return _dense(gradient.transpose(*axes)).transpose(*axes) if gradient.dim() > 1 else gradient


def _sliced(gradient: Any) -> Any:
    return sys.modules["torch"].cat([gradient, -gradient], -1)[..., : gradient.shape[-1]]


# Each has words for where it comes from, the change that gives its values, and the one that gives its layout too.
LAYOUTS: dict[str, tuple[str, _Change, _Change]] = {
    "expanded": ("sum()", lambda each: each.new_ones(each.shape), lambda each: each.new_ones(()).expand(each.shape)),
    "transposed": ("transpose()", _dense, _transposed),
    "sliced": ("cat()", _dense, _sliced),
}


class _Call(Struct, frozen=True):
    function: str
    scale: float  # of the gradients that it got
    results: list[Array]


class Gradients:
    def __init__(self, run: Callable[[], Finding | None]) -> None:
        """`run` does the work, and returns the fault of a kernel. It swallows the errors of the user's code."""
        self._run = run
        self._usual = self._calls(_dense)[0] if "torch" in sys.modules else []

    @property
    def apply(self) -> bool:
        return bool(self._usual)

    def fault_in(self, layout: str) -> Finding | None:
        origin, plain, changed = LAYOUTS[layout]
        expected, fault = (self._usual, None) if plain is _dense else self._calls(plain)
        if fault:
            return None
        calls, fault = self._calls(changed)
        when = f"when its gradient is {layout}, as that of {origin} is"
        if fault:
            details = (f"{fault.kind}: {fault.message}", *fault.details)
            return Finding(fault.kind, f"a backward pass fails {when}", details, self._usual[0].function)
        # Work that draws its own random numbers may not even agree with itself.
        if (function := self._first_unlike(expected, calls)) and not self._first_unlike(
            expected, self._calls(plain)[0]
        ):
            advice = "Make the gradient contiguous first, or give the kernel all its strides."
            return Finding(Kind.MISMATCH, f"{function} gives other results {when}", (advice,), function)
        return None

    def _first_unlike(self, expected: list[_Call], calls: list[_Call]) -> str:
        for usual, one, other in zip(self._usual, expected, calls, strict=False):
            for typical, wanted, got in zip(usual.results, one.results, other.results, strict=False):
                # A gradient of ones leaves a normalisation nothing but rounding, which is no scale to go by.
                scale = max(_typical(wanted), _typical(typical) * one.scale / (usual.scale or 1))
                if wanted.shape != got.shape or not np.allclose(got, wanted, _FAR, _FAR * scale, equal_nan=True):
                    return one.function
        return ""

    def _calls(self, change: _Change) -> tuple[list[_Call], Finding | None]:
        sys.modules["torch"].manual_seed(0)
        np.random.seed(0)
        random.seed(0)
        with _changing_gradients(change) as calls:
            return calls, self._run()


@contextmanager
def _changing_gradients(change: _Change) -> Iterator[list[_Call]]:
    torch, calls = sys.modules["torch"], list[_Call]()
    node = torch.autograd.function.BackwardCFunction
    own_apply = node.apply

    def has_layout(value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.is_floating_point() and value.numel() > 1

    def values(tensor: Any) -> Array:
        return np.array(tensor.detach().cpu().float())

    def apply(context: Any, *given: Any) -> Any:
        if not any(map(has_layout, given)):
            return own_apply(context, *given)
        changed = [change(each) if has_layout(each) else each for each in given]
        scale = max(_typical(values(each)) for each in changed if has_layout(each))
        results = own_apply(context, *changed)
        tensors = [each for each in (results if isinstance(results, tuple) else [results]) if torch.is_tensor(each)]
        calls.append(_Call(f"{context._forward_cls.__name__}.backward", scale, [*map(values, tensors)]))
        return results

    node.apply = apply
    try:
        yield calls
    finally:
        node.apply = own_apply


def _typical(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.sqrt(np.square(finite, dtype=np.float64).mean())) if finite.size else 0.0
