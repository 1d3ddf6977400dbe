"""What `gen` writes, and what `run` does with whatever a case's directory holds."""

import json
import os
import resource
import shutil
import signal
import time

import numpy as np
import pytest
from harness import ROOT, kinds, messages, snapshot

SUITE = "cases/demo/suite.py"


@pytest.fixture
def demo(project):
    assert project.add_suite()("gen", "--all").code == 0
    project.case = project.golden / "Demo.small"
    return project


def assert_refused(project, kind, *words):
    """Nothing is judged and nothing is lost."""
    before = {name: data for name, data in snapshot(project.case).items() if not name.startswith("output")}
    outcome = project.run()
    assert (outcome.code, kinds(outcome.only)) == (2, [kind]), outcome.text
    for word in words:
        assert word in messages(outcome.only)
    assert {name: data for name, data in snapshot(project.case).items() if name != "output.verdict.json"} == before


def test_gen_writes_raw_data_and_twice_changes_nothing(demo):
    source, golden = (np.fromfile(demo.case / name, "<f4") for name in ("src0.bin", "golden.bin"))
    assert source.size == 100
    assert (golden == 2 * source).all()
    before = snapshot(demo.golden)
    assert "1 unchanged" in demo("gen", "--all").text
    assert snapshot(demo.golden) == before
    assert str(demo.root).encode() not in before["Demo.small/case.json"]


def test_inputs_depend_on_the_seed_and_the_case_id_alone(demo):
    first = (demo.case / "src0.bin").read_bytes()
    demo.add_suite('{"other": Double(100), "small": Double(100)}')("gen", "--all")
    assert (demo.case / "src0.bin").read_bytes() == first != (demo.golden / "Demo.other/src0.bin").read_bytes()
    demo("gen", "small", "--seed", 7)
    assert (demo.case / "src0.bin").read_bytes() != first
    assert demo("gen", "small", "--check").code == 0
    assert "1 unchanged" in demo("gen", "small").text


def test_a_new_case_changes_no_file_of_another(demo):
    before = snapshot(demo.case)
    assert (
        demo.add_suite('{"small": Double(100), "new": Other(1)}', code="class Other(Double): ...")("gen", "--all").code
        == 0
    )
    assert snapshot(demo.case) == before


def test_run_generates_a_missing_directory_and_says_so(project):
    assert "generated its golden files" in project.add_suite().run().text
    assert "generated" not in project.run().text
    files = snapshot(project.golden / "Demo.small")
    assert files["output.bin"] == files["golden.bin"]


def test_a_harmless_edit_of_the_suite_changes_no_file(demo):
    demo.edit(SUITE, "2 * src0", "src0 + src0")
    before = snapshot(demo.case)
    assert demo.run().code == 0
    assert snapshot(demo.case).items() >= before.items()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2 * src0", "3 * src0"),
        ("uniform(-1, 1", "uniform(-2, 2"),
        ("2 * src0", "gk.Expect(2 * src0, rule='exact')"),
        ("2 * src0", "gk.Expect(2 * src0, atol=1.0)"),
        ("2 * src0", "2 * src0.astype(np.float64)"),
        ("Double(100)", "Double(101)"),
    ],
)
def test_a_suite_that_no_longer_gives_its_files(demo, old, new):
    demo.edit(SUITE, old, new)
    assert_refused(demo, "stale", "out of date", "goldenkit gen Demo.small")
    before = snapshot(demo.golden)
    assert demo("gen", "--all", "--check").code == 1
    assert snapshot(demo.golden) == before


def test_check_allows_a_reference_that_rounds_differently(demo):
    demo.edit(SUITE, "2 * src0", "np.nextafter(2 * src0, np.float32(9))")
    assert demo("gen", "--all", "--check").code == 0


def test_a_captured_tensor_is_loaded_and_watched(project):
    project.add_suite().edit(SUITE, "rng.uniform(-1, 1, self.n).astype(np.float32)", "gk.load('captured.npy')")
    np.save(project.root / "cases/demo/captured.npy", np.arange(100, dtype=">f4"))
    assert project.run().code == 0
    project.case = project.golden / "Demo.small"
    assert np.fromfile(project.case / "output.bin", "<f4").tolist() == list(range(0, 200, 2))
    np.save(project.root / "cases/demo/captured.npy", np.ones(100, "f4"))
    assert_refused(project, "stale", "src0")


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 400\n"


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("src0.bin", None, ["src0.bin is missing", "goldenkit gen Demo.small"]),
        ("golden.bin", lambda data: data[:-3], ["golden.bin", "397", "400", "goldenkit gen"]),
        ("golden.bin", lambda data: data[4:] + data[:4], ["golden.bin", "digest", "goldenkit gen"]),
        ("golden.bin", lambda data: LFS_POINTER, ["golden.bin", "git lfs pull"]),
        ("case.json", lambda data: LFS_POINTER, ["case.json", "git lfs pull"]),
        ("case.json", lambda data: data[:90], ["case.json", "cut short", "goldenkit gen"]),
        ("case.json", lambda data: b"", ["case.json", "goldenkit gen"]),
        ("case.json", lambda data: b"[1]", ["case.json", "damaged"]),
        ("case.json", lambda data: data.replace(b'"files"', b'"lost"'), ["case.json", "damaged"]),
        ("case.json", lambda data: data.replace(b'"src0.bin"', b'"../src0.bin"'), ["case.json", "damaged"]),
        ("case.json", lambda data: data.replace(b'"format": 3', b'"format": 4'), ["format 4", "Upgrade"]),
    ],
)
def test_a_damaged_file(demo, file, change, words):
    path = demo.case / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    assert_refused(demo, "files", *words)


def test_gen_repairs_a_damaged_directory_but_not_a_newer_one(demo):
    whole = snapshot(demo.case)
    (demo.case / "case.json").write_text("{")
    assert demo("gen", "--all").code == 0
    assert snapshot(demo.case) == whole | {"case.json.orig": b"{"}
    (demo.case / "case.json").write_text(json.dumps({"format": 4}))
    assert demo("gen", "--all").code == 2
    assert json.loads((demo.case / "case.json").read_text()) == {"format": 4}


def test_a_foreign_directory_is_judged_by_its_own_golden(demo):
    (demo.case / "case.json").unlink()
    np.ones(100, "f4").tofile(demo.case / "src0.bin")
    np.full(100, 3, "f4").tofile(demo.case / "golden.bin")
    outcome = demo.run()
    assert (outcome.code, kinds(outcome.only)) == (1, ["mismatch"])
    assert "differs from the suite's own reference" in outcome.text

    assert "golden.bin.orig" in demo("gen", "--all").text
    assert np.fromfile(demo.case / "golden.bin.orig", "f4").tolist() == [3] * 100


def test_a_foreign_file_of_the_wrong_size(demo):
    (demo.case / "case.json").unlink()
    np.ones(100, "f2").tofile(demo.case / "src0.bin")
    assert_refused(demo, "files", "src0.bin", "200", "400")


def test_a_full_disk_loses_nothing(demo):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    before = snapshot(demo.golden)
    demo.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    outcome = demo("gen", "--all", "--seed", 5, preexec_fn=limit_file_size)
    assert outcome.code == 2
    assert "cannot write golden/Demo.small" in outcome.text
    assert snapshot(demo.golden) == before


def test_a_place_that_cannot_be_written(project):
    project.add_suite().write("file", "")
    for command in ("gen", "run"):
        outcome = project(command, "--all", "--golden", "file/golden")
        assert outcome.code == 2
        assert "cannot write file/golden" in outcome.text


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write to a read-only folder")
def test_a_read_only_store_runs_with_out(demo):
    demo.case.chmod(0o555)
    assert "cannot write" in demo.run().text
    assert demo.run("--all", "--out", "out").code == 0


def test_ctrl_c_during_gen_leaves_whole_directories(project):
    cases = "{f'n{i}': Double(400_000 + i) for i in range(40)}"
    assert project.add_suite(cases)("gen", "n0", "n1", "n2", "n3", "n4", "n5").code == 0
    marker = project.golden / "Demo.n1/case.json"
    old = marker.read_bytes()
    process = project.start("gen", "--all", "--seed", 1)
    while process.poll() is None and marker.read_bytes() == old:
        time.sleep(0.001)
    process.send_signal(signal.SIGINT)
    text, _ = process.communicate()
    assert process.returncode == 2
    assert "Interrupted" in text
    assert "Traceback" not in text
    left = [path.name for path in project.golden.iterdir()]
    assert project("gen", "--check", *left).code == 0


@pytest.mark.parametrize("released", sorted(ROOT.glob("tests/formats/*/project")), ids=lambda path: path.parent.name)
def test_a_released_format_runs_unchanged(project, released):
    shutil.copytree(released, project.root, dirs_exist_ok=True)
    before = snapshot(project.golden)
    assert project("gen", "--all", "--check").code == 0
    outcome = project.run()
    assert (outcome.code, set(outcome.cases)) == (0, {path.name for path in (released / "golden").iterdir()})
    assert snapshot(project.golden).items() >= before.items()
