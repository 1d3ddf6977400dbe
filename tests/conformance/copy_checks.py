"""A few lines of CUDA for every form of asynchronous copy, mbarrier and cluster. They run in tile_frame.cuh."""

import math
import re
from typing import NamedTuple

import numpy as np
from checks import HOPPER_HINTS, Asm

from goldenkit.sim.ptx import asynchrony
from goldenkit.sim.ptx.operands import CLUSTER_REGISTERS

SIGNALS = "mbarrier::complete_tx::bytes"


class Box(NamedTuple):
    """A tensor map of the start of a buffer, with axes in NumPy's order."""

    dtype: str
    shape: tuple
    box: tuple
    swizzle: int = 0
    steps: tuple = ()
    nan: bool = False

    @property
    def size(self):
        counts = (-(-side // step) for side, step in zip(self.box, self.steps or (1,) * 5, strict=False))
        return math.prod(counts) * np.dtype(self.dtype).itemsize

    def encode(self, dev, buffer):
        tensor = buffer.reshape(-1).view(self.dtype)[: math.prod(self.shape)].reshape(self.shape)
        return dev.tensor_map(tensor, self.box, swizzle=self.swizzle, steps=self.steps, nan=self.nan)

    def corner(self, lowest):
        """Each block has another one, and some boxes stick out."""
        units = [16 // np.dtype(self.dtype).itemsize, 1, 1, 1, 1]
        starts = (f"int((blockIdx.x / 2 + {axis}) % 4)" for axis in range(5))
        steps = (max(extent // unit // 3, 1) for extent, unit in zip(self.shape[::-1], units, strict=False))
        return [
            f"({start} * {step} + {lowest}) * {unit}" for start, step, unit in zip(starts, steps, units, strict=False)
        ]


BOXES = [
    Box("uint32", (999,), (256,)),
    Box("float16", (50, 72), (16, 40)),
    Box("uint8", (5, 9, 80), (2, 4, 32)),
    Box("float32", (3, 4, 5, 20), (2, 3, 2, 8)),
    Box("float64", (3, 3, 4, 5, 6), (2, 2, 2, 3, 4)),
    *(Box("float16", (50, 136), (24, swizzle // 2), swizzle) for swizzle in (32, 64, 128)),
    Box("float16", (50, 136), (16, 16), 128),
    Box("float32", (40, 24), (9, 8), steps=(2, 1)),
    *(Box(dtype, (20, 24), (8, 16), nan=True) for dtype in ("float16", "float32", "float64")),
]


def run(text, *values, result=None):
    """Returns an asm statement. `text` has a {} for the result, if there is one, and then one for each value."""
    asm = Asm()
    places = [asm.target(result)] if result else []
    places += (asm.given(*value) if isinstance(value, tuple) else asm.given("r", value) for value in values)
    return "{" + asm.code(text.format(*places)) + "}"


def first(*statements):
    return f"if (!thread) {{ {' '.join(statements)} }}"


def with_barrier(count, *statements):
    """Starts with known bytes in the tile, and ends by keeping what it then holds."""
    start = "fill(tile, TABLE(0), kTileWords);"
    init = first(run(f"mbarrier.init.shared.b64 [{{}}], {count};", "bars"))
    end = f"keep_tile(r.words, tile); meet(); {first(run('mbarrier.inval.shared.b64 [{}];', 'bars'))}"
    return " ".join([start, init, "meet();", *statements, end])


def small_copy(name):
    target, source = "base + 64 * thread", ("l", "TABLE(1) + 4 * (thread * 5 % 128)")
    copy = name if ".global" in name else "cp.async.cg.shared.global"
    sizes = (4, 8, 16) if ".ca" in copy else (16,)
    copies = [run(f"{copy} [{{}}+{16 * n}], [{{}}], {size};", target, source) for n, size in enumerate(sizes)]
    copies.append(run(f"{copy} [{{}}+48], [{{}}], 16, {{}};", target, source, "thread % 17"))
    ignoring = f".reg .pred p; setp.ne.u32 p, {{}}, 0; {copy} [{{}}+8192], [{{}}], 16, p;"
    copies.append(run(ignoring, "PRED(3)", target, source))
    if "mbarrier" in name:
        signal = run(f"{name.replace('.b64', '.shared.b64')} [{{}}];", "bars")
        arrival = "" if "noinc" in name else run("mbarrier.arrive.shared.b64 _, [{}];", "bars")
        return with_barrier(128, *copies, signal, arrival, "await(bars, 0);")
    wait = "cp.async.wait_all;" if "all" in name else "cp.async.commit_group; " * 2 + "cp.async.wait_group 1;"
    return with_barrier(1, *copies, run(wait), "__syncthreads();")


def expecting(size):
    return first(run(f"mbarrier.arrive.expect_tx.shared.b64 _, [{{}}], {size};", "bars")) + "meet();"


def tensor_operand(box, lowest):
    corner = box.corner(lowest)
    return f"[{{}}, {{{{{', '.join(['{}'] * len(corner))}}}}}]", [("l", f"maps.bytes[{BOXES.index(box)}]"), *corner]


def bulk_load(name, box, offset=1024):
    form, to_both = name.replace("shared.", "shared::cluster.", 1), "multicast" in name
    if box:
        source, values = tensor_operand(box, -1)
    elif "shared.shared" in name:
        form, source, values = form.replace(".shared.", ".shared::cta."), "[{}], 1040", ["base + 16384"]
    else:
        source, values = "[{}], 1040", [("l", "TABLE(1) + 12")]
    places = ["there", *values, "signal", *[("h", "(unsigned short)3")] * to_both]
    copy = run(f"{form} [{{}}], {source}, [{{}}]{', {}' * to_both};", *places)
    mapped = 'asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"({}) : "r"(rank ^ 1));'
    start = f"u32 there = base + {offset}, signal = bars;"
    start += (mapped.format("there") + mapped.format("signal")) * ("shared.shared" in name)
    issue = f"if (!thread && (!rank || {int(not to_both)})) {{ {start} {copy} }}"
    return with_barrier(1, expecting(box.size if box else 1040), issue, "await(bars, 0); meet();")


def bulk_store(name, box):
    form = name.replace("shared", "shared::cta") if "global" in name else "cp.async.bulk.global.shared::cta.bulk_group"
    target, values = tensor_operand(box, 0) if box else ("[{}]", [("l", "cells + 8")])
    if box:
        values = [values[0], *(each.replace("blockIdx.x / 2", "2") for each in values[1:])]
        values[0] = ("l", values[0][1].replace("[", f"[{len(BOXES)} + "))
    store = run(f"{form} {target}, [{{}}]{', 1040' * (not box)};", *values, "base + 1024")
    wait = "cp.async.bulk.commit_group;" + "cp.async.bulk.wait_group.read 0;" * ("read" in name)
    stores = f"if (!thread && !blockIdx.x) {{ {store} {run(wait + 'cp.async.bulk.wait_group 0;')} }}"
    start = "fill(own_cells, TABLE(0) + 4096, 4096); fill(tile, TABLE(0), 4096);"
    return f"{start} {stores} meet(); keep_all(r.words, own_cells);"


def mbarrier(name):
    """One thread makes its arrivals, and asks after each whether the phase is over."""
    form = name.replace(".b64", ".shared.b64")
    ask = run("mbarrier.test_wait.parity.shared.b64 {}, [{}], 0;", "bars", result="pred")
    again = run("mbarrier.test_wait.parity.shared.b64 {}, [{}], 1;", "bars", result="pred")
    arrive = run("mbarrier.arrive.shared.b64 _, [{}];", "bars")
    complete = run("mbarrier.complete_tx.shared.b64 [{}], 2;", "bars")
    if "wait" in name:
        token = "0" if "parity" in name else "state"
        arrivals = ".reg .b64 state; mbarrier.arrive.shared.b64 state, [{1}], 4;"
        steps = [run(f"{arrivals} {form} {{0}}, [{{1}}], {token};", "bars", result="pred")]
    elif "arrive" in name:
        steps = [
            run(f".reg .b64 state; {form} state, [{{}}], 2;", "bars"),
            arrive,
            *[arrive, arrive, complete] * ("tx" in name),
        ]
        steps += [arrive] * (2 if "tx" in name else 3)
    else:
        steps = [run("mbarrier.expect_tx.shared.b64 [{}], 2;", "bars"), *[arrive] * 4, complete]
    code = with_barrier(4, first(*(step + ask + again for step in steps)))
    return code.replace("keep_tile(r.words, tile);", "")


def in_cluster(name):
    wide = name.endswith("64")
    form, own = (
        (name, ("l", "tile + thread")) if wide else (name.replace(".u", ".shared::cluster.u"), "base + 4 * thread")
    )
    mapped = f".reg .b{name[-2:]} t; {form.replace('getctarank', 'mapa')} t, {{1}}, {{2}};"
    use = f"{form} {{0}}, t;" if "rank" in name else f"ld{'.shared::cluster' * (not wide)}.u32 {{0}}, [t];"
    uses = [run(mapped + use, own, "thread % 2", result="b32")]
    for space in ("shared", "shared::cluster") * wide:
        uses.append(run(f"{mapped} isspacep.{space} {{0}}, t;", own, "thread % 2", result="pred"))
    return "fill(tile, TABLE(0), 128);" + " ".join(uses)


def remote_arrival():
    arrive = (
        ".reg .b32 t; mapa.shared::cluster.u32 t, {}, {}; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [t];"
    )
    write = ".reg .b32 t; mapa.shared::cluster.u32 t, {}, {}; st.shared::cluster.u32 [t], {};"
    atomic = ".reg .b32 t; mapa.shared::cluster.u32 t, {}, 0; red.shared::cluster.add.u32 [t], 5;"
    steps = [
        run(write, "base + 4 * thread", "rank ^ 1", "thread"),
        run(atomic, "base + 2048"),
        run(arrive, "bars", "rank ^ 1"),
    ]
    return with_barrier(128, *steps, "await(bars, 0); meet();")


def check(name):
    box = BOXES[int(rank[1]) - 1] if (rank := re.search(r"(\d)d\b", name)) else None
    if name.startswith("mbarrier"):
        return mbarrier(name)
    if name.startswith(("mapa", "getctarank")):
        return in_cluster(name)
    if not name.startswith("cp"):  # meet() is a cluster's barrier
        return run("griddepcontrol.wait;") + in_cluster("mapa.u32")
    if "bulk" not in name:
        return small_copy(name)
    return bulk_load(name, box) if SIGNALS in name else bulk_store(name, box)


def without_effect(name):
    operands = {
        "setmaxnreg": "{} 160;",
        "createpolicy": ".reg .b64 policy; {} policy, 1.0;",
        "prefetch": "{} [%<i0>];",
        "cp": "{} [%<i1>], 32;",
    }
    asm = Asm()
    asm.given("l", "maps.bytes[0]"), asm.given("l", "TABLE(0)")
    text = operands.get(name.partition(".")[0], "{};").format(name)
    return asm.code("setmaxnreg.dec.sync.aligned.u32 160;" * ("inc" in name) + text) + "keep(r, IN(0, 0));"


def copy_checks():
    checks = {name: check(name) for name in asynchrony.FORMS}
    for box in BOXES[5:]:
        checks[f"cp.async.bulk.tensor from {box}"] = bulk_load(f"cp.async.bulk.tensor.2d.shared.global.{SIGNALS}", box)
    for box in BOXES[5:10]:
        checks[f"cp.async.bulk.tensor to {box}"] = bulk_store("cp.async.bulk.tensor.2d.global.shared.bulk_group", box)
    swizzled = bulk_load(f"cp.async.bulk.tensor.2d.shared.global.{SIGNALS}", BOXES[7], 1280)
    checks |= {"cp.async.bulk.tensor to row 2 of a swizzle": swizzled, "mbarrier of another block": remote_arrival()}
    checks |= {f"mov.u32 {name}": run(f"mov.u32 {{}}, %{name};", result="b32") for name in CLUSTER_REGISTERS}
    return checks | {name: without_effect(name) for name in HOPPER_HINTS}
