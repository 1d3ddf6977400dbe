"""Lays out a kernel's variables and the functions that it may call, and has each decoded."""

import re
from collections.abc import Iterable

import numpy as np

from goldenkit.backends.cpu.memory import HostMapping
from goldenkit.backends.interface import Span
from goldenkit.backends.sim import engine
from goldenkit.backends.sim.operands import Storage, literal
from goldenkit.backends.sim.ptx import Function, Module, Statement, Variable
from goldenkit.core.errors import UnsupportedError
from goldenkit.cudasrc.elf import source_name

BUILT_INS = {name: -number for number, name in enumerate(("vprintf", "__assertfail", "malloc", "free"), 1)}
MOST_SHARED = 227 * 1024
# Nothing lies this near an array in shared memory, so that an overrun is seen. The dynamic part comes first.
SHARED_GAP = DYNAMIC_SHARED = 1024
_STATIC_SHARED = DYNAMIC_SHARED + MOST_SHARED + SHARED_GAP
_ADDRESS = re.compile(r"(?:0x(?P<mask>[0-9A-Fa-f]+)\()?(?:generic\()?(?P<name>[\w$]+)\)?(?:\+(?P<offset>-?\d+))?\)?")


def aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def pack(variables: Iterable[Variable]) -> tuple[dict[Variable, int], int]:
    """Returns the offset of each variable in one block of memory, and that block's size."""
    offsets, size = {}, 0
    for variable in variables:
        offsets[variable] = aligned(size, variable.alignment)
        size = offsets[variable] + variable.size
    return offsets, size


class Image:
    """All that the engine needs to run one kernel. Only what the kernel can reach is put in it."""

    def __init__(self, module: Module, kernel: str) -> None:
        self.module, self.kernel = module, module.functions[kernel]
        self.storage = Storage()
        self.code: list[engine.Instruction] = []
        self.statements: list[Statement] = []  # the origin of each instruction
        self.slots: list[engine.Slot] = []
        self.functions = [self.kernel]  # it grows as calls are decoded
        self.shared: list[Span] = []  # with generic addresses
        self.shared_end = _STATIC_SHARED
        self.variables: dict[Variable, tuple[Span, HostMapping]] = {}
        self._addresses: dict[Variable, int] = {}
        for parameter in self.kernel.parameters:
            self.address(parameter)

    def function_number(self, name: str) -> int | None:
        """Returns what serves as a function's address."""
        function: Function | None = self.module.functions.get(name)
        if function and function not in self.functions:
            self.functions.append(function)
        return self.functions.index(function) if function else BUILT_INS.get(name)

    def address(self, variable: Variable) -> int:
        """Returns where a variable that is in no frame lies, within its own state space."""
        if variable not in self._addresses:
            if variable.space == "shared":
                self._addresses[variable] = self._place_shared(variable) if variable.count else DYNAMIC_SHARED
            else:
                mapping = HostMapping(variable.size, guard=1 << 20)
                self._addresses[variable] = mapping.address
                self.variables[variable] = _span(variable, mapping.address), mapping
                self.write(variable, initial_bytes(variable, self))
        return self._addresses[variable]

    def write(self, variable: Variable, data: bytes) -> None:
        self.variables[variable][1].write(0, np.frombuffer(data, np.uint8))

    def pointer(self, text: str) -> int:
        """Returns the value of an address in an initialiser, or of the one byte of it that a mask selects."""
        if found := _ADDRESS.fullmatch(text):
            target = self.module.globals.get(found["name"])
            address = self.address(target) if isinstance(target, Variable) else self.function_number(found["name"])
            if address is not None:
                mask = int(found["mask"], 16) if found["mask"] else -1
                return ((address + int(found["offset"] or 0)) & mask) // (mask & -mask)
        raise UnsupportedError(f"the sim backend cannot initialise a variable with {text}. Run this case on a GPU.")

    def _place_shared(self, variable: Variable) -> int:
        address = aligned(self.shared_end, SHARED_GAP)
        self.shared_end = address + variable.size + SHARED_GAP
        self.shared.append(_span(variable, engine.SHARED_WINDOW + address))
        return address


def initial_bytes(variable: Variable, image: Image) -> bytes:
    size = variable.element_size
    values = (image.pointer(text) if (n := literal(text, variable.type)) is None else n for text in variable.values)
    return b"".join((value % 256**size).to_bytes(size, "little") for value in values).ljust(variable.size, b"\0")


def _span(variable: Variable, address: int) -> Span:
    """A function's own variable has its name at the end of its symbol."""
    inner = (
        found[2] for found in re.finditer(r"(?=E(\d+)([A-Za-z_]\w*))", variable.name) if len(found[2]) == int(found[1])
    )
    return Span(source_name(variable.name) or next(inner, variable.name), address, variable.size)
