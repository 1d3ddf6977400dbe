"""The sim backend with every check on, beside an earlier commit's."""

import os
import shutil
from itertools import count

from measuring import GOLDENKIT, ROOT, Row, command, cpu_seconds, faster, medians, slower

from goldenkit.cli.starter import write_starter
from goldenkit.core.words import duration

# That commit's engine had fewer checks. Set BENCHMARK_AGAINST to compare with another.
EARLIER = os.environ.get("BENCHMARK_AGAINST", "0e5238f")


def beside_an_earlier_commit(scratch):
    command("git", "-C", ROOT, "archive", "--output", scratch / "earlier.tar", EARLIER, "goldenkit")()
    shutil.unpack_archive(scratch / "earlier.tar", scratch / "earlier")
    gemms = ROOT / "scripts/benchmarks/cases/gemm"
    for what, cases, selection in (
        ("a tiled 768³ SGEMM", gemms, "floats"),
        ("a 1024³ GEMM on tensor cores", gemms, "halves"),
        ("the shipped suites", ROOT / "cases", "--all"),
    ):
        run = (GOLDENKIT[0], "-P", *GOLDENKIT[1:], "run", selection, "--cases", cases, "--backend=sim", "--jobs=1")
        runs = (
            command(
                "env",
                "OPENBLAS_NUM_THREADS=1",
                f"PYTHONPATH={package}",
                *run,
                "--golden",
                scratch / f"golden-{package.name}",
            )
            for package in (ROOT, scratch / "earlier")
        )
        ours, theirs = medians(*runs, rounds=3, clock=cpu_seconds)
        yield faster(f"warm `run` on sim of {what}, in CPU time", ours, EARLIER, theirs)


def edit(scratch):
    shutil.copytree(ROOT / "docs/examples/rmsnorm", scratch / "cases/rmsnorm")
    path, numbers = scratch / "cases/rmsnorm/rmsnorm.cu", count()
    text, where = path.read_text(), ("--cases", scratch / "cases", "--golden", scratch / "golden")
    run = command(*GOLDENKIT, "run", "--all", "--backend", "sim", "--jobs", 1, *where)

    def edit_and_run():
        path.write_text(f"{text}\n// {scratch} {next(numbers)}\n")
        run()

    edited, warm = medians(edit_and_run, run, rounds=5)
    what = "`run` after an edit to a small kernel, sim backend"
    yield Row(what, duration(edited), f"with no edit: {duration(warm)}", f"{duration(edited - warm)} more")


def launcher(scratch):
    runs = []
    for way in (True, False):
        write_starter(scratch / f"{way}/cases/demo", "demo", with_launcher=way)
        where = ("--cases", scratch / f"{way}/cases", "--golden", scratch / f"{way}/golden")
        runs.append(command(*GOLDENKIT, "run", "half_partial_block", *where))
    by_function, by_kernel = medians(*runs, rounds=9)
    yield slower("warm `run` of a small case through `dev.function`", by_function, "`dev.kernel`", by_kernel)
