"""Finds the registers of a function that need a place for only a stretch of it, and those that need none."""

import re
from bisect import bisect_right
from collections import defaultdict

from goldenkit.sim.ptx.opcodes import Trait, has
from goldenkit.sim.ptx.parser import Function, Label, Statement

_REGISTER = re.compile(r"%[a-z]+\d+\b")  # as the compiler names them
_COPY = re.compile(r"mov\.(pred|[bsuf](16|32|64))")


class Lifetimes:
    """A temporary is a register whose uses all lie in a stretch that a thread can enter only by setting it.

    So it is never read unset, and its place is free outside the stretch. A copy is a temporary that repeats a value
    which stays the same throughout its stretch.
    """

    def __init__(self, function: Function) -> None:
        self._statements = function.statements
        self._setters: dict[str, list[int]] = defaultdict(list)
        self._jumps = _jumps(function)
        self._labels = sorted(self._jumps)
        self.ends: dict[str, int] = {}  # the last statement of each temporary
        self.copies: set[Statement] = set()  # the moves that set one
        self._originals: dict[str, list[str]] = {}  # what each copy repeats, through other copies too
        stretches = self._stretches()
        for name, (start, last_use) in stretches.items():
            if (end := self._closed(start, last_use)) is not None:
                self.ends[name] = end
        for name in list(self.ends):
            if len(self._setters[name]) == 1 and (start := stretches[name][0]) + 1 not in self._jumps:
                self._add_if_copy(name, start)

    def _stretches(self) -> dict[str, tuple[int, int]]:
        """Returns the first and the last mention of each register whose first surely sets it."""
        first: dict[str, int] = {}
        last: dict[str, int] = {}
        for number, statement in enumerate(self._statements):
            leading, *others = statement.operands or [""]
            is_sure = not statement.guard and has(statement.opcode, Trait.SETS) and not leading.startswith("[")
            for name in _REGISTER.findall(" ".join([statement.guard, *others])):
                first.setdefault(name, -1)
                last[name] = number
            for name in _REGISTER.findall(leading):
                first.setdefault(name, number if is_sure else -1)
                last[name] = number
                if not leading.startswith("["):
                    self._setters[name].append(number)
            if statement.opcode == "wgmma":  # its registers are in use until its wait
                first.update(dict.fromkeys(_REGISTER.findall("".join(statement.operands)), -1))
        return {name: (start, last[name]) for name, start in first.items() if start >= 0}

    def _closed(self, start: int, end: int) -> int | None:
        """Returns the end, moved past each loop that leads back into the stretch, or None if a jump skips its start."""
        next_label = bisect_right(self._labels, start)
        while next_label < len(self._labels) and self._labels[next_label] <= end:
            sources = self._jumps[self._labels[next_label]]
            if sources[0] < start:
                return None
            end, next_label = max(end, sources[-1]), next_label + 1
        return end

    def _add_if_copy(self, name: str, start: int) -> None:
        statement, end = self._statements[start], self.ends[name]
        if not _COPY.fullmatch(statement.form) or len(statement.operands) != 2 or "{" in "".join(statement.operands):
            return
        originals = [source := statement.operands[1], *self._originals.get(source, ())]
        setters = self._setters.get(originals[-1], ())
        if bisect_right(setters, start) == bisect_right(setters, end):
            self.copies.add(statement)
            self._originals[name] = originals
            self.ends.update({each: max(self.ends[each], end) for each in originals if each in self.ends})


def is_followed(register: str) -> bool:
    """Tells whether a register's setters are known, as they are not for one that inline PTX names."""
    return bool(_REGISTER.fullmatch(register))


def _jumps(function: Function) -> dict[int, list[int]]:
    """Returns the statements that branches lead to, each with those branches in order."""
    jumps = defaultdict(list)
    for number, statement in enumerate(function.statements):
        if statement.form.startswith(("bra", "brx")) and statement.operands:
            named = statement.scope.get(statement.operands[-1])
            labels = [*map(statement.scope.get, named.targets), named] if isinstance(named, Label) else []
            for label in labels:
                if isinstance(label, Label):
                    jumps[label.statement].append(number)
    return jumps
