"""The fields that an operation is made from, and the values that its `ranges` allow them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from goldenkit.core.errors import SuiteError
from goldenkit.core.files import shown
from goldenkit.core.words import did_you_mean
from goldenkit.suite.case import Case


class RefusedError(SuiteError):
    """The operation's constructor raised ValueError for a combination of values."""


class Axis(Struct, frozen=True):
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


def rebuilt(case: Case, changes: Callable[[dict[str, Any]], Mapping[str, Any]]) -> Any:
    """Returns the case's operation, made again with the changes to its arguments."""
    operation = case.operation
    with case.module.active(f"{type(operation).__name__}()"):
        try:
            arguments = arguments_of(operation) or {}
            return type(operation)(**{**arguments, **changes(arguments)})
        except ValueError as error:
            raise RefusedError(str(error)) from None
