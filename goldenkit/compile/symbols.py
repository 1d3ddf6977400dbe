"""The names that a C++ compiler gives to functions and variables."""

import re
from functools import cache

from goldenkit.core.processes import run_tool


def source_name(symbol: str) -> str:
    if not (symbol := _without_file(symbol)).startswith("_Z"):
        return symbol
    name, rest = "", symbol[2:].removeprefix("N")
    while length := re.match(r"L?(\d+)", rest):
        end = length.end() + int(length[1])
        name, rest = rest[length.end() : end], rest[end:]
    return name if rest in ("", "E") else ""


def _without_file(symbol: str) -> str:
    """With -rdc, a static name starts with a made-up name of its file."""
    static = re.match(r"__nv_static_(\d+)_", symbol)
    return symbol[static.end() + int(static[1]) + 1 :] if static else symbol


def stable_name(symbol: str) -> str:
    """Returns a symbol without the parts that the compiler makes up, which differ between two builds of one file."""
    symbol = _without_file(symbol)
    if not (made_up := re.search(r"(\d+)(?=_INTERNAL_|_GLOBAL__N_)", symbol)):
        return symbol
    return symbol[: made_up.start()] + stable_name(symbol[made_up.end() + int(made_up[1]) :])


_LONGEST_NAME = 80


@cache
def demangled(symbol: str) -> str:
    """Returns a function's name without its parameters, and without template arguments that would fill a page."""
    symbol = _without_file(symbol)
    name = run_tool("c++filt", "--no-params", symbol).stdout.strip() or symbol
    return name if len(name) <= _LONGEST_NAME else f"{name.partition('<')[0]}<...>"
