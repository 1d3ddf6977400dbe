"""The numbers and choices among an operation's fields, and the values that are worth trying for each."""

import dataclasses
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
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
_MOST_SHOWN = 6


class Field(Struct, frozen=True):
    place: FieldPath
    value: Number
    allowed: Sequence[Any] | None = None  # by `ranges`
    options: tuple[str, ...] = ()  # of a choice, such as a bool or an enum, whose value is a place among them

    @property
    def name(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)[1:]

    @property
    def is_size(self) -> bool:
        return isinstance(self.value, int) and not self.options

    def shown(self, value: Number) -> str:
        return self.options[int(value)] if self.options else f"{value:g}" if isinstance(value, float) else str(value)

    def is_unusual(self, values: Iterable[Number]) -> bool:
        """Tells whether they are all empty sizes, or factors that are not positive."""
        return not self.options and max(values) <= 0

    def allows(self, value: Number) -> bool:
        return self.allowed is None or value in self.allowed

    def values(self, blocks: Iterable[int]) -> list[Number]:
        """Lists the values to try while the other fields stay as they are. `blocks` are the lengths of its blocks."""
        if self.options:
            return [place for place in range(len(self.options)) if place != self.value]
        if not isinstance(own := self.value, int):
            return [value for value in (0.0, 1.0, -abs(own) or -1.0) if value != own]
        near = {own - 1, own + 1, next((size for size in range(2 * own + 1, 2 * own + 200) if is_prime(size)), 0)}
        # An odd multiple is the one that a path for twice that width cannot take.
        near |= {(own // step + 1 | 1) * step for step in (*_STEPS, *blocks)} | {2 * own}
        near |= {size for block in blocks for size in (block - 1, block, block + 1, 2 * block + 1)}
        listed = [*self.allowed[: _MOST_LISTED // 2], *self.allowed[-_MOST_LISTED // 2 :]] if self.allowed else []
        near |= {size for size in listed if isinstance(size, int) and size <= max(4 * own, LARGE[0])}
        return [size for size in sorted({*_SMALL, *near}) if size >= 0 and size != own]

    @property
    def first_values(self) -> list[Number]:
        """The few values that break the most kernels: a ragged size on each side, and the smallest ones."""
        if not self.is_size:
            return self.values(())
        own = int(self.value)
        return [size for size in dict.fromkeys((own + 1, own - 1, 1, 2, 3)) if size > 0 and size != own]

    @property
    def further_values(self) -> list[Number]:
        """A short list, for where each size may be compiled anew."""
        own = int(self.value)
        return [size for size in dict.fromkeys((17, 2 * own + 1, 2 * own, 48, 129, 5, 0)) if size != own]


def fields_to_vary(case: Case) -> list[Field]:
    axes, choices, fields = axes_of(case), _choices(case), []
    for name, argument in (arguments_of(case.operation) or {}).items():
        own = [axis for axis in axes if axis.field == name]
        for place, value in numbers_in((name,), argument) if name not in SETTINGS and (name,) not in choices else ():
            allowed = own[0].values if own and len(place) == 1 else None
            if len(place) == 2 and own and own[0].in_tuple and place[1] in range(len(own)):
                allowed = own[place[1]].values
            fields.append(Field(place, value, allowed))
    return fields + [Field(place, 0, None, tuple(map(_label, options))) for place, options in choices.items()]


def numbers_in(place: FieldPath, value: object) -> Iterator[tuple[FieldPath, Number]]:
    for each, leaf in _leaves(place, value):
        if isinstance(leaf, int | np.integer) and not isinstance(leaf, bool | Enum):
            yield each, int(leaf)
        elif isinstance(leaf, float | np.floating):
            yield each, float(leaf)


def _leaves(place: FieldPath, value: object) -> Iterator[tuple[FieldPath, object]]:
    if isinstance(value, tuple | list):
        for index, item in enumerate(value[:_LONGEST_TUPLE]):
            yield from _leaves((*place, index), item)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for name, item in (arguments_of(value) or {}).items():
            yield from _leaves((*place, name), item)
    else:
        yield place, value


def _choices(case: Case) -> dict[FieldPath, list[object]]:
    """Lists the options of each bool, enum and Literal, and of each string in `ranges`. The case's own is first."""
    listed, choices = {axis.field: axis.values for axis in axes_of(case) if not axis.in_tuple}, {}
    for name, argument in (arguments_of(case.operation) or {}).items():
        literals = _literals(_annotation(type(case.operation), name))
        for place, own in _leaves((name,), argument) if name not in SETTINGS else ():
            options = literals if len(place) == 1 else []
            options = [False, True] if isinstance(own, bool) else [*type(own)] if isinstance(own, Enum) else options
            if len(place) == 1 and name in listed and (options or isinstance(own, str)):
                options = [*listed[name][:_MOST_LISTED]]
            if others := [each for each in options if each != own]:
                choices[place] = [own, *others]
    return choices


def _annotation(kind: type, name: str) -> object:
    """Each is evaluated alone, since another may name what is imported only for a type checker."""
    for owner in kind.__mro__:
        constructor = vars(owner).get("__init__")
        for hints in (vars(owner).get("__annotations__", {}), getattr(constructor, "__annotations__", {})):
            if isinstance(hint := hints.get(name), str):
                with suppress(Exception):
                    return eval(hint, {**getattr(constructor, "__globals__", {})})
            elif hint is not None:
                return hint
    return None


def _literals(hint: object) -> list[object]:
    if typing.get_origin(hint) is typing.Literal:
        return [*typing.get_args(hint)]
    found = [value for part in typing.get_args(hint) for value in _literals(part)]
    return [*found, None] if found and type(None) in typing.get_args(hint) else found


def _label(option: object) -> str:
    return option.name if isinstance(option, Enum) else repr(option)


def with_numbers(case: Case, numbers: Mapping[FieldPath, Number]) -> Any:
    """Returns the case's operation with those numbers, or raises RefusedError if it or its `ranges` refuse them."""
    axes, choices = axes_of(case), _choices(case)
    values = {place: choices[place][int(each)] if place in choices else each for place, each in numbers.items()}

    def changes(arguments: dict[str, Any]) -> dict[str, Any]:
        made = {place[0]: replaced(arguments[place[0]], place[:1], values) for place in numbers}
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


def replaced(value: Any, place: FieldPath, values: Mapping[FieldPath, Any]) -> Any:
    """Returns the value at `place`, with any parts of it that `values` name replaced."""
    if place in values:
        return type(value)(values[place]) if isinstance(value, np.number) else values[place]
    if not any(other[: len(place)] == place for other in values):
        return value
    if isinstance(value, tuple | list):
        items = [replaced(item, (*place, index), values) for index, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return type(value)(
        **{name: replaced(item, (*place, name), values) for name, item in (arguments_of(value) or {}).items()}
    )


def round_sizes_above(size: int) -> list[int]:
    """Returns sizes that show whether all from a failing one on fail, or only the ragged ones."""
    return [2 << size.bit_length(), 4 << size.bit_length()]


def listed_values(field: Field, values: Sequence[Number]) -> str:
    more = f" and {len(values) - _MOST_SHOWN} more" if values[_MOST_SHOWN:] else ""
    return f"{field.name} = {', '.join(map(field.shown, values[:_MOST_SHOWN]))}{more}"
