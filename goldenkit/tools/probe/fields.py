"""The numbers among an operation's fields, and the sizes that are worth trying for each."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from goldenkit.suite.case import Case
from goldenkit.suite.fields import SETTINGS
from goldenkit.tools.search.edges import is_prime
from goldenkit.tools.search.ranges import arguments_of, axes_of, rebuilt

Number: TypeAlias = int | float
FieldPath: TypeAlias = tuple[Any, ...]  # a field's name, then an index or a name for each level within it

# One field goes up these while the others are small. The last two are past 65,535 and 2^18.
LARGE = (1031, 8209, 65539, 262147)

_SMALL = (0, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 31, 32, 33, 61, 64, 96, 127, 128, 129, 256, 257)
_STEPS = (2, 4, 8, 32, 128)
_LONGEST_TUPLE = 8
_MOST_LISTED = 12


class Field(Struct, frozen=True):
    place: FieldPath
    value: Number
    allowed: Sequence[Any] | None  # by `ranges`

    @property
    def name(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)[1:]

    @property
    def is_size(self) -> bool:
        return isinstance(self.value, int)

    def allows(self, value: Number) -> bool:
        return self.allowed is None or value in self.allowed

    def values(self, blocks: Iterable[int]) -> list[Number]:
        """Lists the values to try while the other fields stay as they are. `blocks` are the lengths of its blocks."""
        if not isinstance(own := self.value, int):
            return [value for value in (0.0, 1.0, -abs(own) or -1.0) if value != own]
        near = {own - 1, own + 1, next((size for size in range(2 * own + 1, 2 * own + 200) if is_prime(size)), 0)}
        # An odd multiple is the one that a path for twice that width cannot take.
        near |= {(own // step + 1 | 1) * step for step in (*_STEPS, *blocks)} | {2 * own}
        near |= {size for block in blocks for size in (block - 1, block, block + 1, 2 * block + 1)}
        listed = [*self.allowed[: _MOST_LISTED // 2], *self.allowed[-_MOST_LISTED // 2 :]] if self.allowed else []
        near |= {size for size in listed if isinstance(size, int) and size <= max(4 * own, LARGE[0])}
        return [size for size in sorted({*_SMALL, *near}) if size >= 0 and size != own]


def fields_to_vary(case: Case) -> list[Field]:
    axes, fields = axes_of(case), []
    for name, argument in (arguments_of(case.operation) or {}).items():
        own = [axis for axis in axes if axis.field == name]
        for place, value in _numbers((name,), argument) if name not in SETTINGS else ():
            allowed = own[0].values if own and len(place) == 1 else None
            if len(place) == 2 and own and own[0].in_tuple and place[1] in range(len(own)):
                allowed = own[place[1]].values
            fields.append(Field(place, value, allowed))
    return fields


def _numbers(place: FieldPath, value: object) -> Iterator[tuple[FieldPath, Number]]:
    if isinstance(value, bool | Enum):
        return
    if isinstance(value, int | np.integer):
        yield place, int(value)
    elif isinstance(value, float | np.floating):
        yield place, float(value)
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value[:_LONGEST_TUPLE]):
            yield from _numbers((*place, index), item)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for name, item in (arguments_of(value) or {}).items():
            yield from _numbers((*place, name), item)


def with_numbers(case: Case, numbers: Mapping[FieldPath, Number]) -> Any:
    """Returns the case's operation with those numbers, or raises RefusedError if it or its `ranges` refuse them."""
    axes = axes_of(case)

    def changes(arguments: dict[str, Any]) -> dict[str, Any]:
        made = {place[0]: _replaced(arguments[place[0]], place[:1], numbers) for place in numbers}
        for name, value in made.items():
            own = [axis for axis in axes if axis.field == name]
            pairs = (
                zip(own, value, arguments[name], strict=False)
                if own and own[0].in_tuple
                else ((axis, value, arguments[name]) for axis in own)
            )
            if any(new != old and new not in axis.values for axis, new, old in pairs):
                raise ValueError(f"its ranges leave out that {name}")
        return made

    return rebuilt(case, changes) if numbers else case.operation


def _replaced(value: Any, place: FieldPath, numbers: Mapping[FieldPath, Number]) -> Any:
    if place in numbers:
        return type(value)(numbers[place])
    if not any(other[: len(place)] == place for other in numbers):
        return value
    if isinstance(value, tuple | list):
        items = [_replaced(item, (*place, index), numbers) for index, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return type(value)(
        **{name: _replaced(item, (*place, name), numbers) for name, item in (arguments_of(value) or {}).items()}
    )
