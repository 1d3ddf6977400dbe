"""A few lines of CUDA for every form of the tensor cores' instructions. They run in tile_frame.cuh."""

import re
from itertools import product

from checks import Asm, in_space
from tile_operands import KINDS

from goldenkit.sim.ptx import matrix_forms
from goldenkit.sim.ptx.forms import split_name
from goldenkit.sim.ptx.parser import bits_of

# The pairs of positions that a sparse matrix may keep of each four, as hexadecimal digits.
PAIRS = {
    "ordered": "4, 8, 12, 9, 13, 14, 4, 14",
    "tf32": "4, 14, 4, 14, 14, 4, 14, 4",
    "any": "4, 1, 12, 9, 7, 14, 2, 8",
}


def shape_of(name):
    return map(int, re.search(r"m(\d+)n(\d+)k(\d+)", name).groups())


def table_of(kind, *, addend=False):
    name = "c" * addend + kind
    return KINDS.index(name if name in KINDS else "bits")


def registers(lines, length, kind):
    return lines * length * min(bits_of(kind), 32) // 1024


def braces(parts):
    return "{" + ", ".join(parts) + "}"


def sources(asm, kind, count, first=0, *, addend=False):
    letter, macro = ("l", "IN64") if kind == "f64" else ("r", "IN")
    return [asm.given(letter, f"{macro}({table_of(kind, addend=addend)}, {(first + n) % 32})") for n in range(count)]


def targets(asm, kind, count):
    return [asm.target("f64" if kind == "f64" else "b32", any_nan=True) for _ in range(count)]


def mma(name):
    asm, (m, n, k), (d, a, b, c), is_sparse = Asm(), shape_of(name), split_name(name).types, ".sp" in name
    operands = [
        braces(targets(asm, d, registers(m, n, d))),
        braces(sources(asm, a, registers(m, k >> is_sparse, a))),
        braces(sources(asm, b, registers(n, k, b), 8)),
        braces(sources(asm, c, registers(m, n, c), addend=True)),
    ]
    if not is_sparse:
        return asm.code(f"{name} {', '.join(operands)};")
    pairs = PAIRS["tf32" if a == "tf32" else "ordered" if "ordered" in name else "any"]
    metadata = f"u32 pairs[] = {{{pairs}}}, e = 0; for (u32 i = 0; i < 32; i += 4) e |= pairs[IN(0, 20) >> i & 7] << i;"
    operands.append(asm.given("r", "e"))
    selectors = 16 * (16 if bits_of(a) > 8 else 8) * 4 // (k * bits_of(a))
    return metadata + " ".join(
        "{" + asm.code(f"{name} {', '.join(operands)}, {selector};") + "}" for selector in range(selectors)
    )


def fragment(name, role, kind):
    m, n, k = shape_of(name)
    lines, length = {"a": (m, k), "b": (n, k)}.get(role, (m, n))
    return 8 if kind == "f16" and role in "ab" else registers(lines, length, kind)


def move_fragment(name):
    asm, (kind,), role, space = Asm(), split_name(name).types, name.split(".")[2], ""
    if ".row" in name:
        space = "shared" if role in "ac" else "global"
    form = f"{name.removesuffix(kind)}{space}{'.' * bool(space)}{kind}"
    count, pointer = (
        fragment(name, role, kind),
        "tile" if space == "shared" else "own_cells" if role == "d" else "TABLE(0)",
    )
    address = asm.given("l", in_space(space, pointer))
    if role != "d":
        values = [asm.target("b64" if kind == "f64" else "b32") for _ in range(count)]
        return "fill(tile, TABLE(0), kTileWords);" + asm.code(f"{form} {braces(values)}, [{address}], 48;")
    store = asm.code(f"{form} [{address}], {braces(sources(asm, kind, count))}, 48;")
    return f"fill(own_cells, TABLE(0), 4096); if (warp == 1) {{ {store} }} meet(); keep_all(r.words, own_cells);"


def wmma(name):
    types, shape = split_name(name).types, re.search(r"m\d+n\d+k\d+", name)[0]
    d, a, b, c = types if len(types) == 4 else (types[0], "f16", "f16", types[1])
    parts = []
    for layouts in product(("row", "col"), repeat=2):
        asm, operands = Asm(), []
        for place, (role, kind, layout) in enumerate(zip("abc", (a, b, c), (*layouts, "row"), strict=True)):
            count = fragment(name, role, kind)
            operands.append(braces(f"{role}{number}" for number in range(count)))
            address = asm.given("l", f"TABLE({table_of(kind, addend=role == 'c')}) + 2048 * {place} + 256 * warp")
            asm.before.append(f".reg .b{max(bits_of(kind), 32)} {role}<{count}>;")
            asm.before.append(f"wmma.load.{role}.sync.aligned.{layout}.{shape}.{kind} {operands[-1]}, [{address}];")
        results = braces(targets(asm, d, fragment(name, "d", d)))
        form = name.replace("aligned", ".".join(("aligned", *layouts)))
        parts.append("{" + asm.code(f"{form} {results}, {', '.join(operands)};") + "}")
    return " ".join(parts)


def move_matrices(name):
    asm = Asm()
    if name.startswith("movmatrix"):
        return asm.code(f"{name} {asm.target('b32')}, {sources(asm, 'bits', 1)[0]};")
    count, row = int(re.search(r"\.x(\d)", name)[1]), "tile + 4 * (thread * 37 % 256)"
    address = asm.given("l", in_space("shared" * ("shared" in name), row))
    if name.startswith("ld"):
        return "fill(tile, TABLE(0), 4096);" + asm.code(f"{name} {braces(targets(asm, 'b32', count))}, [{address}];")
    store = asm.code(f"{name} [{address}], {braces(sources(asm, 'bits', count, 9))};")
    return f"fill(tile, TABLE(0), 4096); {store} meet(); keep_tile(r.words, tile);"


def descriptor(start, swizzle, is_transposed):
    leading, stride = (1024 if swizzle else 128, 2048) if is_transposed else (128, 8 * swizzle or 256)
    if is_transposed and not swizzle:
        stride = 256
    bits = (0, 128, 64, 32).index(swizzle) << 62 | stride >> 4 << 32 | leading >> 4 << 16
    return f"{bits}ull | ((base + {start}) & 0x3ffff) >> 4"


def wgmma(name, swizzle=0, transposes=(0, 0), in_registers=False, scales=(1, 1), keeps="1", skip=0):
    asm, (_, n, k), (d, a, b) = Asm(), shape_of(name), split_name(name).types
    sums = targets(asm, d, registers(16, n, d))
    addends = sources(asm, d, len(sums), addend=True)
    asm.before += [f"mov.b32 {target}, {addend};" for target, addend in zip(sums, addends, strict=True)]
    asm.before.append(f".reg .pred keeps; setp.ne.u32 keeps, {asm.given('r', keeps)}, 0; wgmma.fence.sync.aligned;")
    asm.after.append("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;")
    if in_registers:
        first = braces(sources(asm, a, registers(16, k, a)))
    else:
        first = asm.given("l", descriptor(skip, swizzle, transposes[0]))
    operands = [braces(sums), first, asm.given("l", descriptor(16384 + skip, swizzle, transposes[1])), "keeps"]
    operands += [*(scales if d != "s32" else ()), *(transposes[in_registers:] if bits_of(a) == 16 else ())]
    fills = f"fill(tile, TABLE({table_of(a)}), 4096); fill(tile + 4096, TABLE({table_of(b)}) + 4096, 4096);"
    return fills + asm.code(f"{name} {', '.join(map(str, operands))};")


def warpgroup_checks():
    for name in matrix_forms.WGMMA:
        yield name, wgmma(name.replace("N", "16"))
    lead = "wgmma.mma_async.sync.aligned.m64n"
    halves = f"{lead}64k16.f32.f16.f16"
    for swizzle, transposes in product((0, 32, 64, 128), ((0, 0), (1, 1))):
        yield f"{halves} swizzle {swizzle} transposes {transposes}", wgmma(halves, swizzle, transposes)
    for swizzle in (64, 128):
        yield f"{halves} swizzle {swizzle} from byte 32", wgmma(halves, swizzle, skip=32)
    yield f"{halves} swizzle 128 from row 2", wgmma(halves, 128, skip=256)
    yield f"{halves} scaled", wgmma(halves, scales=(-1, 1), keeps="rank")
    yield f"{lead}128k16 transposed", wgmma(f"{lead}128k16.f16.f16.f16", 128, (0, 1), scales=(1, -1))
    yield f"{lead}256k16", wgmma(f"{lead}256k16.f16.f16.f16", 64)
    for form in ("24k16.f32.bf16.bf16", "8k8.f32.tf32.tf32", "8k32.f32.e4m3.e5m2", "8k32.s32.s8.u8"):
        yield f"{lead}{form} from registers", wgmma(lead + form, 128, in_registers=True, scales=(-1, -1))


def matrix_checks():
    builders = (
        (matrix_forms.MMA, mma),
        (matrix_forms.WMMA, wmma),
        (matrix_forms.FRAGMENT_MOVES, move_fragment),
        (matrix_forms.MATRIX_MOVES, move_matrices),
    )
    return {name: build(name) for names, build in builders for name in names} | dict(warpgroup_checks())
