"""Turns each `tex` instruction into calls of texture.cu."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from goldenkit.compile.source import KernelSource
from goldenkit.core.structs import replace
from goldenkit.sim.ptx.parser import Function, Module, Statement, Variable

FETCH = "gk_texture"
_FORM = re.compile(r"tex\.([12])d\.v4\.[fsu]32\.([fs])32")
_OPERANDS = re.compile(r"\{([^|]*)\} \[([^,]+),\{?([^{}]*)\}?\]")
_SPARE = {"tex$handle$": "b64", "tex$x$": "b32", "tex$y$": "b32", "tex$how$": "b32"}


@cache
def fetching_function() -> Function:
    """It has no lines of its own, so a finding names the line of the fetch."""
    from goldenkit.compile.compiling import compile_cubin  # probe loads this module without NVIDIA's packages

    source = KernelSource.parse(Path(__file__).parent, "texture.cu", "keeper", "-arch=compute_90")
    return Module(re.sub(r"(?m)^\s*\.loc\b.*", "", compile_cubin(source, "90").ptx)).functions[FETCH]


def is_fetch(statement: Statement) -> bool:
    return bool(_FORM.fullmatch(statement.form) and _OPERANDS.fullmatch(" ".join(statement.operands)))


def as_calls(fetch: Statement, mentions: Counter[str]) -> Iterator[Statement]:
    """A fetch always names four registers. Those that `mentions` counts only once are never read."""
    ((axes, kind),), ((targets, handle, place),) = (
        _FORM.findall(fetch.form),
        _OPERANDS.findall(" ".join(fetch.operands)),
    )
    for name, bits in _SPARE.items():
        fetch.scope.maps[-2].setdefault(name, Variable(name, "reg", bits, 1, 8, []))
    x, y = (*place.split(",")[: int(axes)], "0")[:2]
    yield replace(fetch, form="mov.b64", operands=["tex$handle$", handle])
    yield from (replace(fetch, form="mov.b32", operands=[*pair]) for pair in (("tex$x$", x), ("tex$y$", y)))
    for channel, target in enumerate(targets.split(",")):
        if mentions[target] > 1:
            how = channel | (4 if kind == "f" else 0) | (8 if axes == "2" else 0)
            yield replace(fetch, form="mov.b32", operands=["tex$how$", str(how)])
            yield replace(fetch, form="call", operands=[f"({target})", FETCH, f"({','.join(_SPARE)})"])
