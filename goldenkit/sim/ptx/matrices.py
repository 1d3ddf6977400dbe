"""Decodes the tensor cores' instructions."""

import re
from functools import cache

from goldenkit.sim.engine.abi import AsyncKind
from goldenkit.sim.ptx.emitter import Emitter, UnknownFormError, elements, type_number
from goldenkit.sim.ptx.forms import Name, split_name
from goldenkit.sim.ptx.matrix_forms import FRAGMENT_MOVES, MATRIX_MOVES, MMA, WGMMA, WMMA
from goldenkit.sim.ptx.parser import bits_of

_SHAPE = re.compile(r"\.m(\d+)n(\d+)k(\d+)")
_WHOLE_WARP = ("aligned", "raw")


@cache
def _known() -> set[Name]:
    return set(map(split_name, (*MMA, *WMMA, *FRAGMENT_MOVES, *MATRIX_MOVES, *WGMMA)))


def _shape(out: Emitter, form: str) -> tuple[int, int, int]:
    """Returns the statement's rows, columns and depth, if `form` is among those that are listed."""
    if split_name(form) not in _known() or not (found := _SHAPE.search(out.statement.form)):
        raise UnknownFormError
    return int(found[1]), int(found[2]), int(found[3])


def _values(out: Emitter, vector: str, kind: str) -> list[int]:
    return [out.value(each, kind if kind in ("f32", "f64") else "b32") for each in elements(vector)]


def _emit_product(
    out: Emitter,
    handler: str,
    name: Name,
    shape: tuple[int, ...],
    types: tuple[str, ...],
    places: list[int],
    **fields: int,
) -> None:
    d, a, b, c = types
    modifiers = {
        *_WHOLE_WARP,
        *{word.partition("::")[0] for word in name.modifiers} & {"sp", "satfinite"},
        *(["proxy"] if handler == "wgmma" else []),
    }
    operands = [*shape, bits_of(a), type_number(b), type_number(c)]
    out.emit(handler, operands, modifiers, (d, a), offset=out.listing(places), **fields)


def mma(out: Emitter, name: Name, operands: list[str]) -> None:
    shape, (d, *sources) = _shape(out, out.statement.form), operands
    kinds = (*name.types[1:], "b32", "b32")
    places = [place for source, kind in zip(sources, kinds, strict=False) for place in _values(out, source, kind)]
    _emit_product(out, "mma", name, shape, name.types, [*map(out.register, elements(d)), *places])


def wmma(out: Emitter, name: Name, operands: list[str]) -> None:
    if "mma" not in name.modifiers:
        _move_fragment(out, name, operands)
        return
    rows, columns, depth = _shape(out, re.sub(r"\.(row|col)\b", "", out.statement.form))
    _, a, _, c = types = name.types if len(name.types) == 4 else (name.types[0], "f16", "f16", name.types[1])
    # A fragment of halves holds its matrix more than once.
    factors = [_values(out, operands[n], a)[: _registers(lines, depth, a)] for n, lines in ((1, rows), (2, columns))]
    sums, addends = [*map(out.register, elements(operands[0]))], _values(out, operands[3], c)
    first, second = factors[::-1] if _is_transposed(rows, columns) else factors
    # A GPU sums tf32 in two steps.
    steps = [(first[2 * n : 2 * n + 2], second[n::2]) for n in range(2)] if a == "tf32" else [(first, second)]
    shape = (max(rows, columns), min(rows, columns), depth // len(steps))
    for first, second in steps:
        _emit_product(out, "mma", name, shape, types, [*sums, *first, *second, *addends])
        addends = sums


def _is_transposed(rows: int, columns: int) -> bool:
    """A GPU holds a wide tile as the tall one that is its transpose, with a and b in each other's place."""
    return columns > rows


def _registers(lines: int, length: int, kind: str) -> int:
    return lines * length * min(bits_of(kind), 32) // 1024


def _move_fragment(out: Emitter, name: Name, operands: list[str]) -> None:
    rows, columns, depth = _shape(out, re.sub(r"\.(global|shared(::cta)?)\b", "", out.statement.form))
    (kind,), (role,) = name.types, name.modifiers & {*"abcd"}
    lines, length = {"a": (rows, depth), "b": (columns, depth)}.get(role, (rows, columns))
    is_load, is_crosswise = role != "d", ("row" if role == "b" else "col") in name.modifiers
    vector, address = operands[:2] if is_load else operands[1::-1]
    stride = operands[2] if len(operands) > 2 else str(lines if is_crosswise else length)
    registers = [*map(out.register, elements(vector))] if is_load else _values(out, vector, kind)
    if _is_transposed(rows, columns) and role in "cd":
        lines, length, is_crosswise = length, lines, not is_crosswise
    count, run = _registers(lines, length, kind), max(32 // bits_of(kind), 1) if role in "ab" else 2
    listing = out.listing([out.pointer(address), out.value(stride), *registers[:count]])
    modifiers = {
        *_WHOLE_WARP,
        *(["trans"] if is_crosswise else []),
        *(["shared"] if "shared" in out.statement.form else []),
    }
    layout = [lines, length, bits_of(kind), run, int(role == "b" and not _is_transposed(rows, columns))]
    out.emit("wmma.load" if is_load else "wmma.store", layout, modifiers, offset=listing)
    for number in range(count, len(registers)):
        out.emit("mov.b32", [registers[number], registers[number % count]], ["moves"])


def move_matrices(out: Emitter, name: Name, operands: list[str]) -> None:
    if name not in _known():
        raise UnknownFormError
    modifiers = {*_WHOLE_WARP, *name.modifiers & {"trans"}}
    if name.opcode == "movmatrix":
        out.emit(name.opcode, [out.register(operands[0]), out.value(operands[1])], modifiers)
        return
    vector, address = operands if name.opcode == "ldmatrix" else operands[::-1]
    (base, offset), registers = out.address(address), _values(out, vector, "b32")
    if name.opcode == "ldmatrix":
        modifiers.add("loads")
    out.emit(name.opcode, [base, *registers], modifiers, offset=offset, count=len(registers))


def wgmma(out: Emitter, name: Name, operands: list[str]) -> None:
    if name.modifiers == {"commit_group", "sync", "aligned"}:
        out.emit("commit", [AsyncKind.PRODUCT], ["raw"])
    elif name.modifiers == {"fence", "sync", "aligned"}:
        out.emit("wgmma.fence", (), ["raw"])
    elif name.modifiers == {"wait_group", "sync", "aligned"}:
        out.emit("wgmma.wait_group", [AsyncKind.PRODUCT, int(operands[0], 0)], _WHOLE_WARP)
    else:
        _, columns, depth = _shape(out, re.sub(r"m64n\d+k", "m64nNk", out.statement.form))
        sums, a, b, keeps, *rest = operands
        in_registers = a.startswith("{")
        scales, transposes = rest[:2] or ["1", "1"], ["0", "0", *rest[2:]][-2:]
        extras = [out.value(b, "u64"), out.value(keeps, "pred"), *map(out.value, (*scales, *transposes))]
        first = _values(out, a, "b32") if in_registers else [out.value(a, "u64")]
        places, types = [*map(out.register, elements(sums)), *extras, *first], (*name.types, name.types[0])
        _emit_product(out, "wgmma", name, (16, columns, depth), types, places, count=in_registers)
