"""Draws points of a space, favouring the sizes at which kernels tend to break."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from hypothesis import strategies as st

# A place along each axis of a search. Less is simpler.
Point: TypeAlias = tuple[int, ...]
_FEW = 8  # values, among which none needs favouring
_LONGEST_WALK = 1024


def is_prime(number: int) -> bool:
    return 1 < number < 2**40 and all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def _beside_multiple(step: int, offset: int) -> Callable[[int], bool]:
    return lambda number: number % step == offset % step


def _beside_power(offset: int) -> Callable[[int], bool]:
    return lambda number: (number - offset).bit_count() == 1


# A third are no edge. Hypothesis shrinks towards the first.
_EDGES = (
    *[lambda number: True] * 5,
    is_prime,
    *(_beside_multiple(step, offset) for step in (32, 128) for offset in (-1, 0, 1)),
    *(_beside_power(offset) for offset in (-1, 0, 1)),
)


def _places(values: Sequence[Any]) -> st.SearchStrategy[int]:
    anywhere = st.integers(0, len(values) - 1)
    if len(values) <= _FEW or not (isinstance(values, range) or all(isinstance(value, int) for value in values)):
        return anywhere

    # Rounding down leaves an edge where it is, so the shrinker can drop the rounding and go on from there.
    def rounded_down(place: int, is_edge: Callable[[int], bool]) -> int:
        below = range(place, max(place - _LONGEST_WALK, -1), -1)
        return next((lower for lower in below if is_edge(values[lower]) or not lower), place)

    return st.builds(rounded_down, anywhere, st.sampled_from(_EDGES))


def points(axes: Sequence[Sequence[Any]], choices: int) -> st.SearchStrategy[Point]:
    """Draws a place among each axis's values, and then one of a number of `choices` that are all alike."""
    return st.tuples(*map(_places, axes), st.integers(0, choices - 1))
