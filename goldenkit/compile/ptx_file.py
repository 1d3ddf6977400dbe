"""Takes a kernel from a file of PTX, as other compilers and people write them."""

import math
import re
from collections.abc import Collection

from goldenkit.compile.cubin import Cubin
from goldenkit.compile.signature import Parameter, signature_in_ptx
from goldenkit.compile.source import KernelSource, bare_name
from goldenkit.compile.symbols import demangled
from goldenkit.core.errors import CompileError
from goldenkit.core.files import shown
from goldenkit.core.words import listed

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?")
_TYPE = re.compile(r"\.([bsuf])(\d+)\b")
_POSITION = re.compile(r"^[ \t]*\.(loc|file)\b.*", re.MULTILINE)
_INSTRUCTION = re.compile(r"\s*(@!?[%\w$]+\s+)?[a-z][\w.:]*[\s;]")


def read_ptx(source: KernelSource) -> Cubin:
    """The name is a symbol, or a C++ name that only one of the symbols stands for."""
    text = _COMMENT.sub(lambda found: "\n" * found[0].count("\n"), source.texts[source.path.resolve()])
    entries = dict(_ENTRY.findall(text))
    if len(symbols := _symbols_named(source.name, entries)) != 1:
        known = f"It has {listed(entries)}." if entries else "It has no .entry; is it PTX?"
        raise CompileError(f"{shown(source.path)} has no single kernel named {source.name}. {known}")
    variable = signature_in_ptx([_parameter(each) for each in entries[symbols[0]].split(",") if each.strip()])
    return Cubin(symbols[0], b"", f"{_with_own_lines(text, source)}\n{variable}\n")


def _symbols_named(name: str, symbols: Collection[str]) -> list[str]:
    if name in symbols:
        return [name]
    named = [symbol for symbol in symbols if name in (demangled(symbol), bare_name(demangled(symbol)))]
    # Numba follows a name with tags of its own.
    return named or [symbol for symbol in symbols if f"{len(name)}{name}B" in symbol]


def _parameter(declaration: str) -> Parameter:
    letter, bits = next(iter(_TYPE.findall(declaration)), ("b", "64"))
    size = int(bits) // 8
    if extents := re.findall(r"\[\s*(\d+)\s*\]", declaration):
        size *= math.prod(map(int, extents))
        return Parameter(False, "struct", size, size)
    return Parameter(False, {"f": "float", "b": "bits"}.get(letter, "integer"), size, size)


def _with_own_lines(text: str, source: KernelSource) -> str:
    """Has findings name the lines of this file, which is the only one that is known to be there."""
    if re.search(r"\.target.*debug", text):
        return text
    lines, starts_statement = [], False
    for number, line in enumerate(_POSITION.sub("", text).split("\n"), 1):
        lines.append(f".loc 1 {number} 0\n{line}" if starts_statement and _INSTRUCTION.match(line) else line)
        starts_statement = line.rstrip().endswith((";", "{", "}", ":")) if line.strip() else starts_statement
    name = "".join(f"\\{byte:03o}" for byte in bytes(source.path.resolve()))
    return "\n".join([*lines, f'.file 1 "{name}"'])
