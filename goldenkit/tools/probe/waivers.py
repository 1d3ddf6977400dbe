"""The entries of an operation's `assumes`: reading them, and finding those that would waive a failure."""

import ast
import json
import math
import re
from collections import Counter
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
_REMAINDER = r" ?% ?(?P<step>[1-9]\d*) ?(?:!= ?0|== ?(?P<rest>\d+))"
_BOUND = r" ?(?P<sign>==|<|>) ?(?P<bound>-?\d+)"
_NO_POWER = r"(?P<powers> ?!= ?2\*\*k)"
_CONDITION = re.compile(
    rf"(?P<any>any )?{_FIELD}(?(any)|(?:{_REMAINDER}|{_BOUND}|{_NO_POWER}| ?== ?(?P<option>[^\d-].*)))"
)
_MOST_ENTRIES = 4
_EXAMPLES = '"n == 0", "n % 8 != 0", "n > 1024", "any n", "nan" or "nan in x"'


class Waivers(Struct, frozen=True):
    entries: tuple[str, ...] = ()

    @classmethod
    def of(cls, case: Case) -> "Waivers":
        title = f"{shown(case.module.path)}: {type(case.operation).__name__}.assumes"
        return cls.checked(getattr(case.operation, "assumes", None) or (), title, arguments_of(case.operation) or {})

    @classmethod
    def checked(cls, given: object, title: str, fields: Collection[str] | None) -> "Waivers":
        """`title` says where they are written. With no `fields`, an entry may name any."""
        entries = (given,) if isinstance(given, str) else given
        if not isinstance(entries, Collection) or not all(isinstance(entry, str) for entry in entries):
            raise SuiteError(f"{title} must be a tuple of strings, such as {_EXAMPLES}.")
        for entry in entries:
            kind, within, _ = entry.partition(" in ")
            if kind in (*KINDS, "padding", "layouts") or entry in GROUPS:
                continue
            if within or not (condition := _CONDITION.fullmatch(entry)):
                hint = did_you_mean(kind, [*KINDS, *GROUPS])
                raise SuiteError(
                    f"{title} has {entry!r}, which names no variation.{hint} Entries are like {_EXAMPLES}."
                )
            if fields is not None and condition["root"] not in fields:
                raise SuiteError(
                    f"{title} names {condition['root']!r}, which is no field.{did_you_mean(condition['root'], fields)}"
                )
        return cls(tuple(entries))

    @classmethod
    def from_line(cls, line: str) -> "Waivers":
        """Reads what `str` gives."""
        return cls(ast.literal_eval(line.partition(" = ")[2]))

    def including(self, entries: Iterable[str]) -> "Waivers":
        return Waivers(tuple(dict.fromkeys([*self.entries, *entries])))

    def __str__(self) -> str:
        return f"assumes = ({', '.join(map(json.dumps, self.entries))}{',' if len(self.entries) == 1 else ''})"

    def cover(self, group: str) -> bool:
        return group in self.entries

    def cover_number(self, field: Field, value: Number) -> bool:
        """The case's own value is never waived."""
        return value != field.value and (
            self.cover("choices" if field.options else "sizes")
            or any(_excludes(each, field, value) for each in self.entries)
        )

    def cover_change(self, change: ValueChange) -> bool:
        kinds = (change.kind, *change.also)
        names = {*kinds, *(f"{kind} in {name}" for kind in kinds for name in change.inputs)}
        return not names.isdisjoint(self.entries) or (change.kind in KINDS and self.cover("values"))


def _excludes(entry: str, field: Field, value: Number) -> bool:
    condition = _CONDITION.fullmatch(entry)
    # An entry covers the field that it names, and any element or member of that.
    if not condition or not re.match(rf"{re.escape(condition['field'])}($|[.\[])", field.name):
        return False
    if field.options and not condition["any"]:
        named = (condition["option"] or condition["bound"] or "").strip("'\"")
        return condition["sign"] in (None, "==") and named == field.shown(value).strip("'\"")
    if condition["powers"]:
        return int(value).bit_count() != 1
    if condition["step"]:
        rest = value % int(condition["step"])
        return rest == int(condition["rest"]) if condition["rest"] else bool(rest)
    bound = int(condition["bound"] or 0)
    return {"==": value == bound, "<": value < bound, ">": value > bound, None: not condition["option"]}[
        condition["sign"]
    ]


def preconditions(field: Field, held: Sequence[Number], failed: Sequence[Number]) -> dict[str, list[Number]]:
    """Sorts the failing values of a field under entries that leave out as few of those that held as they can."""
    name, good = field.name, [field.value, *held]
    if field.options:
        return {f"{name} == {field.shown(value)}": [value] for value in failed}
    entries = [f"{name} == 0", f"{name} == 1"] + ([f"{name} < 0"] if not field.is_size else [])
    if field.is_size:
        steps = sorted({2**power for power in range(1, 11)} | {math.gcd(*map(int, good))} - {0, 1})
        entries += [f"{name} % {step} != 0" for step in steps]
        entries += [f"{name} < {size}" for size in sorted(good) if size > 2] + [f"{name} > {max(good)}"]
        entries.append(f"{name} != 2**k")
        for step in steps:
            rests = Counter(value % step for value in failed)
            entries += [f"{name} % {step} == {rest}" for rest, count in rests.items() if count > 2]
        entries = [entry for entry in entries if not _excludes(entry, field, field.value)]
        entries += [f"{name} == {size}" for size in failed]
    entries.append(f"any {name}")
    sorted_out, left = {}, list(failed)

    def worth(entry: str) -> float:
        lost = sum(_excludes(entry, field, value) for value in held)
        return sum(_excludes(entry, field, value) for value in left) / (1 + lost + entry.startswith("any "))

    while left:
        best = max(entries, key=worth)
        sorted_out[best] = [value for value in left if _excludes(best, field, value)]
        left = [value for value in left if value not in sorted_out[best]]
    # So many entries would name only the sizes that happened to be tried.
    return sorted_out if len(sorted_out) <= _MOST_ENTRIES else {f"any {name}": list(failed)}
