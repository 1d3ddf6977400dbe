"""The sim backend beside the cpu backend, with every check on."""

import shutil
from functools import partial
from itertools import count
from unittest.mock import patch

from measuring import GOLDENKIT, ROOT, Row, command, faster, medians, slower

from goldenkit.backends import BACKENDS
from goldenkit.check.runner import Runner
from goldenkit.cli.starter import write_starter
from goldenkit.core.words import duration
from goldenkit.device.conditions import STANDARD_LAUNCHES
from goldenkit.sim import kernel
from goldenkit.suite.catalog import cases_in


def suites(scratch):
    where = ("--cases", ROOT / "cases", "--golden", scratch, "--jobs", 1)
    totals = [0, 0]
    command(*GOLDENKIT, "gen", "--all", *where[:4])()
    for path in sorted(ROOT.glob("cases/*/suite.py")):
        cases = [case for case in cases_in(path, ROOT / "cases") if not case.requires]
        ids = [case.id for case in cases]
        if not ids:
            continue
        runs = (command(*GOLDENKIT, "run", *ids, "--backend", backend, *where) for backend in ("sim", "cpu"))
        times = medians(*runs, rounds=3 if any("large" in case.tags for case in cases) else 7)
        totals = [total + time for total, time in zip(totals, times, strict=True)]
        yield faster(f"warm `run` of cases/{path.parent.name}, sim backend", times[0], "cpu", times[1])
    yield faster("all of these", totals[0], "cpu", totals[1])


def tensor_cores(scratch):
    where = ("--cases", ROOT / "scripts/benchmarks/cases/gemm", "--golden", scratch)
    runs = (
        command(*GOLDENKIT, "run", *case, *where) for case in (("halves", "--backend=sim"), ("floats", "--backend=cpu"))
    )
    halves, floats = medians(*runs, rounds=3)
    yield faster("warm `run` of a 1024³ GEMM on tensor cores, sim backend", halves, "a 512³ SGEMM on cpu", floats)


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


def races(scratch):
    backend = BACKENDS["sim"].open(sanitized=False)
    for folder, name in (("docs/examples/gemm", ""), ("docs/examples/attention", ""), ("cases/routing", "Device")):
        case = next(each for each in cases_in(ROOT / folder / "suite.py", ROOT / folder) if name in each.name)
        runner = Runner(case, case.reference(case.draw_inputs(0)), backend, lambda phase: None)

        def launches(budget, runner=runner):
            with patch.object(kernel, "STAMP_BYTES", budget):
                return [runner.launch(conditions) for conditions in STANDARD_LAUNCHES]

        on, off = medians(partial(launches, kernel.STAMP_BYTES), partial(launches, 0), rounds=3)
        yield slower(f"the launches of {case.id} on sim", on, "with no race detector", off)


def launcher(scratch):
    runs = []
    for way in (True, False):
        write_starter(scratch / f"{way}/cases/demo", "demo", with_launcher=way)
        where = ("--cases", scratch / f"{way}/cases", "--golden", scratch / f"{way}/golden")
        runs.append(command(*GOLDENKIT, "run", "half_partial_block", *where))
    by_function, by_kernel = medians(*runs, rounds=9)
    yield slower("warm `run` of a small case through `dev.function`", by_function, "`dev.kernel`", by_kernel)
