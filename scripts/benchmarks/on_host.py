"""The rows that need no GPU."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from measuring import GOLDENKIT, ROOT, Row, command, faster, medians, slower
from ml_dtypes import bfloat16

import goldenkit as gk

MIB = 1 << 20


def compare(scratch):
    for dtype, rtol in ((np.float32, 1e-4), (np.float16, 1e-3), (bfloat16, 8e-3)):
        golden = np.random.default_rng(0).random(128 * MIB // np.dtype(dtype).itemsize, np.float32).astype(dtype)
        next_value = (golden.view(f"u{golden.itemsize}") + 1).view(dtype)
        for words, output in (("equal", golden.copy()), ("every element one step off", next_value)):
            ours, theirs = medians(
                partial(gk.assert_matches, output, golden),
                partial(np.testing.assert_allclose, output, golden, rtol=rtol, atol=rtol),
                rounds=5,
            )
            yield faster(f"compare 128 MiB of {golden.dtype}, {words}", ours, "`assert_allclose`", theirs)


def start_up(scratch):
    ours, theirs = medians(
        command(*GOLDENKIT, "--help"), command(sys.executable, "-c", "import numpy, click"), rounds=9
    )
    yield faster("`--help`", ours, "`import numpy, click`", theirs)
    run = command(
        *GOLDENKIT, "run", "case1_float_P0101", "--backend", "cpu", "--cases", ROOT / "cases", "--golden", scratch
    )
    ours, theirs = medians(run, command(sys.executable, "-c", "import numpy"), rounds=9)
    yield slower("warm `run` of one small case, cpu backend", ours, "`import numpy`", theirs)


def jobs(scratch):
    where = ("--cases", ROOT / "cases", "--golden", scratch)
    command(*GOLDENKIT, "gen", "--all", *where)()
    # The first row also compiles the kernels of the second, which takes minutes as it is.
    for cases, rounds, warm_ups in (("--skip-tag large", 3, 1), ("--all", 1, 0)):
        runs = (command(*GOLDENKIT, "run", *cases.split(), "--backend", "cpu", *where, "--jobs", n) for n in (2, 1))
        two, one = medians(*runs, rounds=rounds, warm_ups=warm_ups)
        yield faster(f"warm `run {cases} --jobs 2`, cpu backend", two, "`--jobs 1`", one)


def trees(scratch):
    data = np.arange(256, dtype=np.float32)
    for count in (1_000, 10_000):
        for number in range(count):
            (folder := scratch / f"{count}/Suite.case{number}").mkdir(parents=True)
            data.tofile(folder / "golden.bin")
            np.nextafter(data, 0).tofile(folder / "output.bin")
    diffs = (command(*GOLDENKIT, "diff", scratch / name, "--dtype", "float32") for name in ("10000", "1000"))
    many, few = medians(*diffs, rounds=1)
    yield slower("`diff` of 10,000 small cases", many, "1,000 cases", few)


def _differing_files(scratch, mebibytes):
    paths = scratch / "golden.bin", scratch / "output.bin"
    block = np.random.default_rng(0).random(4 * MIB, np.float32)
    for offset, path in enumerate(paths):
        with path.open("wb") as file:
            for _ in range(mebibytes * MIB // block.nbytes):
                (block + offset).tofile(file)
    return [*map(os.fspath, paths)]


def _usage_of_failing(*words):
    """Runs a comparison that must fail. Returns its seconds of user and of system CPU time, and its peak in MiB."""
    # A child's peak starts at its parent's, so a bare interpreter stands between.
    peak = "import os, sys; _, code, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0); "
    peak += "print(os.waitstatus_to_exitcode(code), used.ru_utime, used.ru_stime, used.ru_maxrss / 1024)"
    printed = subprocess.check_output([sys.executable, "-c", peak, *words], stderr=subprocess.STDOUT, text=True)
    code, *usage = printed.split()[-4:]
    if code != "1" or "mismatch" not in printed.lower():
        raise SystemExit(f"{words} did not find that the files differ:\n{printed}")
    return [*map(float, usage)]


def files_beside_numpy(scratch):
    paths = _differing_files(scratch, 256)
    script = "import sys, numpy as np; golden, output = (np.fromfile(path, np.float32) for path in sys.argv[1:]); "
    script += "np.testing.assert_allclose(output, golden, rtol=1e-5, atol=1e-5)"
    diff = (*GOLDENKIT, "diff", *paths, "--dtype", "float32")
    commands = diff, (*diff, "--html", scratch / "report.html"), (sys.executable, "-c", script, *paths)
    laps = [[_usage_of_failing(*words) for words in commands] for _ in range(5)]
    plain, drawing, (theirs, _, their_peak) = np.median(laps, axis=0)
    peer = f"a script with `assert_allclose`: {theirs:.2f} s, {their_peak:.0f} MiB"
    for what, (ours, _, peak) in (("", plain), (", with `--html`", drawing)):
        what = f"`diff` of two 256 MiB files that differ everywhere{what}: user CPU time, peak RSS"
        yield Row(what, f"{ours:.2f} s, {peak:.0f} MiB", peer, f"{theirs / ours:.1f}×")


def files(scratch, gibibytes=1):
    paths = _differing_files(scratch, gibibytes * 1024)
    user, system, resident = _usage_of_failing(*GOLDENKIT, "diff", *paths, "--dtype", "float32")
    what = f"`diff` of two {gibibytes} GiB files that differ everywhere"
    yield Row(what, f"{user + system:.1f} s of CPU", "", f"peak RSS {resident:.0f} MiB")


def huge_files(scratch):
    return files(scratch, 10)
