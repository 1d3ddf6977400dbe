"""The cases that one operation's `ranges` span."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from goldenkit.core.errors import SuiteError
from goldenkit.core.files import shown
from goldenkit.core.words import did_you_mean
from goldenkit.suite.case import Case
from goldenkit.suite.fields import fields_of

# A place along each axis, then the number of the case that gives the other fields. Less is simpler.
Point: TypeAlias = tuple[int, ...]


class RefusedError(SuiteError):
    """The operation's constructor raised ValueError for a combination of values."""


@dataclass(frozen=True)
class Axis:
    field: str
    values: Sequence[Any]  # numbers ascend; anything else is in the suite's order
    in_tuple: bool = False  # one of several that make up the field, as of a shape


def axes_of(case: Case) -> list[Axis]:
    with case.module.active("ranges"):
        ranges = getattr(case.operation, "ranges", None) or {}
    title = f"{shown(case.module.path)}: {type(case.operation).__name__}.ranges"
    if not isinstance(ranges, Mapping):
        raise SuiteError(f"{title} must be a dict such as {{'width': range(1, 500)}}.")
    arguments = arguments_of(case.operation)
    if ranges and arguments is None:
        raise SuiteError(f"{title} needs an attribute for each argument of the constructor. Make it a dataclass.")
    axes = []
    for field, values in ranges.items():
        if field not in (arguments or ()):
            raise SuiteError(f"{title} names {field!r}, which is no field.{did_you_mean(str(field), arguments or ())}")
        in_tuple = isinstance(values, tuple) and bool(values) and all(isinstance(part, range) for part in values)
        for part in values if in_tuple else [values]:
            if isinstance(part, str) or not isinstance(part, Sequence | np.ndarray) or not len(part):
                raise SuiteError(f"{title}[{field!r}] must be a range or a list of values, with at least one.")
            axes.append(Axis(field, _ascending(part), in_tuple))
    return axes


def _ascending(values: Any) -> Sequence[Any]:
    if isinstance(values, range):
        return values if values.step > 0 else values[::-1]
    listed = values.tolist() if isinstance(values, np.ndarray) else list(values)
    return sorted(listed) if all(isinstance(value, int | float) for value in listed) else listed


def arguments_of(operation: object) -> dict[str, Any] | None:
    """Returns the keywords that would construct it again, if its attributes tell."""
    try:
        names = inspect.signature(type(operation)).parameters
    except ValueError:  # a built-in type, such as SimpleNamespace
        return None
    return {name: getattr(operation, name) for name in names} if all(hasattr(operation, n) for n in names) else None


@dataclass(frozen=True)
class Variant:
    """Makes a case from one of the suite's, in the command and again in the worker."""

    places: tuple[int, ...]
    # The inputs are drawn from the case's id, so a new name is a new seed, and one that a pasted line carries along.
    name: str

    def __call__(self, base: Case) -> Case:
        changes: dict[str, Any] = {}
        for axis, place in zip(axes_of(base), self.places, strict=True):
            value = axis.values[place]
            changes[axis.field] = (*changes.get(axis.field, ()), value) if axis.in_tuple else value
        operation = base.operation
        if changes:
            with base.module.active(f"{type(operation).__name__}()"):
                try:
                    operation = type(operation)(**(arguments_of(operation) or {}) | changes)
                except ValueError as error:
                    raise RefusedError(str(error)) from None
        return replace(base, name=self.name, operation=operation)


@dataclass(frozen=True)
class Space:
    id: str  # "Suite.Operation"
    cases: Sequence[Case]  # of one class, with the same ranges

    @cached_property
    def axes(self) -> list[Axis]:
        return axes_of(self.cases[0])

    @cached_property
    def bases(self) -> list[Case]:
        """The cases that differ in a field which has no range."""
        swept = {axis.field for axis in self.axes}
        distinct: dict[str, Case] = {}
        for case in self.cases:
            kept = {name: value for name, value in fields_of(case.operation).items() if name not in swept}
            # A manifest's fields give all lambdas one name.
            functions = [
                id(value) for value in (arguments_of(case.operation) or {}).values() if inspect.isfunction(value)
            ]
            distinct.setdefault(json.dumps([kept, case.requires, functions], sort_keys=True), case)
        return list(distinct.values())


def spaces_of(cases: Sequence[Case]) -> Iterator[Space]:
    groups: dict[str, dict[tuple[type, str], list[Case]]] = {}
    for case in cases:
        kind = type(case.operation)
        with case.module.active("ranges"):
            ranges = repr(getattr(case.operation, "ranges", None))
        groups.setdefault(f"{case.suite}.{kind.__name__}", {}).setdefault((kind, ranges), []).append(case)
    for title, alike in groups.items():
        for members in alike.values():
            yield Space(title if len(alike) == 1 else f"{title}[{members[0].name}]", members)
