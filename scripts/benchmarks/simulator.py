"""The sim backend beside the cpu backend, with every check on."""

import shutil
from itertools import count

from measuring import GOLDENKIT, ROOT, Row, command, faster, medians

from goldenkit.core.words import duration
from goldenkit.suite.catalog import cases_in


def suites(scratch):
    where = ("--cases", ROOT / "cases", "--golden", scratch, "--jobs", 1)
    totals = [0, 0]
    for path in sorted(ROOT.glob("cases/*/suite.py")):
        ids = [case.id for case in cases_in(path, ROOT / "cases") if not case.requires]
        runs = (command(*GOLDENKIT, "run", *ids, "--backend", backend, *where) for backend in ("sim", "cpu"))
        times = medians(*runs, rounds=1)
        totals = [total + time for total, time in zip(totals, times, strict=True)]
        yield faster(f"warm `run` of cases/{path.parent.name}, sim backend", times[0], "cpu", times[1])
    yield faster("all of these", totals[0], "cpu", totals[1])


def edit(scratch):
    shutil.copytree(ROOT / "docs/examples/rmsnorm", scratch / "cases/rmsnorm")
    kernel, numbers = scratch / "cases/rmsnorm/rmsnorm.cu", count()
    text, where = kernel.read_text(), ("--cases", scratch / "cases", "--golden", scratch / "golden")
    run = command(*GOLDENKIT, "run", "--all", "--backend", "sim", "--jobs", 1, *where)

    def edit_and_run():
        kernel.write_text(f"{text}\n// {scratch} {next(numbers)}\n")
        run()

    edited, warm = medians(edit_and_run, run, rounds=5)
    what = "`run` after an edit to a small kernel, sim backend"
    yield Row(what, duration(edited), f"with no edit: {duration(warm)}", f"{duration(edited - warm)} more")
