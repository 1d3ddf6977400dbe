"""Tells which statements of a function set each register, and which use it. It pays no heed to their order."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from goldenkit.sim.ptx.opcodes import Trait, has
from goldenkit.sim.ptx.parser import Function, Statement

_NAME = re.compile(r"[%A-Za-z_$][\w$]*")
_FURTHEST_TEST = 4  # statements from a read


def names_in(*operands: str) -> list[str]:
    return _NAME.findall(" ".join(operands))


def results_of(statement: Statement) -> list[str]:
    has_none = has(statement.opcode, Trait.NO_RESULT) or "".join(statement.operands[:1]).startswith("[")
    return [] if has_none else names_in(*statement.operands[:1])


class Dataflow:
    def __init__(self, function: Function) -> None:
        self.setters: dict[str, list[Statement]] = defaultdict(list)
        self.users: dict[str, list[Statement]] = defaultdict(list)
        for statement in function.statements:
            results = results_of(statement)
            for name in results:
                self.setters[name].append(statement)
            for name in names_in(statement.guard, *statement.operands[bool(results) :]):
                self.users[name].append(statement)

    def is_waited_for(self, read: Statement) -> bool:
        """Tells whether a read's value steers its thread, as a flag's does, or goes to its block, as a ticket does."""
        front = [read]
        for _ in range(_FURTHEST_TEST):
            front = [user for statement in front for name in results_of(statement) for user in self.users[name]]
            if any(each.opcode == "setp" or (read.opcode == "atom" and "st.shared" in each.form) for each in front):
                return True
            front = [each for each in front if has(each.opcode, Trait.RELAYS) and ".f" not in each.form]
        return False

    def is_used(self, statement: Statement) -> bool:
        return any(self.users[name] for name in results_of(statement))

    def is_update(self, store: Statement) -> bool:
        """Tells whether what a store writes comes from a load of the same address, as in `bins[x]++`."""
        loads = (each for each in self.ancestors(store, _FURTHEST_TEST) if each.opcode == "ld")
        return any(load.operands[1] == store.operands[0] for load in loads)

    def ancestors(self, statement: Statement, depth: int) -> Iterator[Statement]:
        """Yields the statements whose results reach this one within so many steps."""
        front, seen = {statement}, {statement}
        while front and (depth := depth - 1) >= 0:
            front = {s for each in front for name in names_in(*each.operands[1:]) for s in self.setters[name]} - seen
            seen |= front
            yield from front


dataflow_of = lru_cache(maxsize=16)(Dataflow)
