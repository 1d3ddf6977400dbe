"""Chooses the cases of a test function from which variations set out, and the parameters to vary."""

import math
import re
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import pairwise

import pytest
from _pytest.skipping import evaluate_skip_marks

from goldenkit.tools.probe.fields import Field, numbers_in

_MOST_CASES = 3
_NO_SIZE = re.compile(r"seed|(^|_)[ar]?tol(erance)?($|_)")


def fields_of(item: pytest.Function) -> list[Field]:
    """A size is positive. Other integers are more often an axis or a label to ignore."""
    given = item.callspec.params.items()
    return [field for name, value in given if not _NO_SIZE.search(name) for field in _sizes(name, value)]


def _sizes(name: str, value: object) -> Iterator[Field]:
    numbers = [(place, number) for place, number in numbers_in((name,), value) if isinstance(number, int)]
    sizes = [number for _, number in numbers]
    # Offsets, such as those of packed sequences, must stay in order.
    are_offsets = len(sizes) > 1 and sizes[0] == 0 and all(low < high for low, high in pairwise(sizes))
    for (place, size), low, high in zip(numbers, [0, *sizes], [*sizes[1:], 2**62], strict=False):
        if size > 0:
            yield Field(place, size, range(low + 1, high) if are_offsets else None)


def starting_cases(items: Sequence[pytest.Function]) -> list[pytest.Function]:
    """Returns the smallest case, and then the smallest few that have other flags, words or dtypes."""
    waiting = sorted(filter(_is_to_run, items), key=_size)
    chosen, seen = list[pytest.Function](), set[tuple[str, str]]()
    while waiting and len(chosen) < _MOST_CASES and (not chosen or any(_options(each) - seen for each in waiting)):
        new = [each for each in waiting if not chosen or _options(each) - seen]
        smallest = [each for each in new if _size(each) == _size(new[0])]
        chosen.append(max(smallest, key=lambda each: len(_options(each) - seen)))
        seen |= _options(chosen[-1])
    return chosen


def _is_to_run(item: pytest.Function) -> bool:
    try:
        return not (evaluate_skip_marks(item) or item.get_closest_marker("xfail"))
    except pytest.fail.Exception:
        return False  # its condition is broken, as pytest will say


def _size(item: pytest.Function) -> float:
    return math.prod(field.value for field in fields_of(item)) if hasattr(item, "callspec") else 0


def _options(item: pytest.Function) -> set[tuple[str, str]]:
    return {
        (name, repr(value))
        for name, value in (item.callspec.params.items() if hasattr(item, "callspec") else ())
        if isinstance(value, bool | str | Enum | None) or type(value).__name__ == "dtype"
    }
