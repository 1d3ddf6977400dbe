"""Reads the text of a PTX module into its variables, functions and statements."""

import math
import re
from collections import ChainMap
from functools import cache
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


@cache
def bits_of(type_name: str) -> int:
    """Returns the width of a PTX type, such as 32 for f16x2."""
    if not (match := re.fullmatch(r"(?:[a-z]+(\d+)|e\dm\d)(x2)?", type_name)):
        return 1
    return int(match[1] or 8) * (2 if match[2] else 1)


class Module:
    def __init__(self, text: str) -> None:
        self.text, self.is_unoptimised, self._declared = text, False, 0
        self.files: dict[int, str] = {}
        self.functions: dict[str, Function] = {}  # those with a body
        self.globals: Scope = ChainMap()
        self._scope, self._function = self.globals, Function("", None, [], "")
        self._place: Place = ()
        self._column = 0
        self._places: dict[tuple[str, ...], Place] = {}
        self._label = Label(0)
        for piece in _PIECE.finditer(_COMMENT.sub(lambda found: found[1] or " ", _DEBUGGING_DATA.sub("", text))):
            if piece.lastgroup and (part := piece[piece.lastgroup].strip()):
                getattr(self, f"_read_{piece.lastgroup}")(part)

    def _read_line(self, text: str) -> None:
        if text.startswith(".file"):
            self.files |= files_named_in(text)
        elif text.startswith(".target"):
            self.is_unoptimised = "debug" in text
        elif text.startswith(".loc"):
            here, *caller = re.findall(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)\s+(\d+)", text)
            outer = self._places.get(caller[0], ((int(caller[0][0]), int(caller[0][1])),)) if caller else ()
            self._place = self._places[here] = ((int(here[0]), int(here[1])), *outer)
            self._column = int(here[2])

    def _read_header(self, text: str) -> None:
        if not (header := _HEADER.fullmatch(text)):
            raise UnsupportedError(f"the sim backend cannot read this PTX: {text}")
        result, parameters = (
            [variable for part in (header[name] or "").split(",") for variable in _variables(part.strip())]
            for name in ("result", "parameters")
        )
        is_kernel = ".entry" in text.partition("(")[0]
        self._function = Function(header["name"], result[0] if result else None, parameters, header["rest"], is_kernel)
        self._place = ()

    def _read_brace(self, brace: str) -> None:
        if brace == "}":
            self._scope = self._scope.parents
            return
        self._scope = self._scope.new_child()
        if len(self._scope.maps) == 2:
            function = self.functions[self._function.name] = self._function
            self._scope.update({each.name: each for each in (function.result, *function.parameters) if each})

    def _read_label(self, name: str) -> None:
        self._scope[name] = self._label = Label(len(self._function.statements))

    def _read_statement(self, text: str) -> None:
        if text.startswith(".branchtargets"):
            self._label.targets = re.findall(r"[\w$]+", text)[1:]
        elif text.startswith((".pragma", ".callprototype", ".calltargets")):
            pass
        elif text.startswith("."):
            for variable in _variables(text):
                self._scope[variable.name] = variable
                variable.position = self._declared = self._declared + 1
                if variable.space in ("local", "param"):
                    self._function.frame.append(variable)
        elif instruction := _INSTRUCTION.fullmatch(text):
            operands = ["".join(operand.split()) for operand in _OPERAND.findall(instruction["operands"])]
            guard = "".join((instruction["guard"] or "").split())
            statement = Statement(instruction["form"], operands, guard, self._scope, self._place, self._column)
            self._function.statements.append(statement)
        else:
            raise UnsupportedError(f"the sim backend cannot read this PTX: {text}")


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
    found = []
    for name in declaration["names"].split(","):
        count = math.prod(int(extent or len(values)) for extent in re.findall(r"\[\s*(\d*)\s*\]", name))
        bare = re.sub(r"\s|\[.*", "", re.sub(r"<.*>", "<>", name))
        found.append(Variable(bare, space, type_name, width * count, alignment, values, width))
    return found
