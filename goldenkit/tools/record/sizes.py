"""Gives names to the lengths in some calls of one form, and finds those that `probe` may vary."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import TypeAlias

from goldenkit.attach.recording.calls import Call
from goldenkit.core.dtypes import resolve, scalar

Lengths: TypeAlias = tuple[int, ...]  # of one axis, in each call

_LEAST_TELLING = 8  # a smaller integer that equals a length may as well be the number of an axis


class Sizes:
    """Axes that were equally long in every call are taken to be one size."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls, self._inputs = calls, list[list[Lengths]]()
        self.names: dict[Lengths, str] = {}
        self._fixed: set[Lengths] = set()
        for alike in zip(*(call.inputs for call in calls), strict=True):
            self._inputs.append(axes := [*zip(*(each.tensor.shape for each in alike), strict=True)])
            for place, axis in enumerate(axes):
                if set(axis) != {1}:  # such an axis may be a broadcast
                    self.names.setdefault(axis, f"{alike[0].variable}_dim{place}")
        self._fixed.update(self._entangled())

    @property
    def fixed(self) -> list[str]:
        """Names the sizes that could not change by themselves without breaking a promise that no tensor shows."""
        return [name for axis, name in self.names.items() if axis in self._fixed]

    def shape(self, shapes: Sequence[tuple[int, ...]], owner: str) -> list[str]:
        """Returns the Python for each axis of a tensor that has those shapes. An unexplained axis becomes a size."""
        return [self._axis(axis, f"{owner}_dim{place}") for place, axis in enumerate(zip(*shapes, strict=True))]

    def of_option(self, values: Sequence[str]) -> str | None:
        """Returns the size that an argument with those texts stands for."""
        axis = tuple(int(value) if value.isdecimal() else 0 for value in values)
        return self.names.get(axis) if min(axis) >= _LEAST_TELLING else None

    def _axis(self, axis: Lengths, name: str) -> str:
        if set(axis) == {1}:
            return "1"
        for axes in self._inputs if axis not in self.names else ():
            for start, end in combinations(range(len(axes) + 1), 2):
                if tuple(map(math.prod, zip(*axes[start:end], strict=True))) == axis:
                    return " * ".join(f"self.{self.names[each]}" for each in axes[start:end] if each in self.names)
        if axis not in self.names:
            self.names[axis] = name
            self._fixed.add(axis)
        return f"self.{self.names[axis]}"

    def _entangled(self) -> Iterator[Lengths]:
        first = self._calls[0]
        # Integers may be indices or lengths, which hold only for the sizes that they came with.
        integers = (scalar(resolve(each.tensor.dtype)) for call in self._calls for each in call.inputs)
        if first.views or any(row.kind in ("int", "uint") and row.bits > 8 for row in integers):
            yield from self.names
        for one, other in permutations(self.names, 2):
            # If one of them is never without the other, they are separate axes, and owe each other nothing.
            apart = {(one in axes, other in axes) for axes in self._inputs} >= {(True, False), (False, True)}
            if apart and all(map(_could_follow, one, other)):
                yield from (one, other)
        for alike in zip(*(call.arguments for call in self._calls), strict=True):
            is_size = self.of_option([each.text for each in alike])
            for axis, name in self.names.items():
                if name != is_size and all(map(_could_depend, axis, (each.integers for each in alike))):
                    yield axis


def _could_depend(length: int, integers: Sequence[int]) -> bool:
    return any(_could_follow(*sorted((length, number))) for number in integers if number > 1)


def _could_follow(small: int, large: int) -> bool:
    """Tells whether one length could be worked out from the other: as a factor, a count of blocks, or less one."""
    blocks = (-(-large // 2**power) for power in range(1, 11))
    return 0 < small <= large and (large % small == 0 or large == small + 1 or small in blocks)
