"""Decodes the instructions that touch or order memory, or change an address's state space."""

import re
from collections.abc import Iterable

from goldenkit.sim.engine.abi import WIDE
from goldenkit.sim.ptx.dataflow import dataflow_of
from goldenkit.sim.ptx.emitter import Emitter, UnknownFormError, elements
from goldenkit.sim.ptx.forms import ATOMICS, SPACE_CHANGES, SPACE_TESTS, TRANSFERS, Name, split_name
from goldenkit.sim.ptx.parser import bits_of

_SPACES = {
    "global",
    "shared",
    "shared::cta",
    "shared::cluster",
    "local",
    "const",
    "param",
    "param::entry",
    "param::func",
}
_STRONG = {"volatile", "relaxed", "acquire", "release", "acq_rel", "cg", "cv"}
_HINT = re.compile(r"weak|cta|cluster|gpu|sys|nc|c[as]|lu|w[bt]|L[12]::\w+")
_TRANSFERS, _ATOMICS = ({split_name(f"_.{name}")[1:] for name in names} for names in (TRANSFERS, ATOMICS))


def load(out: Emitter, name: Name, operands: list[str]) -> None:
    (base, offset, modifiers), kind = _access(out, name, operands[1], _TRANSFERS), name.types[0]
    targets = out.halves(operands[0]) if kind == "b128" else [*map(out.register, elements(operands[0]))]
    handler = f"ld.{kind if kind in ('s8', 's16', 's32') else f'u{min(bits_of(kind), 64)}'}"
    handler = _in_frame(out, handler, base, offset, len(targets))
    out.emit(handler, [*targets, base], {*modifiers, "loads"}, offset=offset, count=len(targets))


def store(out: Emitter, name: Name, operands: list[str]) -> None:
    (base, offset, modifiers), kind = _access(out, name, operands[0], _TRANSFERS), name.types[0]
    sources = out.halves(operands[1]) if kind == "b128" else [out.value(each, kind) for each in elements(operands[1])]
    handler = _in_frame(out, f"st.u{min(bits_of(kind), 64)}", base, offset, len(sources))
    out.emit(handler, [base, *sources], {*modifiers, "stores"}, offset=offset, count=len(sources))


def _in_frame(out: Emitter, handler: str, base: int, offset: int, count: int) -> str:
    """Returns the quicker handler for a word whose place in the frame needs no check, and otherwise the one given."""
    size = {"u32": 4, "u64": 8}.get(handler[3:])
    is_safe = size and base == out.frame and count == 1 and 0 <= offset <= out.frame_size - size and not offset % size
    return handler.replace(".", ".frame.") if is_safe else handler


def atomic(out: Emitter, name: Name, operands: list[str]) -> None:
    target, address, *sources = (["_"] if name.opcode == "red" else []) + operands
    (base, offset, modifiers), kind = _access(out, name, address, _ATOMICS), name.types[0]
    if dataflow_of(out.function).is_used(out.statement):
        modifiers.add("used")
    if modifiers & {"v2", "v4", "v8"}:
        modifiers.add("only_global")
    del sources[2 if "cas" in modifiers else 1 :]  # a cache's policy may follow
    if kind == "b128":
        places = [*out.halves(target), base, *(half for source in sources for half in out.halves(source))]
        out.emit("atom.b128", places, modifiers, offset=offset)
        return
    values = elements(sources[0])
    handler = f"atom.add.{bits_of(kind)}" if "add" in modifiers and kind[0] in "su" else "atom"
    for number, (result, value) in enumerate(zip(elements(target) * len(values), values, strict=False)):
        places = [out.register(result), base, *(out.value(source, kind) for source in (value, *sources[1:]))]
        fields = {"offset": offset + number * bits_of(kind) // 8, "count": 1 if number else len(values)}
        out.emit(handler, places, modifiers, name.types, **fields)


def change_space(out: Emitter, name: Name, operands: list[str]) -> None:
    is_test = name.opcode == "isspacep"
    if out.statement.form not in (SPACE_TESTS if is_test else SPACE_CHANGES):
        raise UnknownFormError
    spaces = _spaces(name.modifiers)
    handler = (
        name.opcode + (".to" if "to" in name.modifiers else "")
        if is_test or spaces & {"shared", "local"}
        else "mov.b64"
    )
    places = [out.register(operands[0]), out.value(operands[1], "u64")]
    if handler == "cvta" and "local" in spaces and all(place & WIDE for place in places):
        handler += ".local"
    modifiers = {*spaces, *(["any_block"] if "shared::cluster" in name.modifiers else [])}
    out.emit(handler, places, modifiers)


def _spaces(modifiers: Iterable[str]) -> set[str]:
    return {word.partition("::")[0] for word in modifiers if word in _SPACES}


def _access(
    out: Emitter, name: Name, address: str, known: set[tuple[frozenset[str], tuple[str, ...]]]
) -> tuple[int, int, set[str]]:
    """Returns the base and the offset of an access, and the modifiers that the engine heeds."""
    own = frozenset(word for word in name.modifiers - _SPACES - _STRONG if not _HINT.fullmatch(word))
    if (own, name.types) not in known:
        raise UnknownFormError
    base, offset = out.address(address)
    variable = out.variable(re.split(r"[+\]]", address[1:])[0])
    spaces = {"local"} if base == out.frame else _spaces({*name.modifiers, variable.space if variable else ""})
    return base, offset, {*own, *spaces, *_ordering(out, name)}


def _ordering(out: Emitter, name: Name) -> set[str]:
    if name.opcode not in ("atom", "red") and not name.modifiers & _STRONG:
        return set()
    words = {"strong", *name.modifiers & {"cta", "acquire", "release"}}
    if "acq_rel" in name.modifiers:
        words |= {"acquire", "release"}
    is_atomic_load = name.opcode == "ld" and name.modifiers & {"relaxed", "acquire"}
    if is_atomic_load or dataflow_of(out.function).is_waited_for(out.statement):
        words.add("listens")
    return words
