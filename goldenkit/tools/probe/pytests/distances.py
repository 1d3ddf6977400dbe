"""Finds out how far apart the two tensors were that made a test's assertion fail.

A test may compare in any way, but each way subtracts the two or calls one of a few functions on them.
"""

import sys
import traceback
from typing import Any, TypeAlias

import numpy as np
import torch
from msgspec import Struct
from torch.overrides import TorchFunctionMode

from goldenkit.core.dtypes import Array

Site: TypeAlias = tuple[str, int]  # a function of the test's file, and a line

_COMPARING = {"sub", "subtract", "__sub__", "isclose", "allclose", "equal", "eq", "__eq__", "ne", "__ne__"}
_LINES_BEFORE_AN_ASSERT = 5
# No rounding gives a distance of this much, by the bytes of a float. TF32 and long sums are allowed for.
_FAR = {1: 0.5, 2: 0.15, 4: 0.02, 8: 0.02}
_ROOM = 16  # times the distance in the test's own case
_FEW = 0.1  # of an integer result's elements, which rounding may have moved by one


class Distance(Struct, frozen=True):
    largest: float  # of an element's difference over its size and the typical size
    typical: float
    far: float  # what `largest` must exceed
    has_stray_nan: bool = False
    words: str = ""


class Comparisons(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, file: str, usual: dict[Site, Distance] | None) -> None:
        """`file` is the test's. With no `usual` distances, it measures them."""
        super().__init__()
        self._file, self._measures, self.usual = file, usual is None, usual or {}
        self._latest: tuple[Site, Any, Any] | None = None

    def __torch_function__(self, function: Any, _: object, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in _COMPARING and _are_alike(*args[:2]) and (site := self._site()):
            # A helper goes on to compare masks, once it has the difference.
            if args[0].dtype is not torch.bool or not self._latest or self._latest[0] != site:
                self._latest = site, args[0], args[1]
            if self._measures:
                new, old = _distance(args[0], args[1], None), self.usual.get(site, Distance(0, 0, 0))
                self.usual[site] = Distance(max(new.largest, old.largest), max(new.typical, old.typical), new.far)
        return function(*args, **(kwargs or {}))

    def of_failure(self, error: BaseException) -> Distance | None:
        """Returns the distance of the comparison that led to a failed assertion, if there was one."""
        frames = [*traceback.walk_tb(error.__traceback__)]
        for frame, _ in frames:
            if frame.f_globals.get("__name__", "").startswith("numpy.testing"):
                pair = [np.asarray(frame.f_locals.get(name)) for name in ("actual", "desired")]
                if all(each.dtype.kind in "fiub" for each in pair) and pair[0].shape == pair[1].shape:
                    return _distance(torch.tensor(pair[0]), torch.tensor(pair[1]), None)
        own = [(frame.f_code.co_name, line) for frame, line in frames if frame.f_code.co_filename == self._file]
        if not (own and self._latest):
            return None
        site, one, other = self._latest
        is_near = site[0] == own[-1][0] and 0 <= own[-1][1] - site[1] <= _LINES_BEFORE_AN_ASSERT
        return _distance(one, other, self.usual.get(site)) if is_near else None

    def _site(self) -> Site | None:
        frames = traceback.walk_stack(sys._getframe())
        return next(
            ((each.f_code.co_name, line) for each, line in frames if each.f_code.co_filename == self._file), None
        )


def _are_alike(one: object = None, other: object = None) -> bool:
    if not (isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)) or one.is_meta or other.is_meta:
        return False
    return bool(one.shape == other.shape and one.numel() and not (one.is_complex() or other.is_complex()))


def _values(tensor: Any) -> Array:
    return np.asarray(tensor.detach().cpu().double()).reshape(-1)


@np.errstate(all="ignore")
def _distance(one: Any, other: Any, usual: Distance | None) -> Distance:
    left, right = _values(one), _values(other)
    finite = np.isfinite(left) & np.isfinite(right)
    differences, sizes = np.where(finite, abs(left - right), 0), np.where(finite, np.minimum(abs(left), abs(right)), 0)
    # A result that is nearly zero at this size has only the test's own case for a scale.
    typical = max(float(np.sqrt(np.square(sizes).mean())), usual.typical if usual else 0.0)
    if widths := [each.element_size() for each in (one, other) if each.is_floating_point()]:
        shares, far = np.nan_to_num(differences / (sizes + typical), posinf=1e30), _FAR[min(widths)]
    else:
        shares, far = differences, 1.0 if np.count_nonzero(differences) < _FEW * differences.size else 0.5
    far = max(far, _ROOM * usual.largest if usual else 0.0)
    stray = (np.isnan(left) & np.isfinite(right)) | (np.isfinite(left) & np.isnan(right))
    wrong = stray | (shares > far)
    worst = int((shares if (shares > far).any() else stray).argmax())
    index = [*map(int, np.unravel_index(worst, tuple(one.shape) or (1,)))]
    words = (
        f"{np.count_nonzero(wrong):,} of {left.size:,} elements are apart by far more than rounding, "
        f"such as {left[worst]:.6g} and {right[worst]:.6g} at {index}"
    )
    return Distance(float(shares.max()), typical, far, bool(stray.any()), words)
