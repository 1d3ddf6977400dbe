"""A few lines of CUDA for every form of instruction that the sim backend accepts. Each leaves its result in `r`."""

import re

from operands import FLOATS, KINDS

from goldenkit.sim.ptx import forms
from goldenkit.sim.ptx.parser import bits_of

SPACES = {"": "cell", "global": "cell", "shared": "shared_cell", "local": "local_cell"}
# These only move bits. Elsewhere, which NaN a double becomes depends on the order that the assembler gives operands.
MOVES = ("mov", "selp", "slct", "copysign", "ld", "st")


def in_space(space, pointer):
    return f"__cvta_generic_to_{space.partition('::')[0]}({pointer})" if space else pointer


class Asm:
    """Builds one asm statement."""

    def __init__(self):
        self.before, self.after, self.outputs, self.inputs, self.declared, self.results = [], [], [], [], [], []

    def source(self, kind, place, count=1):
        if kind == "constant":
            return "0x6a"
        if kind == "pred":
            self.before.append(f".reg .pred p{place}; setp.ne.u32 p{place}, {self.given('r', f'PRED({place})')}, 0;")
            return f"p{place}"
        if kind == "b128":
            self.before.append(f".reg .b128 w{place}; mov.b128 w{place}, {self.source('b64', place, 2)};")
            return f"w{place}"
        bits, row = bits_of(kind), row_of(kind)
        parts = (self.given(letter(bits), f"part<{bits}>(IN({row}, {place}), {n})") for n in range(count))
        return vector(parts)

    def given(self, constraint, value):
        self.inputs.append(f'"{constraint}"({value})')
        return f"%<i{len(self.inputs) - 1}>"

    def target(self, kind, count=1, *, any_nan=False):
        name = f"o{len(self.outputs)}"
        if kind == "pred":
            self.before.append(f".reg .pred {name};")
            self.after.append(f"selp.u16 {self.target('b16')}, 1, 0, {name};")
            return name
        if kind == "b128":
            self.before.append(f".reg .b128 {name};")
            self.after.append(f"mov.b128 {self.target('b64', 2)}, {name};")
            return name
        if count > 1:
            return vector([self.target(kind, any_nan=any_nan) for _ in range(count)])
        self.declared.append(f"Register<{bits_of(kind)}> {name};")
        self.outputs.append(f'"={letter(bits_of(kind))}"({name})')
        self.results.append(f"one_nan({name})" if any_nan and kind == "f64" else name)
        return f"%{len(self.outputs) - 1}"

    def code(self, instruction):
        text = " ".join(["{", *self.before, instruction, *self.after, "}"])
        text = re.sub(r"<i(\d+)>", lambda found: str(len(self.outputs) + int(found[1])), text)
        asm = f'asm volatile("{text}" : {", ".join(self.outputs)} : {", ".join(self.inputs)} : "memory");'
        return " ".join([*self.declared, asm, *(f"keep(r, {result});" for result in self.results)])


def row_of(kind):
    scalar = kind.removesuffix("x2")
    return KINDS.index(scalar if scalar in FLOATS else f"b{min(bits_of(scalar), 64)}")


def letter(bits):
    return {8: "h", 16: "h", 32: "r", 64: "l"}[bits]


def vector(parts):
    parts = list(parts)
    return "{" + ", ".join(parts) + "}" if len(parts) > 1 else parts[0]


def computing(form):
    asm, name = Asm(), forms.split_name(form.name)
    target = asm.target(form.operands[0], any_nan=name.opcode not in MOVES)
    if name.opcode == "setp" and name.types[0] not in ("f16", "bf16"):
        target += f"|{asm.target('pred')}"
    if form.operands in (("u8", "bf16"), ("s8", "bf16")):  # these take no wider register
        asm.before.append(".reg .b8 byte;")
        asm.after.append(f"cvt.u16.u8 {target}, byte;")
        target = "byte"
    sources = [asm.source(kind, place) for place, kind in enumerate(form.operands[1:])]
    if name.opcode == "fns":  # its base is undefined past 31
        asm.before.append(f".reg .b32 base; and.b32 base, {sources[1]}, 31;")
        sources[1] = "base"
    family = "sub" if name.opcode.startswith("sub") else "add"
    if name.opcode in ("addc", "subc", "madc"):
        asm.before.append(f".reg .b32 t; {family}.cc.u32 t, {asm.source('b32', 3)}, 0x80000000;")
    if "cc" in name.modifiers:
        asm.after.append(f"{family}c.u32 {asm.target('b32')}, 0, 0;")
    return asm.code(f"{form.name} {', '.join([target, *sources])};")


def access(opcode, space, form, hint=""):
    """Starts a cell with the first operand, and keeps what the instruction returns and what it leaves there."""
    asm, kind, pointer = Asm(), form.rpartition(".")[2], SPACES[space.partition("::")[0]]
    count = int(found[1]) if (found := re.search(r"\bv(\d)", form)) else 1
    start = f"*{pointer} = IN({row_of(kind)}, 0);"
    operands = [asm.target(kind, count)] if opcode in ("ld", "ldu", "atom") else []
    operands.append(f"[{asm.given('l', in_space(space, pointer))}]")
    places = () if opcode.startswith("ld") else (1, 2) if "cas" in form else (1,)
    operands += [asm.source(kind, place, count) for place in places]
    name = ".".join(filter(None, (opcode, hint, space, form)))
    low = f"one_nan({pointer}->x)" if kind == "f64" and opcode not in MOVES else f"{pointer}->x"
    return name, f"{start} {asm.code(f'{name} ' + ', '.join(operands) + ';')} keep(r, {low}); keep(r, {pointer}->y);"


def accesses():
    for form in forms.TRANSFERS:
        yield from (access(opcode, space, form) for opcode in ("ld", "st") for space in SPACES)
    for form in forms.ATOMICS:
        spaces = ("", "global") if re.search(r"\bv\d", form) else ("", "global", "shared")
        opcodes = ("atom",) if form.startswith(("exch", "cas")) else ("atom", "red")
        yield from (access(opcode, space, form) for opcode in opcodes for space in spaces)
    hints = {
        (
            "ld",
            "u32",
        ): "weak volatile {relaxed,acquire}.{cta,cluster,gpu,sys} {ca,cg,cs,lu,cv} {L1::no_allocate,L2::128B}",
        ("st", "u32"): "weak volatile {relaxed,release}.{cta,cluster,gpu,sys} {wb,cg,cs,wt,L1::evict_last}",
        ("atom", "add.u32"): "{relaxed,acquire,release,acq_rel}.{cta,cluster,gpu,sys}",
    }
    for (opcode, form), patterns in hints.items():
        yield from (access(opcode, "global", form, hint) for hint in forms.expand(patterns))
        yield access(opcode, "shared::cta", form)


def collective(name):
    asm, kind = Asm(), name.rpartition(".")[2]
    if name == "bar.warp.sync":
        return exchange(asm.code(f"{name} {asm.given('r', 'HALVES')};"), "threadIdx.x ^ 1")
    if name == "elect.sync":
        return asm.code(f"{name} {asm.target('b32')}|{asm.target('pred')}, {asm.given('r', 'HALVES')};")
    target = asm.target("b32" if name.startswith("match") else kind)
    if name.startswith(("shfl", "match.all")):
        target += f"|{asm.target('pred')}"
    if name.startswith("shfl"):
        sources = [*(asm.source("b32", place) for place in range(3)), "-1"]
    else:
        sources = [asm.source("pred" if name.startswith("vote") else kind, 1), asm.given("r", "HALVES")]
    return asm.code(f"{name} {', '.join([target, *sources])};")


def exchange(meeting, other):
    return f"*shared_cell = IN(3, 0); {meeting} keep(r, shared_cells[{other}].x); __syncthreads();"


def barrier(name):
    asm = Asm()
    if "arrive" in name:
        wait = Asm().code("barrier.sync 1, 64;")
        return exchange(
            f"if (threadIdx.x < 32) {{ {asm.code(f'{name} 1, 64;')} }} else {{ {wait} }}", "threadIdx.x % 32"
        )
    operands = f"{asm.target(name.rpartition('.')[2])}, 2, !{asm.source('pred', 1)}" if "red" in name else "3, 64"
    return exchange(asm.code(f"{name} {operands};"), "threadIdx.x ^ 32")


def change_space(name):
    """Goes to a generic address and back, or the reverse, and reads through the result."""
    space = name.split(".")[-2]
    pointer = {"const": "&constants[threadIdx.x % 2]", "param": "&parameter"}.get(space)
    start = "" if pointer else f"*{(pointer := SPACES[space.partition('::')[0]])} = IN(3, 0);"
    asm, there = Asm(), f"cvta.to.{space}.u64 t, %<i0>;"
    asm.given("l", pointer)
    read = f"ld.{space}.u64" if ".to." in name else f"{name} t, t; ld.u64"
    return start + asm.code(f".reg .b64 t; {there} {read} {asm.target('b64')}, [t];")


def space_test(name):
    tests = []
    for pointer in ("cell", "shared_cell", "local_cell", "&parameter" if "param" in name else "constants"):
        asm = Asm()
        tests.append("{" + asm.code(f"{name} {asm.target('pred')}, {asm.given('l', pointer)};") + "}")
    return " ".join(tests)


def without_effect(name):
    asm = Asm()
    operand = f"[{asm.given('l', 'cell')}]" if name.startswith("prefetch") else "10" * name.startswith("nanosleep")
    return f"*cell = IN(3, 0); {asm.code(f'{name} {operand};')} keep(r, cell->x);"


def repacking():
    for whole, part, count in (("b32", "b16", 2), ("b64", "b32", 2), ("b64", "b16", 4)):
        asm = Asm()
        yield f"mov.{whole} from {count}", asm.code(f"mov.{whole} {asm.target(whole)}, {asm.source(part, 0, count)};")
        asm = Asm()
        yield f"mov.{whole} into {count}", asm.code(f"mov.{whole} {asm.target(part, count)}, {asm.source(whole, 0)};")


def others():
    fixed = "laneid lanemask_eq lanemask_lt lanemask_le lanemask_ge lanemask_gt dynamic_smem_size nwarpid"
    for register in (*fixed.split(), *forms.expand("{tid,ntid,ctaid,nctaid}.{x,y,z}")):
        asm = Asm()
        yield f"mov.u32 %{register}", asm.code(f"mov.u32 {asm.target('b32')}, %%{register};")
    part = "if (threadIdx.x % 32 < 8) { x = __int_as_float(x) * 2; r = __shfl_down_sync(0xff, x, 4); }"
    yield "shfl.sync from outside the mask", f"int x = IN(2, 0).x; {part}"
    yield "activemask.b32", "__syncwarp(); r = __activemask();"
    asm = Asm()
    table = "table: .branchtargets first, second; brx.idx %<i0>, table; first: mov.u32 %0, 7; bra done;"
    asm.given("r", "PRED(0)"), asm.target("b32")
    yield "brx.idx", asm.code(f"{table} second: mov.u32 %0, 9; done:")
    yield "ld.global.nc.u64", "r = __ldg(&IN(3, 0).x);"
    asm = Asm()
    yield "ldu.global.u64", asm.code(f"ldu.global.u64 {asm.target('b64')}, [{asm.given('l', '&operands[1].x')}];")
    yield "malloc", "auto* p = (u64*)malloc(16); p[1] = IN(3, 0).x; r = *(volatile u64*)&p[1]; free(p);"


# These need sm_90a, or a tensor map, so copy_checks.py has them.
HOPPER_HINTS = (
    *(name for name in forms.WITHOUT_EFFECT if name.startswith(("prefetch.tensormap", "cp.", "createpolicy"))),
    "wgmma.fence.sync.aligned",
    *forms.REGISTER_CHANGES,
)


def all_checks():
    """Returns the code of each check, by the name of its form."""
    builders = (
        (forms.COLLECTIVES, collective),
        (forms.BARRIERS, barrier),
        (forms.SPACE_CHANGES, change_space),
        (forms.SPACE_TESTS, space_test),
        ([name for name in forms.FENCES + forms.WITHOUT_EFFECT if name not in HOPPER_HINTS], without_effect),
    )
    checks = {form.name: computing(form) for form in forms.all_forms()} | dict(accesses()) | dict(repacking())
    return checks | {name: build(name) for names, build in builders for name in names} | dict(others())
