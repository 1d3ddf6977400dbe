"""The entries of an operation's `assumes`: reading them, and finding those that would waive a failure."""

import json
import math
import re
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from goldenkit.core.errors import SuiteError
from goldenkit.core.files import shown
from goldenkit.core.results import GROUPS
from goldenkit.core.words import did_you_mean
from goldenkit.suite.case import Case
from goldenkit.tools.probe.fields import Field, Number
from goldenkit.tools.probe.values import KINDS, ValueChange
from goldenkit.tools.search.ranges import arguments_of

_FIELD = r"(?P<field>(?P<root>\w+)(?:\[\d+\]|\.\w+)*)"
_CONDITION = re.compile(
    rf"(?P<any>any )?{_FIELD}(?(any)|(?: ?% ?(?P<step>[1-9]\d*) ?!= ?0| ?(?P<sign>==|<|>) ?(?P<bound>-?\d+)))"
)
_EXAMPLES = '"n == 0", "n % 8 != 0", "n > 1024", "any n", "nan" or "nan in x"'


class Waivers(Struct, frozen=True):
    entries: tuple[str, ...] = ()

    @classmethod
    def of(cls, case: Case) -> "Waivers":
        given, title = (
            getattr(case.operation, "assumes", None) or (),
            f"{shown(case.module.path)}: {type(case.operation).__name__}.assumes",
        )
        entries = (given,) if isinstance(given, str) else given
        if not isinstance(entries, Collection) or not all(isinstance(entry, str) for entry in entries):
            raise SuiteError(f"{title} must be a tuple of strings, such as {_EXAMPLES}.")
        fields = arguments_of(case.operation) or {}
        for entry in entries:
            kind, within, _ = entry.partition(" in ")
            if kind in (*KINDS, "padding") or entry in GROUPS:
                continue
            if within or not (condition := _CONDITION.fullmatch(entry)):
                hint = did_you_mean(kind, [*KINDS, *GROUPS])
                raise SuiteError(
                    f"{title} has {entry!r}, which names no variation.{hint} Entries are like {_EXAMPLES}."
                )
            if condition["root"] not in fields:
                raise SuiteError(
                    f"{title} names {condition['root']!r}, which is no field.{did_you_mean(condition['root'], fields)}"
                )
        return cls(tuple(entries))

    def including(self, entries: Iterable[str]) -> "Waivers":
        return Waivers(tuple(dict.fromkeys([*self.entries, *entries])))

    def __str__(self) -> str:
        return f"assumes = ({', '.join(map(json.dumps, self.entries))}{',' if len(self.entries) == 1 else ''})"

    def cover(self, group: str) -> bool:
        return group in self.entries

    def cover_number(self, field: Field, value: Number) -> bool:
        """The case's own value is never waived."""
        return value != field.value and (
            self.cover("sizes") or any(_excludes(each, field, value) for each in self.entries)
        )

    def cover_change(self, change: ValueChange) -> bool:
        kinds = (change.kind, *change.also)
        names = {*kinds, *(f"{kind} in {name}" for kind in kinds for name in change.inputs)}
        return not names.isdisjoint(self.entries) or (change.kind != "padding" and self.cover("values"))


def _excludes(entry: str, field: Field, value: Number) -> bool:
    condition = _CONDITION.fullmatch(entry)
    # An entry covers the field that it names, and any element or member of that.
    if not condition or not re.match(rf"{re.escape(condition['field'])}($|[.\[])", field.name):
        return False
    if condition["step"]:
        return bool(value % int(condition["step"]))
    bound = int(condition["bound"] or 0)
    return {"==": value == bound, "<": value < bound, ">": value > bound, None: True}[condition["sign"]]


def preconditions(field: Field, held: Sequence[Number], failed: Sequence[Number]) -> dict[str, list[Number]]:
    """Sorts the failing values of a field under entries that leave out as few of those that held as they can."""
    name, good = field.name, [field.value, *held]
    entries = [f"{name} == 0", f"{name} == 1"] + ([f"{name} < 0"] if not field.is_size else [])
    if field.is_size:
        steps = {2**power for power in range(1, 11)} | {math.gcd(*map(int, good))}
        entries += [f"{name} % {step} != 0" for step in sorted(steps) if step > 1]
        entries += [f"{name} < {size}" for size in sorted(good) if size > 2] + [
            f"{name} > {size}" for size in sorted(good, reverse=True)
        ]
    entries = [entry for entry in entries if not _excludes(entry, field, field.value) or not field.is_size] + [
        f"any {name}"
    ]
    sorted_out, left = {}, list(failed)

    def worth(entry: str) -> float:
        lost = sum(_excludes(entry, field, value) for value in held)
        return sum(_excludes(entry, field, value) for value in left) / (1 + lost + entry.startswith("any "))

    while left:
        best = max(entries, key=worth)
        sorted_out[best] = [value for value in left if _excludes(best, field, value)]
        left = [value for value in left if value not in sorted_out[best]]
    return sorted_out
