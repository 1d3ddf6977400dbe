"""Reads the text of a PTX module into its variables, functions and statements."""

import math
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import TypeAlias

from msgspec import Struct, field

from goldenkit.compile.emitted import files_named_in
from goldenkit.core.errors import UnsupportedError

_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_DEBUGGING_DATA = re.compile(r"\n\s*\.section\b[^}]*\}")  # with -G, most of the text
_PIECE = re.compile(
    r"""\s*(?:
    (?P<line>\.(?:version|target|address_size|file|loc)\b[^\n]*)
    | (?P<brace>[{}])
    | (?P<label>[\w$%]+)\s*:(?!:)
    | (?P<header>(?:\.(?:visible|weak|extern)\s+)*\.(?:entry|func)\b[^{;]*)
    | (?P<statement>[^;]*);
    )""",
    re.VERBOSE,
)
_HEADER = re.compile(
    r"[^(]*?\.(?:entry|func)\s*(?:\((?P<result>[^)]*)\))?\s*(?P<name>[\w$]+)\s*(?:\((?P<parameters>[^)]*)\))?(?P<rest>.*)",
    re.DOTALL,
)
_DECLARATION = re.compile(r"(?P<words>(?:\.[\w:]+(?:\([^)]*\)|\s+\d+)?\s*)+)(?P<names>[^=]*)(?:=(?P<values>.*))?", re.S)
_INSTRUCTION = re.compile(r"(?:@(?P<guard>!?\s*[\w$%]+)\s+)?(?P<form>[\w.:]+)\s*(?P<operands>.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s][^,]*")
_BRACE = re.compile("[{}]")
_ADDRESS_TAKEN = re.compile(r"mov\.[ub]64\s+[^,;]+,\s*([A-Za-z_$][\w$]*)")
_MOST_FILES = 100_000
_SPACES = ("reg", "param", "local", "shared", "global", "const")

Place: TypeAlias = tuple[tuple[int, int], ...]  # file number and line, and then those of each call it is inlined in


class Variable(Struct, eq=False):
    name: str
    space: str
    type: str
    count: int  # of elements; 0 where the size is left open
    alignment: int
    values: list[str]
    width: int = 1  # of a vector register
    position: int = 0  # among the declarations of its module
    linkage: str = ""  # visible, weak or extern, unless it is private to its module
    owner: int = 0  # the number of that module, among those that are linked

    @property
    def element_size(self) -> int:
        return 4 if self.type == "pred" else bits_of(self.type) // 8

    @property
    def size(self) -> int:
        return self.count * self.element_size


class Label(Struct, eq=False):
    statement: int  # the number of the one that follows
    targets: list[str] = field(default_factory=list)  # if it names a table of branches


Scope: TypeAlias = ChainMap[str, Variable | Label]


class Statement(Struct, eq=False):
    form: str  # such as "ld.global.f32"
    operands: list[str]
    guard: str
    scope: Scope
    place: Place
    column: int = 0

    @property
    def opcode(self) -> str:
        return self.form.partition(".")[0]


class Function(Struct, eq=False):
    name: str
    result: Variable | None
    parameters: list[Variable]
    directives: str  # such as .maxntid
    is_kernel: bool = False
    statements: list[Statement] = field(default_factory=list)
    frame: list[Variable] = field(default_factory=list)  # its local variables, and the arguments of its calls


class Functions(Mapping[str, Function]):
    def __init__(self) -> None:
        self.readers: dict[str, Callable[[], Function]] = {}

    def __getitem__(self, name: str) -> Function:
        return self.readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self.readers

    def __iter__(self) -> Iterator[str]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)


@cache
def bits_of(type_name: str) -> int:
    """Returns the width of a PTX type, such as 32 for f16x2."""
    if not (match := re.fullmatch(r"(?:[a-z]+(\d+)|e\dm\d)(x2)?", type_name)):
        return 1
    return int(match[1] or 8) * (2 if match[2] else 1)


class Module:
    """A library's module may have thousands of kernels, so the body of a function is read when it is asked for."""

    def __init__(self, text: str, number: int = 0) -> None:
        """`number` tells it from the others that it is linked with."""
        self.text, self.is_unoptimised, self.target, self._number = text, False, 0, number
        self._code = _COMMENT.sub(lambda found: found[1] or " ", _DEBUGGING_DATA.sub("", text))
        self.files = {file + number * _MOST_FILES: name for file, name in files_named_in(text).items()}
        self.functions = Functions()  # those with a body
        self.kernels: list[str] = []
        self.globals: Scope = ChainMap()
        self._scope, self._function = self.globals, Function("", None, [], "")
        self._place: Place = ()
        self._column = self._position = 0
        self._places: dict[tuple[str, ...], Place] = {}
        self._label = Label(0)
        self._read(0, len(self._code))

    @property
    def names_taken(self) -> set[str]:
        """The names whose address an instruction or an initialiser may take."""
        values = [text for each in self.globals.values() if isinstance(each, Variable) for text in each.values]
        return {*re.findall(r"[\w$]+", " ".join(values)), *_ADDRESS_TAKEN.findall(self._code)}

    def _read(self, start: int, end: int) -> None:
        self._position = start
        while piece := _PIECE.match(self._code, self._position, end):
            self._position = piece.end()
            if piece.lastgroup and (part := piece[piece.lastgroup].strip()):
                getattr(self, f"_read_{piece.lastgroup}")(part)

    def _pass_over_body(self) -> None:
        function, start, depth = self._function, self._position, 1
        for brace in _BRACE.finditer(self._code, start):
            self._position, depth = brace.end(), depth + (1 if brace[0] == "{" else -1)
            if not depth:
                break
        self.kernels += [function.name] if function.is_kernel else []
        self.functions.readers[function.name] = cache(partial(self._read_body, function, start, self._position - 1))

    def _read_body(self, function: Function, start: int, end: int) -> Function:
        own: dict[str, Variable | Label] = {each.name: each for each in (function.result, *function.parameters) if each}
        self._function, self._scope, self._place = function, self.globals.new_child(own), ()
        self._read(start, end)
        return function

    def _read_line(self, text: str) -> None:
        if text.startswith(".target"):
            self.is_unoptimised, self.target = "debug" in text, int(re.findall(r"\d+", text)[0])
        elif text.startswith(".loc"):
            here, *caller = re.findall(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)\s+(\d+)", text)
            outer = self._places.get(caller[0], (self._line(caller[0]),)) if caller else ()
            self._place = self._places[here] = (self._line(here), *outer)
            self._column = int(here[2])

    def _line(self, place: Sequence[str]) -> tuple[int, int]:
        return int(place[0]) + self._number * _MOST_FILES, int(place[1])

    def _read_header(self, text: str) -> None:
        if not (header := _HEADER.fullmatch(text)):
            raise UnsupportedError(f"the sim backend cannot read this PTX: {text}")
        result, parameters = (
            [variable for part in (header[name] or "").split(",") for variable in _variables(part.strip())]
            for name in ("result", "parameters")
        )
        is_kernel = ".entry" in text.partition("(")[0]
        self._function = Function(header["name"], result[0] if result else None, parameters, header["rest"], is_kernel)

    def _read_brace(self, brace: str) -> None:
        if brace == "}":
            self._scope = self._scope.parents
        elif self._scope is self.globals:
            self._pass_over_body()
        else:
            self._scope = self._scope.new_child()

    def _read_label(self, name: str) -> None:
        self._scope[name] = self._label = Label(len(self._function.statements))

    def _read_statement(self, text: str) -> None:
        if text.startswith(".branchtargets"):
            self._label.targets = re.findall(r"[\w$]+", text)[1:]
        elif text.startswith((".pragma", ".callprototype", ".calltargets")):
            pass
        elif text.startswith("."):
            for number, variable in enumerate(_variables(text)):
                self._scope[variable.name] = variable
                variable.position = self._position + number
                variable.owner = 0 if variable.linkage else self._number
                if variable.space in ("local", "param"):
                    self._function.frame.append(variable)
        elif instruction := _INSTRUCTION.fullmatch(text):
            operands = ["".join(operand.split()) for operand in _OPERAND.findall(instruction["operands"])]
            guard = "".join((instruction["guard"] or "").split())
            statement = Statement(instruction["form"], operands, guard, self._scope, self._place, self._column)
            self._function.statements.append(statement)
        else:
            raise UnsupportedError(f"the sim backend cannot read this PTX: {text}")


def linked(texts: Sequence[str]) -> list[Module]:
    """Returns modules in which each name that one of them leaves to the linker leads to its definition."""
    modules = [Module(text, number) for number, text in enumerate(texts)]
    # What one function calls is looked up in the kernel's module, and -rdc makes even private names differ.
    functions = {name: reader for module in reversed(modules) for name, reader in module.functions.readers.items()}
    files = {number: name for module in modules for number, name in module.files.items()}
    declared = [each for module in modules for each in module.globals.values() if isinstance(each, Variable)]
    defined = {each.name: each for each in reversed(declared) if each.linkage not in ("", "extern")}
    for module in modules:
        module.functions.readers, module.files = functions | module.functions.readers, files
        for name, variable in [*module.globals.items()]:
            if isinstance(variable, Variable) and variable.linkage and name in defined:
                module.globals[name] = defined[name]
    return modules


def _variables(text: str) -> list[Variable]:
    """Returns what a declaration declares. `%r<9>` is one variable, which stands for all nine registers."""
    if not (declaration := _DECLARATION.fullmatch(text)):
        return []
    words = re.findall(r"\.(\w+)", declaration["words"])
    space = next((word for word in words if word in _SPACES), "")
    type_name = next((word for word in words if re.fullmatch(r"pred|(b|u|s|b?f)\d+(x2)?", word)), "")
    if not (space and type_name):
        return []  # such as a texture; whatever uses it is refused
    width = next((int(word[1:]) for word in words if word in ("v2", "v4")), 1)
    # After .ptr, an alignment is that of what the parameter points at.
    aligned = re.search(r"\.align\s+(\d+)", declaration["words"].partition(".ptr")[0])
    alignment = int(aligned[1]) if aligned else max(1, width * bits_of(type_name) // 8)
    values = re.findall(r"[^\s,{}]+", declaration["values"] or "")
    found, linkage = [], next((word for word in words if word in ("visible", "weak", "common", "extern")), "")
    for name in declaration["names"].split(","):
        count = math.prod(int(extent or len(values)) for extent in re.findall(r"\[\s*(\d*)\s*\]", name))
        bare = re.sub(r"\s|\[.*", "", re.sub(r"<.*>", "<>", name))
        found.append(Variable(bare, space, type_name, width * count, alignment, values, width, linkage=linkage))
    return found
