"""The cases that one operation's `ranges` span."""

import inspect
import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from goldenkit.core.structs import replace
from goldenkit.suite.case import Case
from goldenkit.suite.fields import fields_of
from goldenkit.tools.search.ranges import Axis, arguments_of, axes_of, rebuilt


class Variant(Struct, frozen=True):
    """Makes a case from one of the suite's, in the command and again in the worker."""

    places: tuple[int, ...]
    # The inputs are drawn from the case's id, so a new name is a new seed, and one that a pasted line carries along.
    name: str

    def __call__(self, base: Case) -> Case:
        changes: dict[str, Any] = {}
        for axis, place in zip(axes_of(base), self.places, strict=True):
            value = axis.values[place]
            changes[axis.field] = (*changes.get(axis.field, ()), value) if axis.in_tuple else value
        return replace(base, name=self.name, operation=rebuilt(base, lambda _: changes) if changes else base.operation)


class Space(Struct, frozen=True, dict=True):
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
