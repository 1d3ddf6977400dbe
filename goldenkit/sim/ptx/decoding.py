"""Turns each statement into the engine's instructions. A form that is not listed is refused, never guessed at."""

import re
from collections.abc import Callable, Container, Sequence
from functools import cache

from goldenkit.sim.engine import abi
from goldenkit.sim.engine import library as engine
from goldenkit.sim.ptx import accesses, asynchrony, matrices
from goldenkit.sim.ptx.desugaring import desugar
from goldenkit.sim.ptx.emitter import Emitter, UnknownFormError, elements
from goldenkit.sim.ptx.forms import (
    BARRIERS,
    COLLECTIVES,
    CONTROL,
    FENCES,
    REGISTER_CHANGES,
    WITHOUT_EFFECT,
    Name,
    as_listed,
    find_form,
    split_name,
)
from goldenkit.sim.ptx.linking import Image
from goldenkit.sim.ptx.opcodes import OPCODES, Family
from goldenkit.sim.ptx.operands import SINK, literal
from goldenkit.sim.ptx.parser import Function, Statement, Variable, bits_of


def decode(image: Image, refuse: Callable[[Statement, str], Exception]) -> list[abi.Function]:
    """Fills the image with the kernel and all that it calls. `refuse` makes the error for what is not known."""
    functions = [_decode_function(image, function, refuse) for function in image.functions]
    image.lay_out_shared()
    return functions


def _decode_function(image: Image, function: Function, refuse: Callable[[Statement, str], Exception]) -> abi.Function:
    desugar(function)
    entry, first_register = len(image.code), len(image.storage.registers)
    out, starts = Emitter(image, function), []
    for out.statement in (*function.statements, Statement("ret", [], "", image.module.globals, ())):
        starts.append(len(image.code))
        try:
            _decode_statement(out, split_name(out.statement.form), out.statement.operands)
        except UnknownFormError as error:
            raise refuse(out.statement, str(error)) from None
        out.end_statement(len(starts) - 1)
    if len(image.code) > abi.MOST_INSTRUCTIONS:
        raise refuse(function.statements[0], f"the {abi.MOST_INSTRUCTIONS:,} or more that go with it")
    for instruction, label in out.branches:
        instruction.offset = starts[label.statement]
    registers, first_slot = image.storage.registers[first_register:], len(image.slots)
    if function is not image.kernel:
        _add_slots(out, [function.result, *function.parameters])
    image.slots += registers
    size = 32 * sum(register.size for register in registers)
    return abi.Function(entry, out.frame_size, out.frame, len(image.slots) - len(registers), size, first_slot)


def _decode_statement(out: Emitter, name: Name, operands: list[str]) -> None:
    if name.opcode not in OPCODES:
        raise UnknownFormError
    if as_listed(out.statement.form) not in WITHOUT_EFFECT:
        _DECODERS[OPCODES[name.opcode].family](out, name, operands)


def _listed(out: Emitter, forms: Container[str]) -> str:
    if (form := as_listed(out.statement.form)) not in forms:
        raise UnknownFormError
    return form


def _arithmetic(out: Emitter, name: Name, operands: list[str]) -> None:
    form = out.statement.form
    if form == "mov.b128":
        _copy_halves(out, *map(out.halves, operands))
    elif name.opcode == "mov" and "{" in "".join(operands):
        _repack(out, name, operands)
    elif form == "add.u64" and operands[1] == "%SP" and (size := out.local_sizes.get(operands[2])):
        sources = (out.value(text, "u64") for text in (*operands[1:], str(size)))
        out.emit("bounded", [out.register(operands[0]), *sources])
    elif known := find_form(name):
        _compute(out, name, operands, known.name, known.operands)
    else:
        raise UnknownFormError


def _compute(out: Emitter, name: Name, operands: list[str], form: str, types: tuple[str, ...]) -> None:
    if len(operands) != len(types):
        raise UnknownFormError
    target, _, second = operands[0].partition("|")
    # On a GPU such a shift heeds only 16 bits of a number, though all 32 of a register.
    if name.opcode in ("shl", "shr") and bits_of(types[0]) == 16 and (distance := literal(operands[2], "u32")):
        operands = [*operands[:2], str(distance & 0xFFFF)]
    # The assembler makes -1 of a signed field that it knows to start past the last bit. PTX says the sign's copies.
    if form == "bfe.s32" and (literal(operands[2], "u32") or 0) & 0xFF > 31 and literal(operands[3], "u32"):
        operands = [operands[0], "-1", *operands[2:]]
    sources = [*map(out.value, operands[1:], types[1:])]
    if name.opcode == "mov" and out.skips_copy(*sources):
        return
    places = [out.register(target), *sources]
    other = out.register(second or "_")
    if "cc" in name.modifiers or name.opcode in ("addc", "subc", "madc"):
        other = out.image.storage.register((out.function, "carry"))
    # A register may be wider than its type, which the handlers for whole forms do not allow for.
    fits = all(bool(place & abi.WIDE) == (bits_of(kind) == 64) for place, kind in zip(places, types, strict=True))
    modifiers = {*name.modifiers, "moves"} if name.opcode == "mov" else name.modifiers
    out.emit(_handler(form, fits and not second), places, modifiers, name.types, second=other)


@cache
def _handler(form: str, whole: bool) -> str:
    """`whole` allows a handler that is made for the whole form. Signs and kinds mean nothing to some of those."""
    name = split_name(form)
    family = ".".join([name.opcode, *(name.modifiers & {"cc", "pack"} or [("float" if "f" in name.types[0] else "")])])
    untyped = re.sub(r"^(mov|selp)\.[usf]", r"\1.b", re.sub(r"^(add|sub|mul\.lo|mad\.lo)\.u", r"\1.s", form))
    return next(filter(engine.load_engine().handler, ([untyped] if whole else []) + [family, name.opcode]))


def _copy_halves(out: Emitter, targets: list[int], sources: list[int]) -> None:
    for places in zip(targets, sources, strict=True):
        out.emit("mov", places, ["moves"])


def _repack(out: Emitter, name: Name, operands: list[str]) -> None:
    targets, sources = map(elements, operands)
    if name.modifiers or min(len(targets), len(sources)) > 1:
        raise UnknownFormError
    kind = f"b{bits_of(name.types[0]) // len(sources)}"
    places = [*map(out.register, targets), *(out.value(source, kind) for source in sources)]
    handler, roles = ("pack", ["moves"]) if len(targets) == 1 else ("unpack", ["moves", "loads"])
    out.emit(handler, places, roles, name.types, count=len(places) - 1)


def _collective(out: Emitter, name: Name, operands: list[str]) -> None:
    if out.statement.form == "activemask.b32":
        out.emit("activemask", [out.register(operands[0])])
        return
    number = COLLECTIVES[_listed(out, COLLECTIVES)]
    target, *sources = operands if name.types or name.opcode == "elect" else ["_", *operands]
    first, _, second = target.partition("|")
    types = name.types or ("u32",)
    places = [out.register(first), out.value(sources[0], types[0]), *map(out.value, sources[1:])]
    fields = {
        "offset": number,
        "count": len(sources),
        "second": out.register(second or "_"),
    }
    out.emit("collect", places, name.modifiers, types, **fields)


def _barrier(out: Emitter, name: Name, operands: list[str]) -> None:
    if name.modifiers & {"warp", "cluster"}:
        (_collective if "warp" in name.modifiers else asynchrony.decode)(out, name, operands)
        return
    _listed(out, BARRIERS)
    target, number, *count, vote = operands if "red" in name.modifiers else ["_", *operands, "0"]
    places = [out.register(target), out.value(number), out.value(count[0]) if count else SINK, out.value(vote, "pred")]
    out.emit("barrier", places, {*name.modifiers - {"aligned"}, *["counted"] * len(count)})


def _branch_by_index(out: Emitter, name: Name, operands: list[str]) -> None:
    _listed(out, CONTROL)
    targets = out.label(operands[1]).targets
    out.emit("brx", [out.value(operands[0])], offset=len(targets))
    for target in targets:
        out.branch(target)


def _call(out: Emitter, name: Name, operands: list[str]) -> None:
    _listed(out, CONTROL)
    result, callee, arguments, *_ = [*(["()"] if not operands[0].startswith("(") else []), *operands, "()"]
    passed = [out.variable(each) for each in (elements(result) or [""]) + elements(arguments)]
    is_indirect = bool(out.variable(callee))
    if not (is_indirect or out.image.function_number(callee)):
        raise UnknownFormError(callee)
    first = len(out.image.slots)
    _add_slots(out, passed)
    out.emit(
        "call",
        [out.value(callee, "u64"), out.frame],
        ["indirect"] if is_indirect else [],
        offset=first,
        count=len(passed) - 1,
    )


def _add_slots(out: Emitter, variables: Sequence[Variable | None]) -> None:
    for variable in variables:
        if variable and variable.space != "param":
            raise UnknownFormError(variable.name)
        out.image.slots.append(abi.Slot(out.offsets[variable], variable.size) if variable else abi.Slot())


def _branch(out: Emitter, name: Name, operands: list[str]) -> None:
    _listed(out, CONTROL)
    out.branch(operands[0])


def _end(out: Emitter, name: Name, operands: list[str]) -> None:
    _listed(out, CONTROL)
    out.emit("exit" if name.opcode == "ret" and out.function is out.image.kernel else name.opcode)


def _fence(out: Emitter, name: Name, operands: list[str]) -> None:
    _listed(out, FENCES)
    sides = name.modifiers & {"acquire", "release"} or {"acquire", "release"}
    out.emit("fence", modifiers={"proxy"} if "proxy" in name.modifiers else {*sides, *name.modifiers})


def _set_registers(out: Emitter, name: Name, operands: list[str]) -> None:
    _listed(out, REGISTER_CHANGES)
    out.emit("setmaxnreg", [int(operands[0], 0)], {*name.modifiers, "raw"})


_DECODERS: dict[Family, Callable[[Emitter, Name, list[str]], object]] = {
    Family.COMPUTE: _arithmetic,
    Family.LOAD: accesses.load,
    Family.STORE: accesses.store,
    Family.ATOMIC: accesses.atomic,
    Family.SPACE: accesses.change_space,
    Family.FENCE: _fence,
    Family.HINT: lambda out, *_: _listed(out, WITHOUT_EFFECT),
    Family.COLLECTIVE: _collective,
    Family.BARRIER: _barrier,
    Family.ASYNCHRONY: asynchrony.decode,
    Family.BRANCH: _branch,
    Family.BRANCH_BY_INDEX: _branch_by_index,
    Family.CALL: _call,
    Family.END: _end,
    Family.REGISTERS: _set_registers,
    Family.MATRIX_MOVE: matrices.move_matrices,
    Family.MMA: matrices.mma,
    Family.WMMA: matrices.wmma,
    Family.WGMMA: matrices.wgmma,
}
