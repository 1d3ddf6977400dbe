"""Resolves the operands of one function's statements, and appends instructions to an image."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import pairwise

from goldenkit.sim.engine.abi import CONSTANT, WIDE, Flow, Instruction, Slot
from goldenkit.sim.engine.library import load_engine
from goldenkit.sim.ptx.lifetimes import Lifetimes, is_followed
from goldenkit.sim.ptx.linking import GROUPS_SCRATCH, Image, pack
from goldenkit.sim.ptx.operands import (
    CLUSTER_REGISTERS,
    LANE_REGISTERS,
    LAUNCH_REGISTERS,
    PLACE_REGISTERS,
    SINK,
    literal,
)
from goldenkit.sim.ptx.parser import Function, Label, Statement, Variable, bits_of

_KEYWORDS = {"and": "both", "or": "either", "xor": "one", "const": "constant"}
# Words of PTX that the choice of a handler has already heeded, or that name what a handler does unless told otherwise.
_IMPLIED = {
    *("abs", "ballot", "full", "idx", "noftz", "pack", "r", "sync", "warp", "wrap", "v2", "v4", "v8"),
    *("cluster", "gl", "gpu", "sys", "sc", "acq_rel", "mbarrier_init"),
}


class UnknownFormError(Exception):
    """The statement, or the operand that is named, is not one that the engine is known to get right."""


class Emitter:
    def __init__(self, image: Image, function: Function) -> None:
        self.image, self.function = image, function
        own = [] if function is image.kernel else [function.result, *function.parameters]
        self.offsets, self.frame_size = pack([*filter(None, own), *function.frame])
        self.frame = image.storage.register((function, "frame"), 64)
        self.statement = Statement("", [], "", image.module.globals, ())
        self.branches: list[tuple[Instruction, Label]] = []
        self._registers: dict[tuple[int, str], int] = {}  # by scope and name
        self._lifetimes = Lifetimes(function)
        self._expiring: dict[int, list[int]] = defaultdict(list)  # places, by the last statement that uses them
        self._spare: tuple[list[int], list[int]] = ([], [])  # narrow and wide

    def emit(
        self,
        handler: str,
        operands: Sequence[int] = (),
        modifiers: Iterable[str] = (),
        types: Sequence[str] = ("u32",),
        **fields: int,
    ) -> Instruction:
        with_number = len(operands) > 2 and operands[2] in self.image.storage.numbers
        instruction = Instruction.from_buffer_copy(_template(handler, frozenset(modifiers), tuple(types), with_number))
        instruction.operands[: len(operands)] = operands
        for name, value in fields.items():
            setattr(instruction, name, value)
        if guard := self.statement.guard:
            instruction.guard = self.register(guard.lstrip("!"))
            if guard.startswith("!"):
                add_modifier(instruction, "negated")
        instruction.site = self.image.sites.setdefault(self.statement.place, len(self.image.sites))
        self.image.code.append(instruction)
        self.image.statements.append(self.statement)
        self.image.owners.append(self.function)
        return instruction

    def branch(self, label: str) -> None:
        self.branches.append((self.emit("bra"), self.label(label)))

    def label(self, name: str) -> Label:
        if not isinstance(found := self.statement.scope.get(name), Label):
            raise UnknownFormError(name)
        return found

    def variable(self, name: str) -> Variable | None:
        scope = self.statement.scope
        for names in scope.maps:
            found = names.get(name) or names.get(name.rstrip("0123456789") + "<>")
            if isinstance(found, Variable):
                return found
        return None

    def register(self, name: str) -> int:
        if name == "_":
            return SINK
        if (key := (id(self.statement.scope), name)) not in self._registers:
            variable = self.variable(name)
            if not variable or variable.space != "reg" or bits_of(variable.type) > 64:
                raise UnknownFormError(name)
            self._registers[key] = self._allocate(variable, name)
        return self._registers[key]

    def _allocate(self, variable: Variable, name: str) -> int:
        """Temporaries take over each other's places, which keeps a warp's registers in the host's cache."""
        storage, key, bits = self.image.storage, (variable, name), bits_of(variable.type)
        if (last := self._lifetimes.ends.pop(name, None)) is not None:
            if spare := self._spare[bits == 64]:
                storage.share(key, spare.pop())
            self._expiring[last].append(storage.register(key, bits))
        return storage.register(key, bits)

    def skips_copy(self, source: int) -> bool:
        """Lets the result of a move that is not needed stand for its source, and tells whether this is one."""
        if self.statement not in self._lifetimes.copies:
            return False
        storage, (name, text) = self.image.storage, self.statement.operands
        target, original = self.variable(name), self.variable(text)
        if not target or target.space != "reg" or max(bits_of(target.type), 32) != (64 if source & WIDE else 32):
            return False
        # Some handlers take any constant to be the same in all lanes.
        if source & CONSTANT and source not in storage.numbers:
            return False
        if original and original.space == "reg" and not is_followed(text):
            return False
        storage.share((target, name), source)
        del self._lifetimes.ends[name]
        self.image.skipped[self.statement] = len(self.image.code)
        return True

    def end_statement(self, number: int) -> None:
        for place in self._expiring.pop(number, ()):
            self._spare[place & WIDE].append(place)

    def halves(self, operand: str) -> list[int]:
        """Returns the lower and the upper half of a 128-bit register, or of a pair such as {%rd1, %rd2}."""
        if len(parts := elements(operand)) == 2:
            return [SINK if part == "_" else self.value(part, "u64") for part in parts]
        if not (variable := self.variable(operand)) and operand != "_":
            raise UnknownFormError(operand)
        return [self.image.storage.register((variable, operand, half), 64) for half in range(2)]

    @cached_property
    def local_sizes(self) -> dict[str, int]:
        """The size of each local variable, by its offset in the frame as the text gives it.

        Only code that is not optimised shows them: it takes each one's address by adding to %SP, and nothing else.
        """
        if not self.image.module.is_unoptimised:
            return {}
        sums = (each.operands for each in self.function.statements if each.form == "add.u64")
        starts = sorted({int(offset) for _, base, offset in sums if base == "%SP" and offset.isdigit()})
        end = sum(variable.size for variable in self.function.frame if variable.space == "local")
        return {str(start): after - start for start, after in pairwise([*starts, end])}

    def computed(self, handler: str, sources: Sequence[int], bits: int = 32) -> int:
        target = self.image.storage.register(len(self.image.code), bits)
        self.emit(handler, (target, *sources), types=("u64",))
        return target

    def value(self, text: str, type_name: str = "u32") -> int:
        """Returns the place of a source operand, after emitting whatever it takes to compute it."""
        if place := self._registers.get((id(self.statement.scope), text)):
            return place
        storage, bits = self.image.storage, bits_of(type_name)
        if (variable := self.variable(text)) and variable.space == "reg":
            return self.register(text)
        if (number := literal(text, type_name)) is not None:
            return storage.number(number, bits)
        if text in PLACE_REGISTERS:
            return PLACE_REGISTERS[text]
        if text in LANE_REGISTERS or text in LAUNCH_REGISTERS:
            return storage.constant(text, LANE_REGISTERS.get(text, [0]))
        if text in CLUSTER_REGISTERS:
            place = self.computed("cluster.register", ())
            self.image.code[-1].offset = CLUSTER_REGISTERS.index(text)
            return place
        if text == "%reserved_smem_offset_1":
            return self.image.shared_address(GROUPS_SCRATCH, bits)
        if text.startswith("!"):
            return self.computed("not.pred", [self.value(text[1:], "pred")])
        if text in ("%clock", "%clock64", "%globaltimer"):
            return self.computed("clock", (), bits)
        if (number := self.image.function_number(text)) is not None:
            return storage.number(number, bits)
        base, offset = self.address(text)
        if variable and variable.space == "shared":
            return self.image.shared_address(variable, bits)
        handler = f"add.s{bits}" if bits == (64 if base & WIDE else 32) else "add"
        return self.computed(handler, (base, storage.number(offset, 64 if base & WIDE else 32)), bits)

    def pointer(self, text: str) -> int:
        """Returns the place of the value of an address such as [%rd1+8]."""
        base, offset = self.address(text)
        bits = 64 if base & WIDE else 32
        return self.computed(f"add.s{bits}", (base, self.image.storage.number(offset, bits)), bits) if offset else base

    def listing(self, places: Iterable[int]) -> int:
        """Returns the offset for an instruction that has more operands than fit in it."""
        slots = [Slot(place) for place in places]
        self.image.slots += slots
        return len(self.image.slots) - len(slots)

    def address(self, text: str) -> tuple[int, int]:
        """Returns the base and the offset of an address such as [%rd1+8] or table+4."""
        base, *terms = re.findall(r"-?[^+-]+", text.strip("[]"))
        numbers = [literal(term, "s64") for term in terms]
        offset = sum(number or 0 for number in numbers)
        variable, absolute = self.variable(base), literal(base, "u64")
        if None in numbers or not (variable or absolute is not None):
            raise UnknownFormError(text)
        if variable and variable.space == "reg":
            return self.register(base), offset
        if variable in self.offsets and variable:
            return self.frame, self.offsets[variable] + offset
        if variable and variable.space == "shared":
            return self.image.shared_address(variable, 32), offset
        return self.image.storage.number(self.image.address(variable) if variable else absolute or 0, 64), offset


def add_modifier(instruction: Instruction, name: str) -> None:
    word, bit = divmod(load_engine().modifiers[name], 64)
    instruction.modifiers[word] |= 1 << bit


def has_modifier(instruction: Instruction, name: str) -> bool:
    word, bit = divmod(load_engine().modifiers[name], 64)
    return bool(instruction.modifiers[word] >> bit & 1)


def elements(operand: str) -> list[str]:
    """Returns the parts of a vector or of a list of arguments. Any other operand is its own only part."""
    return operand.strip("{}()").split(",") if operand.strip("{}()") else []


def type_number(name: str) -> int:
    """The engine takes 4-bit integers for 8-bit ones, and bits for unsigned numbers."""
    return load_engine().types[re.sub(r"^([su])4$", r"\g<1>8", re.sub(r"^b(?=\d)", "u", name.removesuffix("x2")))]


@cache
def _template(handler: str, modifiers: frozenset[str], types: tuple[str, ...], with_number: bool) -> bytes:
    engine = load_engine()
    words = {_KEYWORDS.get(word, word) for word in modifiers} | {"x2" for name in types if name.endswith("x2")}
    if not (found := engine.handler(handler)):
        raise UnknownFormError
    if unknown := words - _IMPLIED - engine.modifiers.keys():
        raise UnknownFormError(f".{min(unknown)}")
    bits = sum(1 << engine.modifiers[word] for word in words - _IMPLIED)
    first, last = type_number(types[0]), type_number(types[-1])
    address, flow = (
        (with_number and found.with_number) or found.handler,
        Flow.STEERS if "aligned" in words else found.flow,
    )
    flags = (bits % 2**64, bits >> 64)
    return bytes(Instruction(address, flags, second=SINK, type=first, source=last, flow=flow))
