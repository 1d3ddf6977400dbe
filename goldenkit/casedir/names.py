"""Pairs goldens with outputs by name, in the folders that C++ harnesses leave."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from goldenkit.formats.tensorfile import SUFFIXES

NamePair: TypeAlias = tuple[str | None, str | None]  # a golden and its output

_ENDING = f"(?:{'|'.join(map(re.escape, SUFFIXES))})"
_GOLDEN = re.compile(rf"golden(?:_output)?((?:[_\d-][^.]*)?){_ENDING}")
_OUTPUT = re.compile(rf"output((?:[_\d-][^.]*)?){_ENDING}")
_INPUT = re.compile(rf"(?:(?:src|input)(?:[_\d-][^.]*)?|x\d*_gm){_ENDING}")
_TELLING = re.compile(rf".*(?:golden|output|expect|actual|result).*{_ENDING}")
# What a harness may call its one output, beside a plain golden.bin.
_ONLY_OUTPUT = ("", "_z")


def is_given(name: str) -> bool:
    """An input or a golden."""
    return bool(_GOLDEN.fullmatch(name) or _INPUT.fullmatch(name))


def is_input(name: str) -> bool:
    return bool(_INPUT.fullmatch(name))


def is_compared(name: str) -> bool:
    """A golden or an output."""
    return bool(_GOLDEN.fullmatch(name) or _OUTPUT.fullmatch(name))


def is_near_miss(name: str) -> bool:
    """Sounds like a golden or an output, but is not named as one."""
    return bool(_TELLING.fullmatch(name)) and not is_compared(name)


def pair_names(names: Iterable[str]) -> list[NamePair]:
    """Goldens and outputs, from folded names. Each appears at least once, if need be with no partner."""
    goldens: dict[str, list[str]] = {}
    outputs: dict[str, list[str]] = {}
    for name in sorted(names):
        for pattern, found in ((_GOLDEN, goldens), (_OUTPUT, outputs)):
            if match := pattern.fullmatch(name):
                found.setdefault(match[1], []).append(name)
    partners = {key: [key] for key in goldens if key in outputs}
    if "" in goldens:
        partners[""] = [key for key in _ONLY_OUTPUT if key in outputs and (not key or key not in goldens)]
    if len(goldens) == len(outputs) == 1 and "" in (*goldens, *outputs):
        partners = {key: [*outputs] for key in goldens}
    pairs: list[NamePair] = []
    for key, files in goldens.items():
        matched = [name for other in partners.get(key, ()) for name in outputs[other]]
        pairs += [(files[0], name) for name in matched] or [(files[0], None)]
        pairs += [(other, next(iter(matched), None)) for other in files[1:]]
    paired = {name for _, name in pairs}
    return pairs + [(None, name) for files in outputs.values() for name in files if name not in paired]
