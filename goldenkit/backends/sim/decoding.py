"""Turns each statement into the engine's instructions. A form that is not listed is refused, never guessed at."""

import re
from collections.abc import Callable, Sequence

from goldenkit.backends.sim import engine
from goldenkit.backends.sim.emitter import Emitter, UnknownFormError
from goldenkit.backends.sim.forms import Name, find_form, split_name
from goldenkit.backends.sim.linking import Image
from goldenkit.backends.sim.operands import SINK
from goldenkit.backends.sim.ptx import Function, Statement, Variable, bits_of

_SPACES = {"global", "shared", "shared::cta", "local", "const", "param", "param::entry", "param::func"}
_STRONG = {"volatile", "relaxed", "acquire", "release", "acq_rel", "cg", "cv"}
_HINTS = re.compile(r"weak|cta|gpu|sys|nc|c[as]|lu|w[bt]|L[12]::\w+|v[24]|noftz")
_ATOMICS = re.compile(
    r"(and|or|xor|exch|cas)\.b(32|64)|cas\.b16|(inc|dec)\.u32|(min|max)\.[us](32|64)|add\.([usf]32|[uf]64|b?f16(x2)?)"
)
# In the order of Collective in collectives.cpp.
_COLLECTIVES = (
    r"shfl\.sync\.(up|down|bfly|idx)\.b32",
    r"vote\.sync\.((all|any|uni)\.pred|ballot\.b32)",
    r"match\.(any|all)\.sync\.b(32|64)",
    r"redux\.sync\.((add|min|max)\.[us]32|(and|or|xor)\.b32)",
    r"bar\.warp\.sync",
)
_BARRIER = re.compile(r"bar(rier)?(\.cta)?\.(sync|arrive|red\.(popc|and|or))(\.aligned)?(\.u32|\.pred)?")
# Every store is seen at once, and kernels run one after another, so these have nothing to do.
_WITHOUT_EFFECT = re.compile(
    r"membar\.(cta|gl|sys)|fence(\.(sc|acq_rel|acquire|release))?\.(cta|gpu|sys)|nanosleep\.u32|prefetchu?\..*"
    r"|griddepcontrol\.(wait|launch_dependents)"
)


def decode(image: Image, refuse: Callable[[Statement, str], Exception]) -> list[engine.Function]:
    """Fills the image with the kernel and all that it calls. `refuse` makes the error for what is not known."""
    return [_decode_function(image, function, refuse) for function in image.functions]


def _decode_function(
    image: Image, function: Function, refuse: Callable[[Statement, str], Exception]
) -> engine.Function:
    entry, first_register = len(image.code), len(image.storage.registers)
    out, starts = Emitter(image, function), []
    for out.statement in (*function.statements, Statement("ret", [], "", image.module.globals, ())):
        starts.append(len(image.code))
        try:
            _decode_statement(out, split_name(out.statement.form), out.statement.operands)
        except UnknownFormError as error:
            raise refuse(out.statement, str(error)) from None
    for instruction, label in out.branches:
        instruction.offset = starts[label.statement]
    registers, first_slot = image.storage.registers[first_register:], len(image.slots)
    if function is not image.kernel:
        _add_slots(out, [function.result, *function.parameters])
    image.slots += registers
    size = 32 * sum(register.size for register in registers)
    return engine.Function(entry, out.frame_size, out.frame, len(image.slots) - len(registers), size, first_slot)


def _decode_statement(out: Emitter, name: Name, operands: list[str]) -> None:
    form = out.statement.form
    if name.opcode == "mov" and "{" in "".join(operands):
        _repack(out, name, operands)
    elif known := find_form(name):
        _compute(out, name, operands, known.name, known.operands)
    elif name.opcode in _DECODERS:
        _DECODERS[name.opcode](out, name, operands)
    elif _BARRIER.fullmatch(form):
        _barrier(out, name, operands)
    elif form == "activemask.b32":
        out.emit("activemask", [out.register(operands[0])])
    elif not _WITHOUT_EFFECT.fullmatch(form):
        _collective(out, name, operands)


def _compute(out: Emitter, name: Name, operands: list[str], form: str, types: tuple[str, ...]) -> None:
    if len(operands) != len(types):
        raise UnknownFormError
    target, _, second = operands[0].partition("|")
    places = [out.register(target), *map(out.value, operands[1:], types[1:])]
    other = out.register(second or "_")
    if "cc" in name.modifiers or name.opcode in ("addc", "subc", "madc"):
        other = out.image.storage.register((out.function, "carry"))
    # A register may be wider than its type, which the handlers for whole forms do not allow for.
    fits = all(bool(place & engine.WIDE) == (bits_of(kind) == 64) for place, kind in zip(places, types, strict=True))
    family = f"{name.opcode}.{'cc' if 'cc' in name.modifiers else 'float' if 'f' in name.types[0] else ''}"
    handlers = [form] * (fits and not second) + [family, name.opcode]
    out.emit(next(filter(engine.load_engine().handler, handlers)), places, name.modifiers, name.types, second=other)


def _elements(operand: str) -> list[str]:
    return operand.strip("{}()").split(",") if operand.strip("{}()") else []


def _repack(out: Emitter, name: Name, operands: list[str]) -> None:
    targets, sources = map(_elements, operands)
    if name.modifiers or bits_of(name.types[0]) > 64 or min(len(targets), len(sources)) > 1:
        raise UnknownFormError
    kind = f"b{bits_of(name.types[0]) // len(sources)}"
    places = [*map(out.register, targets), *(out.value(source, kind) for source in sources)]
    out.emit("pack" if len(targets) == 1 else "unpack", places, types=name.types, count=len(places) - 1)


def _access(out: Emitter, name: Name, address: str) -> tuple[int, int, set[str]]:
    """Returns the base and offset of an access to memory, and its state space and strength as modifiers."""
    base, offset = out.address(address)
    if len(name.types) != 1 or bits_of(name.types[0]) > 64:
        raise UnknownFormError
    if not all(map(_HINTS.fullmatch, name.modifiers - _SPACES - _STRONG)):
        raise UnknownFormError
    variable = out.variable(re.split(r"[+\]]", address[1:])[0])
    spaces = {word.partition("::")[0] for word in name.modifiers & _SPACES} | {variable.space if variable else ""}
    return base, offset, ({"local"} if base == out.frame else spaces) | {"strong" for _ in name.modifiers & _STRONG}


def _load(out: Emitter, name: Name, operands: list[str]) -> None:
    (base, offset, modifiers), kind = _access(out, name, operands[1]), name.types[0]
    targets = [*map(out.register, _elements(operands[0]))]
    handler = f"ld.{kind if kind in ('s8', 's16', 's32') else f'u{bits_of(kind)}'}"
    out.emit(handler, [*targets, base], modifiers, offset=offset, count=len(targets))


def _store(out: Emitter, name: Name, operands: list[str]) -> None:
    (base, offset, modifiers), kind = _access(out, name, operands[0]), name.types[0]
    sources = [out.value(source, kind) for source in _elements(operands[1])]
    out.emit(f"st.u{bits_of(kind)}", [base, *sources], modifiers, offset=offset, count=len(sources))


def _atomic(out: Emitter, name: Name, operands: list[str]) -> None:
    target, address, *sources = ["_"] * (name.opcode == "red") + operands
    operation = {word for word in name.modifiers if _ATOMICS.fullmatch(f"{word}.{name.types[0]}")}
    if len(operation) != 1 or name.modifiers & {"v2", "v4"}:
        raise UnknownFormError
    base, offset, modifiers = _access(out, name._replace(modifiers=name.modifiers - operation), address)
    places = [out.register(target), base, *(out.value(source, name.types[0]) for source in sources)]
    out.emit("atom", places, {*modifiers, *operation, "strong"}, name.types, offset=offset)


def _change_space(out: Emitter, name: Name, operands: list[str]) -> None:
    if not name.modifiers - {"to"} <= _SPACES or (name.opcode == "isspacep" and name.modifiers & {"const", "param"}):
        raise UnknownFormError
    windows = {word.partition("::")[0] for word in name.modifiers} & {"shared", "local"}
    handler = name.opcode + ".to" * ("to" in name.modifiers) if windows or name.opcode != "cvta" else "mov.u64"
    out.emit(handler, [out.register(operands[0]), out.value(operands[1], "u64")], windows)


def _collective(out: Emitter, name: Name, operands: list[str]) -> None:
    kinds = [number for number, pattern in enumerate(_COLLECTIVES) if re.fullmatch(pattern, out.statement.form)]
    if not kinds:
        raise UnknownFormError
    target, *sources = operands if name.types else ["_", *operands]
    first, _, second = target.partition("|")
    types = name.types or ("u32",)
    places = [out.register(first), out.value(sources[0], types[0]), *map(out.value, sources[1:])]
    fields = {"offset": kinds[0], "count": len(sources), "second": out.register(second or "_")}
    out.emit("collect", places, name.modifiers, types, **fields)


def _barrier(out: Emitter, name: Name, operands: list[str]) -> None:
    target, number, *count, vote = operands if "red" in name.modifiers else ["_", *operands, "0"]
    places = [out.register(target), out.value(number), out.value(count[0]) if count else SINK, out.value(vote, "pred")]
    out.emit("barrier", places, {*name.modifiers, *["counted"] * len(count)})


def _branch_by_index(out: Emitter, name: Name, operands: list[str]) -> None:
    targets = out.label(operands[1]).targets
    out.emit("brx", [out.value(operands[0])], offset=len(targets))
    for target in targets:
        out.branch(target)


def _call(out: Emitter, name: Name, operands: list[str]) -> None:
    result, callee, arguments, *_ = [*["()"] * (not operands[0].startswith("(")), *operands, "()"]
    passed = [out.variable(each) for each in (_elements(result) or [""]) + _elements(arguments)]
    is_indirect = bool(out.variable(callee))
    if not (is_indirect or out.image.function_number(callee)):
        raise UnknownFormError(callee)
    first = len(out.image.slots)
    _add_slots(out, passed)
    out.emit("call", [out.value(callee, "u64"), out.frame], ["any"] * is_indirect, offset=first, count=len(passed) - 1)


def _add_slots(out: Emitter, variables: Sequence[Variable | None]) -> None:
    for variable in variables:
        if variable and variable.space != "param":
            raise UnknownFormError(variable.name)
        out.image.slots.append(engine.Slot(out.offsets[variable], variable.size) if variable else engine.Slot())


_DECODERS: dict[str, Callable[[Emitter, Name, list[str]], object]] = {
    **dict.fromkeys(("ld", "ldu"), _load),
    **dict.fromkeys(("atom", "red"), _atomic),
    **dict.fromkeys(("cvta", "isspacep"), _change_space),
    **dict.fromkeys(("exit", "trap"), lambda out, name, _: out.emit(name.opcode)),
    "st": _store,
    "bra": lambda out, _, operands: out.branch(operands[0]),
    "brx": _branch_by_index,
    "call": _call,
    "ret": lambda out, _, __: out.emit("exit" if out.function is out.image.kernel else "ret"),
}
