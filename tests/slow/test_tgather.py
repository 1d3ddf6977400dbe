"""The TGATHER suite: its committed goldens, its kernels on each backend, and directories written by other tools."""

import shutil

import numpy as np
import pytest
from harness import ROOT, kinds, needs_gpu, snapshot

MASKS = {
    "P0101": (0, 2, (5, 128), (4, 64), "U16"),
    "P1010": (1, 2, (7, 1024), (7, 1024), "U16"),
    "P0001": (0, 4, (3, 1056), (3, 1056), "I16"),
    "P0010": (1, 4, (4, 128), (4, 128), "I16"),
    "P0100": (2, 4, (5, 256), (5, 256), "U32"),
    "P1000": (3, 4, (6, 288), (6, 288), "I32"),
    "P1111": (0, 1, (7, 320), (7, 320), "I32"),
}
INDEXED = """float_32x1024_16x64 float_1024x16_1024x16 float_16x16_32x32 half_16x1024_16x128 half_1x16_1x16
half_1x32_1x32 half_1x64_1x64 half_1x128_1x128 half_1x128_1x64 half_16x16_32x32 int32_32x512_16x256
int16_32x256_32x64"""
COMPARED = {
    "case1_float_topk": ("f4", 16, 64, 32, ">", 80),
    "case2_s32_topk": ("i4", 8, 128, 64, "=", 80),
    "case3_float_topk": ("f4", 4, 256, 64, "=", 30),
    "case4_half_topk": ("f2", 2, 256, 32, ">", 100),
    "case5_half_topk": ("f2", 8, 128, 32, "=", 40),
}
TYPES = dict(float="f4", half="f2", U16="u2", I16="i2", U32="u4", I32="i4", int32="i4", int16="i2")  # noqa: C408


def foreign_cases():
    """The 38 directories as a project's own script would write them, with no help from goldenkit or the suite."""
    random = np.random.RandomState(19)
    for pattern, (first, step, narrow, wide, integer) in MASKS.items():
        for name in ("float", "half", integer):
            source = random.randint(1, 100, narrow if TYPES[name][1] == "2" else wide).astype(TYPES[name])
            yield f"case1_{name}_{pattern}", {"x1_gm": source, "golden": source[:, first::step]}, "output_z"
    for case in INDEXED.split():
        name, *shapes = case.split("_")
        size, count = (int(rows) * int(columns) for rows, columns in (shape.split("x") for shape in shapes))
        source, picks = random.randint(-20, 20, size).astype(TYPES[name]), random.randint(0, size, count).astype("i4")
        yield f"case_1D_{case}", {"src0": source, "src1": picks, "golden": source[picks]}, "output"
    for case, (dtype, rows, columns, k, test, threshold) in COMPARED.items():
        source, golden = random.randint(0, 100, (rows, columns)).astype(dtype), np.zeros((rows, k), "u4")
        for row, values in enumerate(source):
            hits = [j for j, value in enumerate(values) if (value > threshold if test == ">" else value == threshold)]
            golden[row, : len(hits)] = [row * columns + j for j in hits]
        yield case, {"src": source, "src1": np.full(rows, threshold, f"u{dtype[1]}"), "golden": golden}, "output"


@pytest.fixture
def tgather(project):
    project.copy_suite(ROOT / "cases/tgather")
    for directory in (ROOT / "golden").glob("TGATHERTest.*"):
        shutil.copytree(directory, project.golden / directory.name, ignore=shutil.ignore_patterns("output*"))
    return project


def test_the_committed_goldens_are_what_gen_writes(tgather):
    before = snapshot(tgather.golden)
    assert tgather("gen", "--all", "--check").code == 0
    assert tgather("gen", "--all").code == 0
    data = {name: content for name, content in snapshot(tgather.golden).items() if name.endswith(".bin")}
    assert data == {name: content for name, content in before.items() if name.endswith(".bin")}


def test_a_foreign_tree_runs_unchanged(project, backend):
    project.copy_suite(ROOT / "cases/tgather")
    expected = {}
    for case, files, output in foreign_cases():
        (project.golden / f"TGATHERTest.{case}").mkdir(parents=True)
        for name, array in files.items():
            array.tofile(project.golden / f"TGATHERTest.{case}/{name}.bin")
        expected[f"TGATHERTest.{case}/{output}.bin"] = files["golden"].tobytes()
    before = snapshot(project.golden)

    outcome = project.run("--skip-tag", "added", backend=backend)
    assert (outcome.code, len(outcome.cases), len(expected)) == (0, 38, 38)
    assert snapshot(project.golden) == before | expected


def test_foreign_names_are_those_that_a_cpp_test_reads(project):
    project.copy_suite(ROOT / "cases/tgather")
    assert project("gen", "case1_half_P0101", "case5_half_topk", "--foreign-names").code == 0
    assert project.run("case1_half_P0101", "case5_half_topk").code == 0
    assert sorted(name.partition("/")[2] for name in snapshot(project.golden)) == sorted(
        [
            "case.json",
            "x1_gm.bin",
            "golden.bin",
            "output_z.bin",
            "case.json",
            "src.bin",
            "src1.bin",
            "golden.bin",
            "output.bin",
        ]
    )


@needs_gpu
def test_both_backends_write_the_same_bytes(tgather):
    assert tgather.run(backend="cpu").code == 0
    on_cpu = snapshot(tgather.golden)
    assert tgather.run(backend="cuda").code == 0
    assert snapshot(tgather.golden) == on_cpu


def test_a_broken_kernel_fails_its_own_cases_only(tgather, backend):
    tgather.edit("cases/tgather/gather.cu", "value > threshold", "value >= threshold")
    outcome = tgather.run("case1_float_topk", "case3_float_topk", backend=backend)
    assert outcome.code == 1
    assert [kinds(case) for case in outcome.cases.values()] == [["mismatch"], []]


def test_an_edited_header_takes_effect_at_once(tgather, backend):
    case = "case_1D_float_16x16_32x32"
    assert tgather.run(case, backend=backend).code == 0
    tgather.edit("cases/tgather/gather.cuh", "blockIdx.x * blockDim.x + ", "")
    assert kinds(tgather.run(case, backend=backend).only) == ["unwritten"]
