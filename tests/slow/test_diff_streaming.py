"""A tensor that is judged in blocks gets the verdict that it would get whole, in memory that does not grow."""

import math
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from diffing import write
from harness import COMMAND

import goldenkit as gk
from goldenkit.comparison.explain import worst
from goldenkit.tools.diff import blocks, streaming
from goldenkit.tools.diff.blocks import Operands, WideGroupError
from goldenkit.tools.diff.streaming import Detail, examine

RULES = ["default", "exact", "bits", "close:atol=1e-4,rtol=1e-3", "ulp:1", "ulp:2,differ=0.05"]
RULES += ["pto", "pto:eps=0.01,allowed=3,zeros=2", "te:allowed=2", "ck", "trtllm", "numpy", "torch"]
RECORD = np.dtype([("score", np.float32, 2), ("index", np.int16)], align=True)
DTYPES = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.int32, np.complex64]


@dataclass
class InMemory:
    array: np.ndarray
    dtype = property(lambda self: self.array.dtype)
    shape = property(lambda self: self.array.shape)

    @contextmanager
    def open(self):
        yield lambda start, count: self.array.reshape(-1)[start : start + count]

    def whole(self):
        return self.array


def in_blocks(operands, size, draws=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "WHOLE", 0)
        patch.setattr(streaming, "BLOCK", size)
        return examine("output", operands, Detail(draws_passes=draws))


def random_operands(rng):
    shape = [(90,), (9, 11), (3, 4, 8), (2, 50)][rng.integers(4)]
    size, dtype = math.prod(shape), np.dtype([*DTYPES, RECORD][rng.integers(len(DTYPES) + 1)])
    # Sizes differ so much between blocks that a block's own scale would give other verdicts.
    wide = rng.standard_normal(size) * np.geomspace(1e-3, 10 ** rng.uniform(-3, 1), size)
    noisy = wide + rng.standard_normal(size) * 10 ** rng.uniform(-8, -3) * (rng.random(size) < rng.random() ** 2)
    for values in (wide, noisy):
        values[rng.random(size) < 0.02 * (rng.random() < 0.3)] = rng.choice([0, np.nan, np.inf])

    def cast(values):
        array = np.zeros(size, dtype)
        with np.errstate(invalid="ignore"):
            (array["score"].T if dtype.names else array)[...] = values * (1e4 if dtype.kind == "i" else 1)
        if dtype.names:
            array["index"] = np.arange(size) % 3
        return array.reshape(shape)

    def some_shape():
        return tuple(length if rng.random() < 0.7 else 1 for length in shape)[rng.integers(len(shape) + 1) // 2 :]

    golden, output, companions = cast(wide), cast(noisy), {}
    if rng.random() < 0.3:
        companions["where"] = rng.random(some_shape()) < 0.8
    if rng.random() < 0.3:
        companions["atol"] = rng.random(some_shape()) * 1e-4
    if rng.random() < 0.3:
        groups = np.arange(size) // rng.integers(1, 12) * rng.choice([1, -1]) % rng.choice([5, 1000])
        companions["groups"] = groups.reshape(shape)
        if "where" not in companions:
            output.reshape(-1)[np.argsort(groups, kind="stable")] = output.reshape(-1)[
                np.lexsort([rng.random(size), groups])
            ]
    elif rng.random() < 0.3:
        companions |= {"untouched": rng.random(some_shape()) < 0.2, "start": golden if rng.random() < 0.5 else output}
    sources = {name: InMemory(np.asarray(array)) for name, array in companions.items()}
    return Operands(InMemory(output), InMemory(golden), str(rng.choice(RULES)), None, sources)


@pytest.mark.parametrize("seed", range(4))
def test_blocks_give_the_verdict_of_the_whole(seed):
    rng, verdicts = np.random.default_rng(seed), []
    for execution in range(100):
        operands, draws = random_operands(rng), execution % 10 == 0
        whole = examine("output", operands, Detail(draws_passes=draws))
        pieces = in_blocks(operands, int(rng.integers(20, 60)), draws)
        assert (pieces.ok, pieces.result.compared) == (whole.ok, whole.result.compared), execution
        assert pieces.result.wrong == whole.result.wrong, execution
        assert not whole.ok or pieces.result.tolerance_used == pytest.approx(whole.result.tolerance_used, 1e-3), (
            execution
        )
        assert [finding.kind for finding in pieces.findings] == [finding.kind for finding in whole.findings], execution
        for ours, theirs in zip(pieces.findings, whole.findings, strict=True):
            if ours.kind == "mismatch":
                assert ours.message.partition("Where")[0] == theirs.message.partition("Where")[0], execution
                assert ours.details == theirs.details[: len(ours.details)], execution
        verdicts.append(whole.ok)
    assert 20 < sum(verdicts) < 80


@pytest.mark.parametrize(
    ("spoiled", "words"),
    [
        (np.s_[...], "Where: every element."),
        (np.s_[2, 5, 7], "Where: element (2, 5, 7)."),
        (np.s_[1, 2:4, 8:], "Where: axis-0 position 1, rows 2-3, columns 8-15."),
        (np.s_[:, :, 15], "Where: column 15."),
        (np.s_[:, 1:6:2, 3], "Where: within rows 1-5, column 3, the first at (0, 1, 3) and the last at (2, 5, 3)."),
        (np.s_[2], "elements (2, 0, 0) to (2, 1, 15) look like: "),
    ],
)
def test_where_the_wrong_elements_lie(spoiled, words):
    golden = np.random.default_rng(0).uniform(1, 2, (3, 6, 16)).astype(np.float32)
    output = golden.copy()
    output[spoiled] = 0
    examination = in_blocks(Operands(InMemory(output), InMemory(golden), "default"), 40)
    assert words in examination.findings[0].message and len(examination.result.pictures) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16, np.int64])
def test_the_worst_elements_and_the_nans_are_those_of_the_whole(dtype, monkeypatch):
    monkeypatch.setattr(worst, "_STRETCH", 8)
    rng = np.random.default_rng(0)
    golden = rng.uniform(1, 99, 900)
    with_nans = np.where(rng.random(900) < 0.3 * (dtype != np.int64), np.nan, -golden)
    for output in (golden + 1, golden + np.arange(900), golden + np.arange(900)[::-1], with_nans):
        operands = Operands(InMemory(output.astype(dtype)), InMemory(golden.astype(dtype)), "default")
        (ours,), (whole,) = in_blocks(operands, 200).findings, examine("output", operands, Detail()).findings
        assert ours.details == whole.details[: len(ours.details)] and len(ours.details) > 5
        assert re.findall("Among them: .*?[.]", ours.message) == re.findall("Among them: .*?[.]", whole.message)


def test_groups_too_wide_to_hold_get_no_verdict(monkeypatch):
    monkeypatch.setattr(blocks, "LONGEST_GROUP_SPAN", 50)
    golden, output = InMemory(np.arange(200)), InMemory(np.arange(200).reshape(-1, 40)[:, ::-1].reshape(-1))
    assert in_blocks(Operands(output, golden, "exact", None, {"groups": InMemory(np.arange(200) // 40)}), 16).ok
    with pytest.raises(WideGroupError):
        in_blocks(Operands(output, golden, "exact", None, {"groups": InMemory(np.array(0))}), 16)


# A child's peak starts at its parent's, so a small process stands between pytest and the one that is measured.
PEAK = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss >> 10)
"""


def test_memory_does_not_grow_with_the_files(project):
    values = np.random.default_rng(0).standard_normal(1 << 20)

    def peak_mebibytes(repeats):
        write(project.root / "golden.bin", np.tile(values, repeats))
        write(project.root / "output.bin", np.tile(values + 1, repeats))
        command = [sys.executable, "-c", PEAK, *COMMAND, "diff", "golden.bin", "output.bin", "--dtype", "float64"]
        code, peak = map(int, subprocess.check_output(command, cwd=project.root, env=project.environment).split())
        assert code == 1
        return peak

    assert peak_mebibytes(1) < 256  # the largest tensor that is diagnosed whole
    assert peak_mebibytes(8) < 128  # less than the two files alone


@pytest.mark.parametrize("width", [1024, 2048])
def test_wide_failing_groups_with_repeated_values_count_only_what_is_wrong(width):
    golden = np.random.default_rng(0).integers(0, 300, (4, width))
    output = golden[:, ::-1].copy()
    output[:, :3] = -1
    assert gk.compare(output, gk.Expect(golden, groups=np.arange(4)[:, None])).wrong == 12
