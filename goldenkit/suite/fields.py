"""An operation's fields as JSON values that are the same on every machine and in every run."""

import dataclasses
import functools
import json
import math
import re
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from goldenkit.comparison.rules.expect import form
from goldenkit.core.codec import encode
from goldenkit.core.digests import digest
from goldenkit.core.dtypes import as_array, label
from goldenkit.core.errors import InvalidValueError

# These steer goldenkit and have no bearing on the data.
SETTINGS = ("tags", "requires", "aliases", "ranges", "assumes")
_DEEPEST = 6
_LONGEST = 10_000  # characters of JSON


def fields_of(operation: object) -> dict[str, Any]:
    return {name: abridged(_plain(value, 0)) for name, value in _attributes(operation).items() if name not in SETTINGS}


def abridged(plain: Any) -> Any:
    """Replaces a long value by its digest, so that no table of values makes a manifest too large to read."""
    text = json.dumps(plain, sort_keys=True)
    return plain if len(text) <= _LONGEST else f"{len(text)} characters, digest {digest(text)}"


def _attributes(value: object) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    return {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")}


def _plain(value: Any, depth: int) -> Any:
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Path):
        return value.name if value.is_absolute() else value.as_posix()
    try:
        if isinstance(value, np.ndarray):
            return f"{form(value)} {digest(encode(as_array(value)))}"
        if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
            return label(np.dtype(value))
    except InvalidValueError:
        return str(value)
    if depth > _DEEPEST:
        return type(value).__name__
    if isinstance(value, Mapping):
        return {str(_plain(key, depth + 1)): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_plain(item, depth + 1) for item in value), key=str)
    if isinstance(value, functools.partial):
        return _plain([value.func, value.args, value.keywords], depth + 1)
    if isinstance(name := getattr(value, "__name__", None), str):
        return name
    return _plain(_attributes(value), depth + 1) or re.sub(r" at 0x[0-9a-fA-F]+|goldenkit_suite_\w+\.", "", repr(value))
