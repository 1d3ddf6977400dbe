"""Lays out a kernel's variables and the functions that it may call, and has each decoded."""

import re
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import product

import numpy as np

from goldenkit.compile.symbols import source_name, stable_name
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.structs import replace
from goldenkit.device.host import HostMapping
from goldenkit.device.spans import Span
from goldenkit.sim.engine import abi
from goldenkit.sim.ptx.operands import Storage, literal
from goldenkit.sim.ptx.parser import Function, Module, Place, Statement, Variable
from goldenkit.sim.ptx.textures import FETCH, fetching_function

BUILT_INS = {name: -n for n, name in enumerate(("vprintf", "__assertfail", "malloc", "free", "gk_bad_index"), 1)}
DYNAMIC_SHARED = "dynamic shared memory"
RESERVED_SHARED = 1024  # bytes that each block gets beyond what it asks for
# Cooperative groups of several warps meet there.
GROUPS_SCRATCH = Variable("reserved_by_cuda", "shared", "b8", RESERVED_SHARED, 16, [])
# Nothing lies this near an array in shared memory, so that an overrun is seen.
_SHARED_GAP = 1024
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


class Globals:
    """The variables that all kernels of a file share, in any build of it."""

    def __init__(self, *modules: Module) -> None:
        self._places: dict[object, tuple[Span, HostMapping]] = {}
        self._initial: list[tuple[HostMapping, bytes]] = []
        named = set().union(*(each.names_taken for each in modules)).difference(*(each.kernels for each in modules))
        # A variable may hold a function's number, so these have the same one in every image.
        self.pointed_at = [stable_name(name) for name in modules[0].functions if name in named]

    def place(self, variable: Variable, image: "Image") -> tuple[Span, HostMapping]:
        # The compiler's own names, such as $str$1, mean other things in another build.
        values = tuple(variable.values) if "$" in variable.name else ()
        key = stable_name(variable.name), variable.owner, variable.size, values
        if key not in self._places:
            _, mapping = self._places[key] = _mapped(variable)
            self._initial.append((mapping, data := initial_bytes(variable, image)))
            mapping.write(0, np.frombuffer(data, np.uint8))
        return self._places[key]

    @property
    def spans(self) -> list[Span]:
        return [span for span, _ in self._places.values()]

    def reset(self) -> None:
        for mapping, data in self._initial:
            mapping.write(0, np.frombuffer(data, np.uint8))


def _mapped(variable: Variable) -> tuple[Span, HostMapping]:
    mapping = HostMapping(variable.size, guard=1 << 20)
    return Span(_name(variable), mapping.address, variable.size), mapping


class Image:
    """All that the engine needs to run one kernel. Only what the kernel can reach is put in it."""

    def __init__(self, module: Module, kernel: Function, shared: Globals) -> None:
        self.module, self.kernel, self.globals = module, kernel, shared
        self.storage = Storage()
        self.code: list[abi.Instruction] = []
        self.statements: list[Statement] = []  # the origin of each instruction
        self.owners: list[Function] = []  # and the function that it is in
        self.skipped: dict[Statement, int] = {}  # the moves that need no instruction, each with the one that follows
        self.sites: dict[Place, int] = {}  # a number for each place in the source
        self.slots: list[abi.Slot] = []
        by_name = {stable_name(name): name for name in module.functions} if shared.pointed_at else {}
        missing = Function("", None, [], "", statements=[Statement("trap", [], "", module.globals, ())])
        # It grows as calls are decoded.
        self.functions = [
            kernel,
            *(module.functions.get(by_name.get(name, "")) or replace(missing) for name in shared.pointed_at),
        ]
        self.shared: list[Span] = []  # with generic addresses
        self.static_shared = 0
        self.dynamic_shared = _SHARED_GAP  # where it starts, after the static arrays
        self.variables: dict[Variable, tuple[Span, HostMapping]] = {}
        self._addresses: dict[Variable, int] = {}
        self._shared_variables: dict[Variable, None] = {}
        for parameter in self.kernel.parameters:
            self.address(parameter)

    def function_number(self, name: str) -> int | None:
        """Returns what serves as a function's address."""
        function = fetching_function() if name == FETCH else self.module.functions.get(name)
        if function and function not in self.functions:
            self.functions.append(function)
        return self.functions.index(function) if function else BUILT_INS.get(name)

    def address(self, variable: Variable) -> int:
        """Returns where a parameter of the kernel, or a variable in global or constant memory, lies."""
        if variable not in self._addresses:
            is_own = variable.space == "param"
            self.variables[variable] = _mapped(variable) if is_own else self.globals.place(variable, self)
            self._addresses[variable] = self.variables[variable][0].address
        return self._addresses[variable]

    def shared_address(self, variable: Variable, bits: int) -> int:
        """Returns the place of a constant that will hold the variable's address, once `lay_out_shared` has run."""
        self._shared_variables[variable] = None
        return self.storage.constant((variable, bits == 64), bits=bits)

    def lay_out_shared(self) -> None:
        """Aligns each variable as it would be on a card, which packs them in order. Gaps keep them apart here."""
        static = sorted((each for each in self._shared_variables if each.count), key=lambda each: each.position)
        offsets, self.static_shared = pack(each for each in static if each is not GROUPS_SCRATCH)
        addresses, free = {}, _SHARED_GAP
        for variable in static:
            addresses[variable] = address = free + offsets.get(variable, 0) % _SHARED_GAP
            self.shared.append(Span(f"shared array {_name(variable)}", abi.SHARED_WINDOW + address, variable.size))
            free = aligned(address + variable.size + _SHARED_GAP, _SHARED_GAP)
        alignment = max([16, *(each.alignment for each in self._shared_variables if not each.count)])
        self.dynamic_shared = free + aligned(self.static_shared, alignment) % _SHARED_GAP
        for variable, is_wide in product(self._shared_variables, (False, True)):
            self.storage.set_constant((variable, is_wide), addresses.get(variable, self.dynamic_shared))

    def calls(self) -> Iterator[tuple[str, str]]:
        """Yields the caller and the callee of each call. A call through a pointer has its register for a callee."""
        for function in self.functions:
            for call in (each for each in function.statements if each.opcode == "call"):
                yield function.name, next(operand for operand in call.operands if not operand.startswith("("))

    def may_recurse(self) -> bool:
        order = TopologicalSorter[str]()
        for caller, callee in self.calls():
            is_direct = callee in self.module.functions or callee in BUILT_INS or callee == FETCH
            pointed_at = (each.name for each in self.functions[1 : 1 + len(self.globals.pointed_at)])
            order.add(caller, *([callee] if is_direct else pointed_at))
        try:
            order.prepare()
        except CycleError:
            return True
        return False

    def read(self, variable: Variable) -> bytes:
        return self.variables[variable][1].read(0, variable.size).tobytes()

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


def initial_bytes(variable: Variable, image: Image) -> bytes:
    size = variable.element_size
    values = (image.pointer(text) if (n := literal(text, variable.type)) is None else n for text in variable.values)
    return b"".join((value % 256**size).to_bytes(size, "little") for value in values).ljust(variable.size, b"\0")


def _name(variable: Variable) -> str:
    """Returns its name in the source. A function's own variable has that at the end of its symbol."""
    inner = (
        found[2] for found in re.finditer(r"(?=E(\d+)([A-Za-z_]\w*))", variable.name) if len(found[2]) == int(found[1])
    )
    return source_name(variable.name) or next(inner, variable.name)
