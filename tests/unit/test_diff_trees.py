"""`goldenkit diff TREE` and `diff BASE NEW` on the trees that C++ harnesses leave."""

import os
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from diffing import LFS_POINTER, changes, diff, npy, statuses, write, write_tree, zip_of
from harness import kinds, messages, snapshot

GOLDEN = np.linspace(1, 2, 64, dtype=np.float32)
NEAR, NEARER, WRONG = GOLDEN * np.float32(1 + 5e-5), GOLDEN * np.float32(1 + 1e-5), GOLDEN + 1
FLOAT = ("--dtype", "float32")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def case(output, golden=GOLDEN, **others):
    return {"golden.bin": golden, "output.bin": output} | {f"{name}.bin": data for name, data in others.items()}


@pytest.mark.parametrize(
    "names",
    [
        [("golden.bin", "output.bin")],
        [("golden.bin", "output_z.bin")],
        [("golden.bin", "output0.bin")],
        [("golden_output.bin", "output.bin")],
        [("GOLDEN.BIN", "Output.Bin")],
        [("golden_val.bin", "output_val.bin"), ("golden_idx.bin", "output_idx.bin")],
        [("golden0.bin", "output0.bin"), ("golden1.bin", "output1.bin")],
    ],
)
def test_upstream_names(names):
    right = {name: GOLDEN + number for number, pair in enumerate(names) for name in pair} | {"x1_gm.bin": WRONG}
    wrong = {f"T.wrong{number}": right | {output: -GOLDEN} for number, (_, output) in enumerate(names)}
    outcome = diff(write_tree("build/bin", {"T.right": right, **wrong}), *FLOAT)
    assert statuses(outcome) == {"T.right": "pass", **dict.fromkeys(wrong, "fail")}


def test_no_file_is_passed_over():
    tree = {
        "T.two_outputs": case(GOLDEN, output_z=WRONG),
        "T.extra_output": case(GOLDEN, output_idx=GOLDEN),
        "T.no_output": {"golden.bin": GOLDEN},
        "T.no_golden": {"output.bin": GOLDEN},
        "T.only_input": {"src0.bin": GOLDEN},
        "T.mixed": {"golden.npy": npy(GOLDEN), "output.bin": WRONG},
        "CMakeFiles": {"CMakeDetermineCompilerABI_C.bin": b"elf"},
    }
    outcome = diff(write_tree("tree", tree))
    failing = ["T.two_outputs", "T.mixed"]
    assert statuses(outcome) == {name: "fail" if name in failing else "error" for name in tree if name[:2] == "T."}


def test_a_missing_output_is_no_success_unless_allowed():
    write_tree("tree", {"T.a": case(GOLDEN), "T.b": {"golden.bin": GOLDEN}})
    outcome = diff("tree")
    assert outcome.code == 2 and "tree/T.b/output.bin is missing" in outcome.text
    assert diff("tree", "--allow-missing").code == 0
    assert diff("tree/T.b", "--allow-missing").code == 2


def test_a_guess_never_passes():
    golden = np.arange(512, dtype=np.uint32)
    outcome = diff(write_tree("tree", {"TGATHERTest.case1_float_topk": case(golden + 1, golden)}))
    assert outcome.code == 1 and "--dtype uint32" in outcome.text


def test_globs_give_a_dtype_shape_and_rule():
    Path("pyproject.toml").write_text("""
        [tool.goldenkit.diff]
        "*/golden_idx.bin" = { dtype = "int32" }
        "T.*_topk" = { dtype = "uint32", shape = [8, 8] }
        "*_float_strict" = { dtype = "float32", rule = "exact" }
        "*_float*" = { dtype = "float32", shape = "4x16" }
    """)
    indices = np.arange(64, dtype=np.uint32)
    sort = {"golden_val.bin": GOLDEN, "output_val.bin": NEAR, "golden_idx.bin": indices, "output_idx.bin": indices}
    tree = {"T.a_float": case(NEAR), "T.a_float_topk": case(indices + 1, indices), "T.a_float_strict": case(NEAR)}
    outcome = diff(write_tree("tree", tree | {"T.float_sort_float": sort, "T.other": case(NEAR)}))
    forms = {
        name: (case["status"], *((output["dtype"], output["shape"]) for output in case["outputs"]))
        for name, case in outcome.cases.items()
    }
    assert forms == {
        "T.a_float": ("pass", ("float32", [4, 16])),
        "T.a_float_topk": ("fail", ("uint32", [8, 8])),
        "T.a_float_strict": ("fail", ("float32", [64])),
        "T.float_sort_float": ("pass", ("int32", [64]), ("float32", [4, 16])),
        "T.other": ("fail", ("uint8", [256])),
    }
    assert diff("tree/T.a_float").code == 0
    assert diff("tree/T.a_float/golden.bin", "tree/T.a_float/output.bin").code == 0
    assert diff("tree/T.a_float_strict", "--rule", "default").code == 0


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('"*" = { dtyp = "int8" }', "unknown field `dtyp`"),
        ('"*" = { dtype = "flaot32" }', "float32"),
        ('"*" = { shape = [1.5] }', "shape[0]"),
        ('"*" = { rule = "close" }', "give a tolerance"),
        ('"*" = "int8"', "Expected `object`"),
    ],
)
def test_a_bad_setting_is_named(setting, words):
    Path("pyproject.toml").write_text(f"[tool.goldenkit.diff]\n{setting}\n")
    outcome = diff(write_tree("tree", {"T.a": case(GOLDEN)}))
    assert outcome.code == 2 and "pyproject.toml" in outcome.text and words in outcome.text


STORY = {
    "T.identical": (case(NEAR), case(NEAR), "identical", "pass"),
    "T.drifted": (case(NEARER), case(NEAR), "drifted", "pass"),
    "T.broken": (case(NEAR), case(WRONG), "newly-failing", "fail"),
    "T.fixed": (case(WRONG), case(NEAR), "fixed", "pass"),
    "T.still": (case(WRONG), case(WRONG), "still-failing", "fail"),
    "T.golden": (case(GOLDEN), case(WRONG, WRONG), "golden-changed", "pass"),
    "T.input": (case(GOLDEN, src0=GOLDEN), case(GOLDEN, src0=WRONG), "golden-changed", "pass"),
    "T.added": ({}, case(GOLDEN), "added", "pass"),
    "T.added_wrong": ({}, case(WRONG), "added", "fail"),
    "T.removed": (case(GOLDEN), {}, "removed", "error"),
    "T.lost_output": (case(GOLDEN), {"golden.bin": GOLDEN}, "removed", "error"),
}


def two_trees(*names):
    return [write_tree(side, {name: STORY[name][i] for name in names}) for i, side in enumerate(("base", "new"))]


def test_every_kind_of_change():
    outcome = diff(*two_trees(*STORY), *FLOAT)
    assert outcome.code == 1 and changes(outcome) == {name: story[2:] for name, story in STORY.items()}
    drifted = outcome.cases["T.drifted"]
    assert (drifted["tolerance_before"], drifted["tolerance_used"]) == pytest.approx((0.1, 0.5), abs=0.01)
    assert "changed: src0.bin" in outcome.cases["T.input"]["notes"]


@pytest.mark.parametrize("name", ["T.removed", "T.lost_output"])
def test_a_removed_case_is_no_success_unless_allowed(name):
    trees = two_trees("T.identical", "T.drifted", name)
    assert diff(*trees, *FLOAT).code == 2
    allowed = diff(*trees, *FLOAT, "--allow-missing")
    assert allowed.code == 0 and changes(allowed)[name] == ("removed", "skip")


def test_one_of_two_outputs_vanishing_with_its_golden_is_noticed():
    base = write_tree("base", {"T.a": case(GOLDEN, golden_idx=GOLDEN, output_idx=GOLDEN)})
    outcome = diff(base, write_tree("new", {"T.a": case(GOLDEN)}))
    assert outcome.code == 2 and "no longer has output_idx" in outcome.text


def test_bits_fails_drift_and_nothing_else():
    outcome = diff(*two_trees("T.identical", "T.drifted"), *FLOAT, "--rule", "bits")
    assert outcome.code == 1
    assert changes(outcome) == {"T.identical": ("identical", "pass"), "T.drifted": ("drifted", "fail")}
    assert kinds(outcome.cases["T.drifted"]) == ["drift"]


def test_an_unreadable_base_is_not_a_fix():
    outcome = diff(write_tree("base", {"T.a": case(LFS_POINTER)}), write_tree("new", {"T.a": case(GOLDEN)}))
    assert outcome.code == 2 and changes(outcome) == {"T.a": (None, "error")} and "git lfs" in messages(outcome.only)


def test_trees_of_outputs_alone():
    outputs = {"T.same": GOLDEN, "T.near": NEAR, "T.wrong": WRONG}
    new = write_tree("new", {name: {"output.bin": output} for name, output in outputs.items()})
    for file in ("output.bin", "golden.bin"):
        base = write_tree(f"base-{file}", {name: {file: GOLDEN} for name in outputs})
        assert statuses(diff(base, new, *FLOAT)) == {"T.same": "pass", "T.near": "pass", "T.wrong": "fail"}


def test_zips_as_other_systems_write_them():
    name = "T.café au lait"
    base = write_tree("base/deep/er", {name: case(NEARER), "T.b": case(GOLDEN)})
    files = snapshot(Path(write_tree("new", {name: case(NEAR), "T.b": case(GOLDEN)})))
    litter = {f"__MACOSX/{path}": b"junk" for path in files} | {"T.b/._golden.bin": b"junk", ".DS_Store": b"junk"}
    archives = {
        "flat.zip": files,
        "wrapped.ZIP": {f"./job 7/out/{path}": data for path, data in files.items()} | {"job 7/": b""},
        "windows.zip": {f"out/{path}".replace("/", "\\"): data for path, data in files.items()},
        "mac.zip": {unicodedata.normalize("NFD", path): data for path, data in files.items()} | litter,
        "download": files,
    }
    for archive, entries in archives.items():
        outcome = diff("base", write(archive, zip_of(entries)), *FLOAT)
        assert changes(outcome) == {name: ("drifted", "pass"), "T.b": ("identical", "pass")}, archive
    unflagged = zip_of({path.replace("é", "##"): data for path, data in files.items()}).replace(b"f##", "fé".encode())
    assert diff(base, write("unflagged.zip", unflagged), *FLOAT).code == 0


def test_one_case_uploaded_without_its_folder():
    base = write("monday.zip", zip_of(case(GOLDEN)))
    assert [*changes(diff(base, write("tuesday.zip", zip_of(case(WRONG))))).values()] == [("newly-failing", "fail")]


def test_cases_of_one_name_are_kept_apart():
    outcome = diff(write_tree("tree", {"x/cpu/T.a": case(GOLDEN), "x/cuda/T.a": case(WRONG), "x/T.b": case(GOLDEN)}))
    assert statuses(outcome) == {"cpu/T.a": "pass", "cuda/T.a": "fail", "T.b": "pass"}


def test_a_tree_without_cases():
    Path("empty").mkdir()
    assert "holds no case" in diff("empty").text
    outcome = diff(write("outer.zip", zip_of({"inner.zip": zip_of(case(GOLDEN))})))
    assert outcome.code == 2 and "inner.zip: unpack" in outcome.text


def test_a_case_keeps_its_past_when_another_of_its_name_turns_up():
    one = write_tree("one", {"add/case1": case(GOLDEN), "add/case2": case(GOLDEN)})
    two = write_tree(
        "two", {"job/add/case1": case(WRONG), "job/add/case2": case(GOLDEN), "job/mul/case1": case(GOLDEN)}
    )
    same = {"case2": ("identical", "pass")}
    assert changes(diff(one, two)) == same | {"add/case1": ("newly-failing", "fail"), "mul/case1": ("added", "pass")}
    assert changes(diff(two, one)) == same | {"case1": ("fixed", "pass"), "mul/case1": ("removed", "error")}


def test_inputs_in_a_folder_of_their_own_are_no_case():
    assert diff(write_tree("tree", {"add/input": {"input0.bin": WRONG}, "add/output": case(GOLDEN)})).code == 0


def test_a_changed_input_with_a_suffix_is_noticed():
    trees = (
        write_tree("base", {"T.a": case(GOLDEN, input_x=GOLDEN)}),
        write_tree("new", {"T.a": case(GOLDEN, input_x=NEAR)}),
    )
    assert changes(diff(*trees)) == {"T.a": ("golden-changed", "pass")}


@pytest.mark.parametrize("name", ["y_golden.bin", "expected.npy", "shard2.zip"])
def test_what_was_not_compared_is_named(name):
    outcome = diff(write_tree("tree", {"T.a": case(GOLDEN), "T.b": {name: GOLDEN}}))
    assert f"not compared: tree/T.b/{name}" in outcome.text


def test_a_forgotten_report_name_costs_no_artifact():
    data = zip_of(case(GOLDEN))
    assert diff("--html", write("a.zip", data), write("b.zip", data)).code == 2
    assert Path("a.zip").read_bytes() == data


def test_a_closed_pipe_changes_neither_the_exit_code_nor_the_reports(project):
    reader, writer = os.pipe()
    os.close(reader)
    process = project.start("diff", write_tree("tree", {"T.a": case(GOLDEN)}), "--json", "r.json", stdout=writer)
    os.close(writer)
    assert process.wait() == 0 and Path("r.json").exists()
