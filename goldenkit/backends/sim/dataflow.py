"""Tells which statements of a function set each register, and which use it. It pays no heed to their order."""

import re
from collections import defaultdict
from functools import lru_cache

from goldenkit.backends.sim.ptx import Function, Statement

_NAME = re.compile(r"[%A-Za-z_$][\w$]*")
_WITHOUT_RESULT = ("st", "red", "bra", "brx", "call", "prefetch", "nanosleep")
_PASSING_ON = ("mov", "cvt", "and", "or", "xor", "shr", "bfe", "prmt", "add", "sub", "shfl", "selp")
_FURTHEST_TEST = 4  # statements from a read


def names_in(*operands: str) -> list[str]:
    return _NAME.findall(" ".join(operands))


def results_of(statement: Statement) -> list[str]:
    return [] if statement.opcode in _WITHOUT_RESULT else names_in(*statement.operands[:1])


class Dataflow:
    def __init__(self, function: Function) -> None:
        self.setters: dict[str, list[Statement]] = defaultdict(list)
        self.users: dict[str, list[Statement]] = defaultdict(list)
        for statement in function.statements:
            results = results_of(statement)
            for name in results:
                self.setters[name].append(statement)
            for name in names_in(*statement.operands[bool(results) :]):
                self.users[name].append(statement)

    def is_waited_for(self, read: Statement) -> bool:
        """Tells whether a read's value steers its thread, as a flag's does, or goes to its block, as a ticket does."""
        front = [read]
        for _ in range(_FURTHEST_TEST):
            front = [user for statement in front for name in results_of(statement) for user in self.users[name]]
            if any(each.opcode == "setp" or (read.opcode == "atom" and "st.shared" in each.form) for each in front):
                return True
            front = [each for each in front if each.opcode in _PASSING_ON and ".f" not in each.form]
        return False

    def is_update(self, store: Statement) -> bool:
        """Tells whether a store goes to an address that the function also loads from, as in `bins[x]++`."""
        users = (user for name in names_in(store.operands[0]) for user in self.users[name])
        return any(user.opcode == "ld" and user.operands[1] == store.operands[0] for user in users)


dataflow_of = lru_cache(maxsize=16)(Dataflow)
