"""Finds the 32-bit sums and products on the way to a global address or a branch, which must not wrap."""

from collections.abc import Iterable
from functools import cached_property, lru_cache

from msgspec import Struct

from goldenkit.sim.engine.abi import Arithmetic
from goldenkit.sim.ptx.dataflow import dataflow_of, names_in, results_of
from goldenkit.sim.ptx.forms import split_name
from goldenkit.sim.ptx.opcodes import Trait, has
from goldenkit.sim.ptx.operands import literal
from goldenkit.sim.ptx.parser import Function, Statement

_LARGEST_ALIGNMENT = 1 << 16
_REMAINDER_STEPS = 7
_ADDRESS_STEPS = 4  # from a parameter's name to the address of an element in it


class Step(Struct, frozen=True):
    operation: Arithmetic
    is_signed: bool  # so it ends at 2^31, not 2^32


class Indices:
    def __init__(self, function: Function) -> None:
        self._function, self._flow = function, dataflow_of(function)

    @cached_property
    def all_steps(self) -> dict[Statement, Step]:
        """The steps that lead to any access or ordering comparison."""
        return self.steps(self._function.statements)

    @cached_property
    def by_data(self) -> set[Statement]:
        """The steps to an address that take a value from memory."""
        accesses = [each for each in self._function.statements if each.opcode != "setp"]
        front = {each for each in accesses if each.opcode in ("ld", "atom") and ".param" not in each.form}
        return self._downstream(front) & self.steps(accesses).keys()

    @cached_property
    def in_loops(self) -> set[Statement]:
        """The statements that may give more in a later lap. They take a register that is set in several places."""
        return self._downstream({each for setters in self._flow.setters.values() if setters[1:] for each in setters})

    @cached_property
    def arguments(self) -> dict[tuple[int, int], tuple[Statement, bool]]:
        """The 32-bit loads of parameters that lead to an index, by the parameter's number and the offset in it.

        Each comes with the first statement that uses it, and whether it is read as signed. Of an array, the first
        element stands for all.
        """
        numbers, found = {each.name: number for number, each in enumerate(self._function.parameters)}, {}
        for name, is_signed in sorted(self._walk(self._function.statements)[1]):
            for load in self._flow.setters[name]:
                if not (load.form.startswith("ld.param") and load.form.endswith("32") and self._flow.users[name]):
                    continue
                sources = (load, *self._flow.ancestors(load, _ADDRESS_STEPS))
                names = (name for each in sources if each is load or each.opcode == "mov" for name in _read_by(each))
                if (number := next((numbers[each] for each in names if each in numbers), None)) is not None:
                    offset = literal(load.operands[1].strip("[]").partition("+")[2].strip() or "0", "s64") or 0
                    user, reads_sign = self._flow.users[name][0], is_signed or load.form.endswith("s32")
                    found[number, offset + 4 * results_of(load).index(name)] = user, reads_sign
        return found

    def steps(self, ends: Iterable[Statement]) -> dict[Statement, Step]:
        return self._walk(ends)[0]

    def _walk(self, ends: Iterable[Statement]) -> tuple[dict[Statement, Step], set[tuple[str, bool]]]:
        """Returns the steps, and all registers on the way with whether they are read as signed."""
        found: dict[Statement, Step] = {}
        pending = [pair for end in ends for pair in _demands(end)]
        seen = set(pending)
        while pending:
            name, is_signed = pending.pop()
            for setter in filter(self._keeps_magnitude, self._flow.setters[name]):
                if (operation := _operation(setter)) and not self._is_shortcut(setter):
                    found[setter] = Step(operation, is_signed or (setter in found and found[setter].is_signed))
                _, modifiers, types = split_name(setter.form)
                reads_sign = has(setter.opcode, Trait.READS_SIGN) or modifiers & {"wide", "hi"}
                sign = types[-1][0] == "s" if reads_sign and types[-1][1:] == "32" else is_signed
                new = {(source, sign) for source in names_in(*setter.operands[1 : 3 if setter.opcode == "selp" else 4])}
                pending += new - seen
                seen |= new
        return found, seen

    def _downstream(self, front: set[Statement]) -> set[Statement]:
        reached = set(front)
        while (
            front := {user for each in front for name in results_of(each) for user in self._flow.users[name]} - reached
        ):
            reached |= front
        return reached

    def _keeps_magnitude(self, statement: Statement) -> bool:
        """A hash ends in a mask or a remainder, or mixes with xor. None of these leads on."""
        opcode, _, types = split_name(statement.form)
        if not has(opcode, Trait.EXACT | Trait.READS_SIGN | Trait.KEEPS_SIZE) or any(
            kind[0] not in "bsu" for kind in types
        ):
            return False
        constants = [number for text in statement.operands[2:3] if (number := literal(text, "s64")) is not None]
        if opcode == "and":
            return any(-_LARGEST_ALIGNMENT < number < 0 for number in constants)  # it only aligns
        return opcode == "setp" or not self._is_remainder(statement)

    def _is_shortcut(self, statement: Statement) -> bool:
        """The compiler divides 64-bit numbers in 32 bits, once it has tested that they fit."""
        users = self._flow.users[statement.operands[0]]
        return statement.form == "cvt.u32.u64" and any(user.form in ("div.u32", "rem.u32") for user in users)

    def _is_remainder(self, statement: Statement) -> bool:
        """The compiler writes x % n as x - x / n * n."""
        if statement.opcode not in ("sub", "mad", "add"):
            return False
        quotients = (each for each in self._flow.ancestors(statement, _REMAINDER_STEPS) if _divides(each))
        return any(each.operands[1] in statement.operands[1:] for each in quotients)


indices_of = lru_cache(maxsize=256)(Indices)


def _read_by(statement: Statement) -> list[str]:
    return names_in(*statement.operands[1:])


def _demands(end: Statement) -> list[tuple[str, bool]]:
    """Returns the registers that it needs to be exact, each with whether it reads them as signed."""
    _, modifiers, types = split_name(end.form)
    if end.opcode == "setp" and modifiers & {"lt", "le", "gt", "ge"} and types[0][0] in "su":
        return [(name, types[0] == "s32") for name in names_in(*end.operands[1:3])]
    addresses = [operand for operand in end.operands if operand.startswith("[")]
    is_global = not any(space in end.form for space in (".shared", ".local", ".param", ".const"))
    return [(name, False) for name in names_in(*addresses)] if is_global or ".global" in end.form else []


def _operation(statement: Statement) -> Arithmetic:
    opcode, modifiers, types = split_name(statement.form)
    if opcode == "cvt":
        return Arithmetic.CVT if [kind[1:] for kind in types] == ["32", "64"] else Arithmetic.NONE
    is_plain = has(opcode, Trait.EXACT) and types[0][1:] == "32" and modifiers <= {"lo"}
    return Arithmetic[opcode.upper()] if is_plain else Arithmetic.NONE


def _divides(statement: Statement) -> bool:
    """Division by a constant is a wide multiplication by a large one."""
    if statement.form.startswith(("mul.hi", "mul.wide")):
        return abs(literal(statement.operands[2], "s64") or 0) > 1 << 24
    return statement.opcode == "div"
