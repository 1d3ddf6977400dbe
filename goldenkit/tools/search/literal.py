"""Writes a case as a line of Python for its suite, in the names that the suite has imported."""

import dataclasses
import inspect
import math
from collections.abc import Mapping
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np

from goldenkit.suite.case import Case
from goldenkit.tools.search.ranges import arguments_of


def class_name(case: Case) -> str:
    return _name(type(case.operation), case.module.namespace) or type(case.operation).__name__


def suite_line(case: Case, base: Case, subclass: str = "") -> str:
    """Returns an entry for the dict of cases. `base` is the case that it was made from."""
    if arguments_of(case.operation) is None:
        return f'"{case.name}": ...,  # the operation of {base.name}'
    call = _call(case.operation, case.module.namespace)
    return f'"{case.name}": {subclass + call.removeprefix(class_name(case)) if subclass else call},'


def _call(value: object, namespace: Mapping[str, Any]) -> str:
    parameters = inspect.signature(type(value)).parameters
    keywords = [
        f"{name}={text}"
        for name, argument in (arguments_of(value) or {}).items()
        if (text := _literal(argument, namespace)) != _literal(parameters[name].default, namespace)
    ]
    return f"{_name(type(value), namespace) or type(value).__name__}({', '.join(keywords)})"


def _literal(value: Any, namespace: Mapping[str, Any]) -> str:
    if isinstance(value, Enum):
        return f"{_literal(type(value), namespace)}.{value.name}"
    if isinstance(value, np.generic):
        return _literal(value.item(), namespace)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or isinstance(value, int | float | str):
        return repr(value)
    if type(value) in (tuple, list):
        items = ", ".join(_literal(item, namespace) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' if len(value) == 1 else ''})"
    if type(value) is dict:
        return "{" + ", ".join(f"{_literal(k, namespace)}: {_literal(v, namespace)}" for k, v in value.items()) + "}"
    if name := _name(value, namespace):
        return name
    if isinstance(value, np.dtype) and not value.names:
        return f"{_literal(np.dtype, namespace)}({_literal(value.type, namespace)})"
    if not isinstance(value, type) and (dataclasses.is_dataclass(value) or hasattr(value, "_fields")):
        return _call(value, namespace)
    return str(getattr(value, "__qualname__", None) or repr(value))


def _name(value: object, namespace: Mapping[str, Any]) -> str | None:
    own = getattr(value, "__name__", "")
    for name, known in namespace.items():
        if own and isinstance(known, ModuleType) and vars(known).get(own) is value and not name.startswith("__"):
            return f"{name}.{own}"
    names = [name for name, known in namespace.items() if known is value]
    return own if own in names else next(iter(names), None)
