"""Checks for the quicker ways that sim takes with some operands, and for the moves that it leaves out."""

import re

from checks import Asm

from goldenkit.sim.ptx import forms
from goldenkit.sim.ptx.parser import bits_of

WITH_NUMBERS = re.compile(
    r"(add|mul\.lo|mul\.wide|and|or|xor|shl|shr|setp\.(eq|ne|lt|le|gt|ge))\.[bsu](16|32|64)"
    r"|setp\.(eq|lt|le|gt|ge)\.f(32|64)|setp\.(neu|ltu|leu|gtu|geu)\.f32"
)
FLOAT_NUMBERS = {"f32": ("0f80000000", "0f3f800000", "0f7fc00000"), "f64": ("0d8000000000000000", "0d3ff0000000000000")}
# Each has two operands in %x0 and %x1, and leaves its result in %x9.
MOVES = {
    "whose source changes": "mov.b32 %x2, %x0; add.u32 %x0, %x0, %x1; xor.b32 %x9, %x2, %x0;",
    "of a move whose source changes": (
        "mov.b32 %x2, %x0; mov.b32 %x3, %x2; add.u32 %x0, %x0, %x1; xor.b32 %x9, %x3, %x0;"
    ),
    "whose source is not used again": (
        "add.u32 %x2, %x0, 1; mov.b32 %x3, %x2; mov.b32 %x4, %x3; mul.lo.u32 %x5, %x1, 3; mul.lo.u32 %x6, %x1, 5;"
        "add.u32 %x7, %x5, %x6; xor.b32 %x9, %x4, %x7;"
    ),
    "whose result changes": "mov.b32 %x2, %x0; add.u32 %x2, %x2, %x1; xor.b32 %x9, %x2, %x0;",
    "from a register with a name of its own": (
        ".reg .b32 own; mov.b32 own, %x0; mov.b32 %x2, own; add.u32 own, own, %x1; xor.b32 %x9, %x2, own;"
    ),
    "before a loop that changes its source": (
        "mov.b32 %x9, 0; and.b32 %x3, %x1, 3; mov.b32 %x2, %x0; add.u32 %x3, %x3, 1; again: add.u32 %x9, %x9, %x2;"
        "add.u32 %x0, %x0, 7; add.u32 %x4, %x3, -1; mov.b32 %x3, %x4; setp.ne.u32 %q0, %x4, 0; @%q0 bra again;"
    ),
    "that a later lap jumps over": (
        "mov.b32 %x9, 0; mov.b32 %x3, 0; again: add.u32 %x4, %x3, %x1; setp.ne.u32 %q0, %x3, 0; @%q0 bra over;"
        "mov.b32 %x2, %x4; add.u32 %x9, %x9, 1; over: add.u32 %x9, %x9, %x2; add.u32 %x3, %x3, 1;"
        "setp.lt.u32 %q1, %x3, 3; @%q1 bra again;"
    ),
}


def with_numbers(form):
    kind = form.operands[2]
    bits = bits_of(form.operands[1])
    numbers = FLOAT_NUMBERS.get(kind, (1, bits - 1, bits, 2 ** (bits_of(kind) - 1), -2))
    asm = Asm()
    first = asm.source(form.operands[1], 0)
    return asm.code(" ".join(f"{form.name} {asm.target(form.operands[0])}, {first}, {each};" for each in numbers))


def field_with_numbers(kind, given):
    """The assembler has other ways to extract a field whose place it knows, some of them past the last bit."""
    asm, bits = Asm(), bits_of(kind)
    value, other = asm.source(kind, 0), asm.source("u32", 1)
    fields = [(bits - 1, 4), (bits, 4), (bits + 8, 8), (255, 1), (bits - 4, 8), (0, bits + 8)]
    operands = (f"{other if given == 'length' else at}, {other if given == 'start' else size}" for at, size in fields)
    return asm.code(" ".join(f"bfe.{kind} {asm.target(kind)}, {value}, {each};" for each in operands))


def move(steps):
    asm = Asm()
    start = f"mov.b32 %%x0, {asm.source('b32', 0)}; mov.b32 %%x1, {asm.source('b32', 1)};"
    end = f"mov.b32 {asm.target('b32')}, %%x9;"
    return asm.code(f".reg .b32 %%x<10>; .reg .pred %%q<2>; {start} {steps.replace('%', '%%')} {end}")


def shortcut_checks():
    for form in forms.all_forms():
        if WITH_NUMBERS.fullmatch(form.name):
            yield f"{form.name} with numbers", with_numbers(form)
    for kind in ("s32", "u32", "s64"):
        for given in ("both", "start", "length"):
            yield f"bfe.{kind} with numbers for {given}", field_with_numbers(kind, given)
    swap = 'asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(x) : "r"(distance));'
    steps = f"keep(r, __shfl_xor_sync(~0u, x, distance)); {swap} x += threadIdx.x;"
    yield (
        "shfl.sync.bfly by one distance",
        f"u32 x = IN(2, 0).x; for (u32 distance = 0; distance < 35; ++distance) {{ {steps} }}",
    )
    # sim follows registers by their names throughout a kernel.
    for number, (name, steps) in enumerate(MOVES.items()):
        yield f"a move {name}", re.sub(r"%%([xq])", rf"%%\1{chr(ord('a') + number)}", move(steps))
