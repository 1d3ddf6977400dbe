"""Cuts an output and all that describes it into blocks that can be judged apart."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from itertools import product
from typing import Any, Protocol, TypeAlias

import numpy as np
from msgspec import Struct, field

from goldenkit.comparison.rules.expect import Expect
from goldenkit.core.dtypes import Array, DType
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.results import RuleSpec

LONGEST_GROUP_SPAN = 1 << 17  # elements in a row with no place to cut between groups

_Read: TypeAlias = Callable[[int, int], Array]
_Block: TypeAlias = dict[str, Array]  # flat and of one length, by role


class Source(Protocol):
    """A tensor that need not fit in memory."""

    @property
    def dtype(self) -> DType: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    def open(self) -> AbstractContextManager[_Read]:
        """Yields a function from a first position and a count to those elements, flat."""

    def whole(self) -> Array: ...


class WideGroupError(UnsupportedError):
    pass


class Operands(Struct, frozen=True):
    """Holds an output and the arrays of its `Expect` as sources that have not been read yet."""

    output: Source
    golden: Source
    rule: RuleSpec
    atol: float | None = None
    companions: Mapping[str, Source] = field(default_factory=dict)  # by option of Expect; each broadcasts to the golden
    axes: tuple[str, ...] | None = None

    def expect(self, arrays: Mapping[str, Array]) -> Expect:
        options: dict[str, Any] = {"atol": self.atol} | {
            name: arrays[name] for name in self.companions if name in arrays
        }
        return Expect(arrays["golden"], rule=self.rule, **options)

    def blocks(self, size: int) -> Iterator[_Block]:
        """Yields consecutive blocks of about `size` elements, cut so that no group lies in two."""
        blocks = self.read(size, "output", "golden", *self.companions)
        if "groups" not in self.companions:
            return blocks
        masks = [name for name in ("where", "untouched") if name in self.companions]
        ids = (block["groups"][_compared(block)] for block in self.read(size, "groups", *masks))
        return _regrouped(blocks, [(int(some.min()), int(some.max())) if some.size else None for some in ids])

    def read(self, size: int, *roles: str) -> Iterator[_Block]:
        sources, shape = {"output": self.output, "golden": self.golden, **self.companions}, self.golden.shape
        with ExitStack() as stack:
            readers = {role: stack.enter_context(sources[role].open()) for role in roles}
            for corner, extents in _boxes(shape, size):
                yield {role: _box(read, sources[role].shape, corner, extents) for role, read in readers.items()}


def _boxes(shape: tuple[int, ...], size: int) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each box is contiguous in the array, and so in any array that broadcasts to it."""
    shape = shape or (1,)
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= size)
    inner = shape[axis + 1 :]
    step = size // max(1, math.prod(inner))
    for outer in product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            yield (*outer, start, *[0] * len(inner)), (*[1] * axis, min(step, shape[axis] - start), *inner)


def _box(read: _Read, shape: tuple[int, ...], corner: tuple[int, ...], extents: tuple[int, ...]) -> Array:
    shape = (1,) * (len(extents) - len(shape)) + shape
    start = 0
    for length, index in zip(shape, corner, strict=True):
        start = start * length + (index if length > 1 else 0)
    stored = tuple(map(min, shape, extents))
    return np.broadcast_to(read(start, math.prod(stored)).reshape(stored), extents).reshape(-1)


def _compared(block: _Block) -> Array:
    mask = block.get("where", np.True_) & ~block.get("untouched", np.False_)
    return np.broadcast_to(mask, block["groups"].shape)


def _regrouped(blocks: Iterator[_Block], ranges: list[tuple[int, int] | None]) -> Iterator[_Block]:
    """Holds back the end of each block for as long as its groups may go on. `ranges` are each block's ids."""
    later: list[tuple[int, int] | None] = [None]
    for own in reversed(ranges[1:]):
        ends = [*(own or ()), *(later[-1] or ())]
        later.append((min(ends), max(ends)) if ends else None)
    held: _Block = {}
    for block, to_come in zip(blocks, reversed(later), strict=True):
        held = {role: np.concatenate([held[role], values]) for role, values in block.items()} if held else block
        cut = _last_cut(held["groups"], _compared(held), to_come)
        if cut:
            yield {role: values[:cut] for role, values in held.items()}
        held = {role: values[cut:] for role, values in held.items()}
        if held["groups"].size > LONGEST_GROUP_SPAN:
            raise WideGroupError(
                f"its groups reach across more than {LONGEST_GROUP_SPAN} elements, too many to reorder from files. "
                "`goldenkit run` can judge it."
            )


def _last_cut(groups: Array, compared: Array, to_come: tuple[int, int] | None) -> int:
    if to_come is None:
        return groups.size
    positions = np.flatnonzero(compared)
    ids, inverse = np.unique(groups[positions], return_inverse=True)
    last = np.zeros(ids.size, np.intp)
    np.maximum.at(last, inverse, positions)
    last[(ids >= to_come[0]) & (ids <= to_come[1])] = groups.size
    reach = np.arange(groups.size)
    reach[positions] = last[inverse]
    closed = np.flatnonzero(np.maximum.accumulate(reach) == np.arange(groups.size))
    return int(closed[-1]) + 1 if closed.size else 0
