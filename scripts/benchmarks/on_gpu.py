"""The rows that measure goldenkit itself on a GPU. They need PyTorch as a peer."""

import math
import sys
from functools import partial
from pathlib import Path

from measuring import GOLDENKIT, ROOT, Row, command, faster, medians, slower

import goldenkit as gk
from goldenkit.core.words import duration
from goldenkit.suite.catalog import cases_in
from goldenkit.suite.run.sanitizer import MOST_SHARING

HERE = Path(__file__).parent
SAMPLED = 50
ONE_CASE_A_PROCESS = """
from goldenkit.cli.main import main
from goldenkit.suite.run import supervisor

supervisor.MOST_SHARING = 1
main()
"""


def compare(scratch):
    import cupy
    import torch

    def waiting(job):
        return lambda: (job(), torch.cuda.synchronize())

    for dtype, integer in ((torch.float32, torch.int32), (torch.float16, torch.int16), (torch.bfloat16, torch.int16)):
        golden = torch.rand((1 << 30) // dtype.itemsize, dtype=dtype, device="cuda")
        output, spare = (golden.view(integer) + 1).view(dtype), torch.empty_like(golden)
        pairs = {"PyTorch": (output, golden)}
        if dtype is torch.float32:
            pairs["CuPy"] = cupy.asarray(output), cupy.asarray(golden)
        for library, pair in pairs.items():
            jobs = (
                partial(gk.assert_matches, *pair),
                partial(spare.copy_, golden),
                partial(torch.testing.assert_close, output, golden),
            )
            ours, copy, theirs = medians(*map(waiting, jobs), rounds=15)
            what = f"compare 1 GiB of {str(dtype).removeprefix('torch.')} in {library}, every element one step off"
            yield Row(what, duration(ours), f"a copy: {duration(copy)}", f"{copy / ours:.0%}")
            yield faster("the same", ours, "`assert_close`", theirs)


def warm_run(scratch):
    run = command(*GOLDENKIT, "run", "TGATHERTest", "--backend", "cuda", "--cases", ROOT / "cases", "--golden", scratch)
    ours, floor = medians(run, command(sys.executable, "-c", "import cupy; cupy.cuda.runtime.free(0)"), rounds=9)
    yield slower("warm `run TGATHERTest`, whole process", ours, "CuPy and a context", floor)


def sanitize(scratch):
    """A process for each case would take half an hour over all of them, so that peer runs a sample."""
    every = [case.id for path in sorted(ROOT.glob("cases/*/suite.py")) for case in cases_in(path, ROOT / "cases")]
    sample, where = (
        every[SAMPLED // 2 :: SAMPLED],
        ("--backend", "cuda", "--cases", ROOT / "cases", "--golden", scratch),
    )
    apart = (sys.executable, "-c", ONE_CASE_A_PROCESS)

    def timed(program, ids):
        return medians(command(*program, "run", *ids, *where, "--sanitize", "--jobs", 1), rounds=1, warm_ups=0)[0]

    command(*GOLDENKIT, "run", *sample, *where, "--jobs", 8)()
    ours, theirs = timed(GOLDENKIT, sample), timed(apart, sample)
    yield faster(
        f"`--sanitize` of every {SAMPLED}th shipped case, {len(sample)} in all", ours, "processes for each", theirs
    )
    command(*GOLDENKIT, "run", *every, *where, "--jobs", 8)()
    starting, ours = (theirs - ours) / (len(sample) - 1), timed(GOLDENKIT, every)
    theirs = ours + starting * (len(every) - math.ceil(len(every) / MOST_SHARING))
    yield faster(f"`--sanitize` of all {len(every)}", ours, "processes for each, estimated from the sample", theirs)


def large_case(scratch):
    where = ("Harness.gibibyte", "--cases", HERE / "cases", "--golden", scratch)
    command(*GOLDENKIT, "gen", *where)()
    naive = command(sys.executable, HERE / "naive_harness.py", scratch / where[0])
    ours, theirs = medians(command(*GOLDENKIT, "run", *where, "--backend", "cuda"), naive, rounds=2)
    yield faster("`run` with 1 GiB in and 1 GiB out, whole process", ours, "the usual script", theirs)
