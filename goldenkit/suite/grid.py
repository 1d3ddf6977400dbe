"""`gk.cases`: an operation at every combination of some values, under names that depend on those values alone."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np

from goldenkit.core.dtypes import label, resolve, torch_name
from goldenkit.core.errors import InvalidValueError, SuiteError

_Operation = TypeVar("_Operation")
_collecting: list[list[dict[str, Any]]] = []


def cases(operation: Callable[..., _Operation], /, **fields: Any) -> dict[str, _Operation]:
    """Returns a dict of cases, one for each combination of the fields' values.

    A field takes a list, tuple or range of values, or a dict of them by the words for their names. Anything else is
    the same in every case, and is left out of the names.
    """
    if not callable(operation):
        raise SuiteError(f"gk.cases takes the class {type(operation).__name__}, not an instance of it.")
    axes = {field: _labelled(field, values) for field, values in fields.items() if _varies(values)}
    if not axes:
        raise SuiteError("gk.cases has nothing to vary. Give a field a list of values, as in n=[1, 64].")
    grid = {}
    for combination in itertools.product(*axes.values()):
        words, values = zip(*combination, strict=True)
        if (name := "-".join(words)) in grid:
            raise SuiteError(f"gk.cases would call two cases {name!r}. Remove one value, or name them with a dict.")
        grid[name] = operation(**fields | dict(zip(axes, values, strict=True)))
    for made in _collecting:
        made.append(dict(grid))
    return grid


@contextmanager
def grids_made() -> Iterator[list[dict[str, Any]]]:
    """Yields a list that gathers what `cases` returns within the block."""
    _collecting.append([])
    try:
        yield _collecting[-1]
    finally:
        _collecting.pop()


def displaced(grids: Sequence[Mapping[str, Any]], suites: Sequence[Mapping[str, Any]]) -> str | None:
    """Returns a name under which one grid's case has replaced another's, as merging their dicts does in silence."""
    kept = {id(operation) for suite in suites for operation in suite.values()}
    made = {id(operation) for grid in grids for operation in grid.values()}
    for grid, suite in itertools.product(grids, suites):
        survivors = kept.intersection(map(id, grid.values()))
        # A grid that lives on in another suite alone was filtered for that one.
        if survivors and survivors.isdisjoint(map(id, suite.values())):
            continue
        for name, operation in grid.items():
            if id(operation) not in kept and id(suite.get(name)) in made and not _alike(operation, suite[name]):
                return name
    return None


def _alike(one: object, other: object) -> bool:
    with suppress(ValueError, RuntimeError):  # a field is an array or a tensor
        return type(one) is type(other) and (
            one == other or getattr(one, "__dict__", 0) == getattr(other, "__dict__", 1)
        )
    return False


def _varies(values: object) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | bytes) and getattr(values, "ndim", 1) == 1


def _labelled(field: str, values: Any) -> list[tuple[str, Any]]:
    if isinstance(values, Mapping):
        pairs = [(str(word), value) for word, value in values.items()]
    else:
        pairs = [(_word(field, value), value) for value in (values.tolist() if hasattr(values, "tolist") else values)]
    if not pairs:
        raise SuiteError(f"gk.cases: {field} has no values, so there would be no case. Give it at least one.")
    return sorted(pairs, key=lambda pair: pair[0]) if isinstance(values, set | frozenset) else pairs


def _word(field: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return field if value else f"not_{field}"
    text = _text(field, value)
    if field == "dtype":
        return text
    return f"{field}{text}" if text[:1].isdigit() and not field[-1].isdigit() else f"{field}_{text}"


def _text(field: str, value: object) -> str:
    if isinstance(value, Enum):
        return value.name
    if value is None or isinstance(value, int | float | str | np.number | np.bool_ | PurePath):
        return re.sub(r"[^\w.+-]", "_", value.name if isinstance(value, PurePath) else str(value)).rstrip(".")
    if isinstance(value, tuple | list):
        return "x".join(_text(field, item) for item in value) or "empty"
    if name := torch_name(value):
        return name
    with suppress(InvalidValueError):
        if not (dtype := resolve(value)).names:
            return label(dtype)
    if (name := str(getattr(value, "__name__", ""))).isidentifier():
        return name
    raise SuiteError(
        f"gk.cases cannot name a case after a {type(value).__name__}. "
        f'Name the values yourself: {field}={{"first": ..., "second": ...}}.'
    )
