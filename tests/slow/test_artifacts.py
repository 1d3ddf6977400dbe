"""The tree that `run --out` leaves, and the account that `diff` gives of two of them."""

import codecs
import json
import re
import shutil
import signal
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from diffing import LFS_POINTER, changes, command, diff, npy, statuses, write
from harness import ROOT, Project, kinds, messages, snapshot

from goldenkit.tools.diff import blocks, streaming

KERNEL = """\
__global__ void twice(float* in, float* out, int n, int fault) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    out[i] = 2 * in[i];
    if (fault == 1 && i >= 96) out[i] = 0;
    if (fault == 2) out[i] *= 1.00005f;
    if (fault == 3 && i == 0) in[0] = 7;
    if (fault == 4) out[i + 100000] = 0;
}
"""
SUITE = """
WRONG, DRIFT, STRAY, CRASH = 1, 2, 3, 4


class Faulty(Double):
    faults = {}

    def launch(self, dev, src0, output):
        dev.kernel("kernel.cu", "twice")(2, 64, (src0, output, self.n, self.faults.get(self.n, 0)))


class OnGpu(Faulty):
    requires = "cuda"
"""
NAMES = ["same", "drifts", "breaks", "mended", "hopeless", "strays", "crashes", "regenerated", "removed"]
CASES = "{" + ", ".join(f"{name!r}: Faulty({100 + n})" for n, name in enumerate(NAMES)) + ", 'gpu': OnGpu(1)}"
ACCOUNT = {
    "Demo.same": ("identical", "pass"),
    "Demo.gpu": ("identical", "skip"),
    "Demo.drifts": ("drifted", "pass"),
    "Demo.breaks": ("newly-failing", "fail"),
    "Demo.strays": ("newly-failing", "fail"),
    "Demo.crashes": ("newly-failing", "fail"),
    "Demo.mended": ("fixed", "pass"),
    "Demo.hopeless": ("still-failing", "fail"),
    "Demo.regenerated": ("golden-changed", "pass"),
    "Demo.removed": ("removed", "error"),
    "Demo.added": ("added", "pass"),
}


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """A project after two runs, between which its kernel broke. It holds base/, new/ and lean/."""
    project = Project(tmp_path_factory.mktemp("nights"))
    # The first night's kernel has none of the later faults in it.
    first = "".join(line for line in KERNEL.splitlines(True) if not any(f"fault == {n}" in line for n in "234"))
    project.add_suite(CASES, code=SUITE.replace("{}", "{103: WRONG, 104: WRONG}"), kernel=first)
    project("gen", "--all")
    goldens = snapshot(project.golden)
    assert project.run("--all", "--out", "base").code == 1
    assert snapshot(project.golden) == goldens
    project.write("cases/demo/kernel.cu", KERNEL)
    faults = "101: DRIFT, 102: WRONG, 105: STRAY, 106: CRASH"
    project.edit("cases/demo/suite.py", "103: WRONG", faults)
    project.edit("cases/demo/suite.py", "'removed'", "'added'")
    project("gen", "regenerated", "--seed", "1")
    goldens = snapshot(project.golden)
    project.last_run = project.run("--all", "--out", "new")
    project.run("--all", "--out", "lean", "--keep", "failed")
    assert snapshot(project.golden) == goldens
    return project


@pytest.fixture(autouse=True)
def on_a_laptop_with_no_suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fetched(nights, *trees):
    return [Path(shutil.copytree(nights.root / tree, tree)) for tree in trees]


def test_two_zipped_runs_give_the_right_account_in_every_format(nights, project):
    shutil.make_archive("monday", "zip", nights.root / "base")
    shutil.make_archive("tuesday", "zip", nights.root, "new")
    reports = ["--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html"]
    outcome = project("diff", "monday.zip", "tuesday.zip", *reports)
    outcome.report = json.loads(Path("r.json").read_text())
    assert outcome.code == 1 and changes(outcome) == ACCOUNT

    assert "everything from element 96 on" in messages(outcome.cases["Demo.breaks"])
    assert kinds(outcome.cases["Demo.strays"]) == ["input-modified"]
    assert kinds(outcome.cases["Demo.crashes"]) == ["out-of-bounds"]
    drifted = outcome.cases["Demo.drifts"]
    assert (drifted["tolerance_before"], drifted["tolerance_used"]) == pytest.approx((0, 0.49), abs=0.01)
    assert outcome.report["device"] == nights.last_run.report["device"] and "numpy" in outcome.report["versions"]

    tags = {"fail": ["failure"], "error": ["error"], "skip": ["skipped"], "pass": []}
    junit = {
        f"Demo.{case.get('name')}": [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
        for case in ElementTree.parse("r.xml").iter("testcase")
    }
    assert junit == {name: tags[status] for name, (_, status) in ACCOUNT.items()}

    for text in (outcome.text, Path("r.md").read_text().replace("\\", "")):
        assert "everything from element 96 on" in text and "input src0" in text
        assert all(words in text for words in ("newly failing", "still failing", "fixed", "removed", "49%"))
        assert text.index("Demo.breaks") < text.index("Demo.hopeless") < text.index("Demo.drifts")
    page = json.loads(re.search(r"<script [^>]*application/json[^>]*>(.*?)</script>", Path("r.html").read_text())[1])
    assert {case["id"]: (case["change"], case["status"]) for case in page} == ACCOUNT
    assert {case["id"] for case in page if any(output["pictures"] for output in case["outputs"])} == {
        "Demo.breaks",
        "Demo.hopeless",
        "Demo.drifts",
    }


def test_a_tree_alone_gives_the_runs_verdicts(nights):
    for tree in fetched(nights, "new", "lean"):
        outcome = diff(tree)
        assert outcome.code == 1 and statuses(outcome) == statuses(nights.last_run)
        for name, case in nights.last_run.cases.items():
            assert outcome.cases[name]["findings"] == case["findings"]
    assert json.loads(Path("new/report.json").read_text())["cases"] == nights.last_run.report["cases"]
    assert "<- wrong" in command("show", "new/Demo.breaks").text
    assert "values match" in command("show", "added", "--out", "new").text


def test_keep_failed_drops_data_and_keeps_the_account(nights):
    base, lean = fetched(nights, "base", "lean")
    assert {path.parent.name for path in lean.rglob("*.bin")} == {
        name for name, (_, status) in ACCOUNT.items() if status == "fail"
    }
    assert changes(diff(base, lean)) == ACCOUNT
    assert changes(diff(base, lean, "--rule", "bits")) == ACCOUNT | {
        "Demo.drifts": ("drifted", "fail"),
        "Demo.mended": ("fixed", "fail"),
        "Demo.regenerated": ("golden-changed", "fail"),
    }
    stricter = diff(lean, "--rule", "exact")
    assert (statuses(stricter)["Demo.same"], statuses(stricter)["Demo.drifts"]) == ("pass", "error")
    assert "--keep all" in stricter.text


def test_diff_never_passes_what_run_failed(nights):
    (new,) = fetched(nights, "new")
    failed = {name for name, status in statuses(nights.last_run).items() if status == "fail"}

    def failures(*arguments):
        return {name for name, status in statuses(diff(*arguments)).items() if status == "fail"}

    assert failures(new, "--rule", "close:atol=1e9", "--allow-missing") == failed
    assert diff(new / "Demo.strays").code == 1
    assert diff(new / "Demo.strays/golden.bin", new / "Demo.strays/output.bin").code == 1
    shutil.copy(new / "Demo.breaks/golden.bin", new / "Demo.breaks/output.bin")
    report = (new / "report.json").read_bytes()
    (new / "report.json").unlink()
    assert failures(new) == failed
    (new / "report.json").write_bytes(report)
    (new / "Demo.strays/output.verdict.json").unlink()
    shutil.rmtree(new / "Demo.crashes")
    assert failures(new) == failed


def test_a_run_without_out_also_leaves_its_failure(nights, project):
    fetched(nights, "cases")
    project.run("strays", "crashes")
    assert statuses(diff(".", "--allow-missing")) == {"Demo.strays": "fail", "Demo.crashes": "fail"}
    project.edit("cases/demo/suite.py", "105: STRAY", "105: 0")
    assert project.run("strays").code == diff("golden/Demo.strays").code == 0


def edit_manifest(case, change):
    write(case / "case.json", change((case / "case.json").read_bytes()))


def edit_array(path, change):
    write(path, change(np.fromfile(path, np.float32)))


@pytest.mark.parametrize(
    ("spoil", "status", "words"),
    [
        (lambda case: edit_manifest(case, lambda text: codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n")), "pass", ""),
        (lambda case: edit_manifest(case, lambda text: text.decode().encode("utf-16")), "pass", ""),
        (lambda case: [path.rename(path.with_name(path.name.upper())) for path in [*case.iterdir()]], "pass", ""),
        (lambda case: [edit_array(case / name, npy) for name in ("golden.bin", "output.bin")], "pass", ""),
        (lambda case: (case / "output.bin").rename(case / "output_z.bin"), "pass", ""),
        (lambda case: edit_array(case / "output.bin", lambda values: values + 1), "fail", "not the one that the run"),
        (lambda case: shutil.copy(case / "src0.bin", case / "output_z.bin"), "fail", "output (output_z.bin)"),
        (lambda case: [write(case / f"{name}_idx.bin", name.encode()) for name in ("golden", "output")], "fail", ""),
        (lambda case: edit_array(case / "output.bin", lambda values: values[:60]), "fail", "240 bytes"),
        (lambda case: edit_array(case / "golden.bin", lambda values: values + 1), "error", "was changed"),
        (lambda case: edit_manifest(case, lambda text: text[:99]), "error", "case.json is damaged"),
        (lambda case: write(case / "output.verdict.json", b"{"), "error", "output.verdict.json is cut short"),
        (lambda case: [write(path, LFS_POINTER) for path in case.glob("*.bin")], "error", "git lfs pull"),
        (lambda case: (case / "golden.bin").unlink(), "error", "golden.bin is missing"),
        (lambda case: (case / "output.bin").unlink(), "error", "output.bin is missing"),
        (shutil.rmtree, "error", "report lists it"),
    ],
)
def test_a_passing_case_after_its_journey(nights, spoil, status, words):
    (new,) = fetched(nights, "new")
    spoil(new / "Demo.same")
    outcome = diff(new)
    assert statuses(outcome)["Demo.same"] == status and words in outcome.text


def test_what_changed_around_the_cases_is_said(nights):
    base, new = fetched(nights, "base", "new")
    report = json.loads((base / "report.json").read_text())
    write(base / "report.json", json.dumps(report | {"device": "H100", "versions": {"numpy": "1.0"}}).encode())
    edit_manifest(base / "Demo.same", lambda text: text.replace(b'"fitted"', b'"exact"'))
    shutil.rmtree(new / "Demo.drifts")
    outcome = diff(base, new)
    assert "the device changed from H100 to" in outcome.text and "numpy changed from 1.0 to" in outcome.text
    assert outcome.cases["Demo.same"]["notes"] == ["changed: the rule of output"]
    assert "was exact and is now fitted" in messages(outcome.cases["Demo.same"])
    assert changes(outcome)["Demo.drifts"] == ("removed", "error")


def test_reusing_a_tree(nights, project):
    fetched(nights, "cases")
    (tree,) = fetched(nights, "base")
    write(tree / "notes.txt", b"mine")
    project.run("mended", "--out", tree)
    assert statuses(diff(tree))["Demo.mended"] == statuses(diff(tree))["Demo.removed"] == "pass"
    project.write("cases/broken/suite.py", "1 / 0")
    project.edit("cases/demo/suite.py", CASES.replace("removed", "added"), "{'same': Faulty(100)}")
    outcome = project.run("--all", "--out", tree)
    assert statuses(diff(tree, "--allow-missing")) == statuses(outcome) and "Demo.removed" not in outcome.cases
    assert (tree / "notes.txt").exists() and not project.golden.exists()


def test_shards_merge_into_one_tree(nights, project):
    fetched(nights, "cases")
    for share in ("1/2", "2/2"):
        project.run("same", "strays", "--shard", share, "--out", "tree")
    assert statuses(diff("tree")) == {"Demo.same": "pass", "Demo.strays": "fail"}
    assert command("report", "tree/report-1-of-2.json", "tree/report-2-of-2.json").code == 1
    assert command("report", "--json", "tree/report-1-of-2.json", "tree/report-2-of-2.json").code == 2
    lost = json.loads(Path("tree/report-1-of-2.json").read_text())["cases"][0]["id"]
    shutil.rmtree(f"tree/{lost}")
    Path("tree/report-1-of-2.json").unlink()
    assert statuses(diff("tree"))["shard 1 of 2"] == "error"
    assert statuses(diff("tree", "--allow-missing"))["shard 1 of 2"] == "skip"


def test_out_never_replaces_goldens(nights, project):
    fetched(nights, "cases", "golden")
    shutil.copytree("golden", "theirs")
    for out in ("golden/inside", "theirs"):
        outcome = project.run("--all", "--out", out, "--keep", "failed")
        assert outcome.code == 2 and "Choose another folder" in outcome.text
    assert snapshot(Path("theirs")) == snapshot(project.golden) != {}
    assert "Give --out" in command("run", "--all", "--keep", "failed").text


def test_a_foreign_directory_gets_a_manifest_in_the_tree(nights, project):
    fetched(nights, "cases")
    shutil.copytree(nights.golden, "golden", ignore=shutil.ignore_patterns("case.json"))
    project.run("drifts", "breaks", "--out", "tree", "--rule", "close:atol=0.001")
    outcome = diff("tree")
    assert statuses(outcome) == {"Demo.drifts": "pass", "Demo.breaks": "fail"}
    assert outcome.cases["Demo.drifts"]["outputs"][0]["rule"] == "close:atol=0.001"
    assert not any(project.golden.rglob("*.json"))


def test_a_foreign_directory_keeps_a_failure_and_gets_nothing_for_a_pass(nights, project):
    fetched(nights, "cases")
    for name in ("same", "strays", "breaks"):
        shutil.copytree(
            nights.golden / f"Demo.{name}",
            f"golden/Demo.{name}",
            ignore=shutil.ignore_patterns("*.json", "*.limits.bin"),
        )
    project.run("same", "strays", "breaks")
    assert sorted(snapshot(Path("golden/Demo.same"))) == ["golden.bin", "output.bin", "src0.bin"]
    verdicts = {"Demo.same": "pass", "Demo.strays": "fail", "Demo.breaks": "fail"}
    assert statuses(diff("golden", "--dtype", "float", "--rule", "close:atol=1e9")) == verdicts
    assert diff("golden/Demo.strays/golden.bin", "golden/Demo.strays/output.bin", "--dtype", "float").code == 1
    # The C++ test has run since, and got the values right.
    shutil.copy("golden/Demo.breaks/golden.bin", "golden/Demo.breaks/output.bin")
    assert statuses(diff("golden")) == verdicts | {"Demo.breaks": "pass"}
    project("gen", "strays")
    assert not any(Path("golden/Demo.strays").glob("output*"))


def test_show_says_what_the_values_cannot(nights):
    fetched(nights, "lean")
    assert "The run failed, with input-modified" in command("show", "lean/Demo.strays").text
    assert "--keep all" in command("show", "lean/Demo.same").text


def test_a_failure_that_became_a_skip_is_no_success(nights):
    (new,) = fetched(nights, "new")
    skip = (new / "Demo.gpu/output.verdict.json").read_bytes()
    write("later/Demo.crashes/output.verdict.json", skip)
    assert changes(diff(new, "later"))["Demo.crashes"] == ("removed", "error")


def test_a_killed_run_leaves_no_pass(project):
    waits = """
    import time

    class Waits(Double):
        def launch(self, dev, src0, output):
            open("started", "w").close()
            time.sleep(99)
    """
    process = project.add_suite('{"waits": Waits(4)}', code=waits).start("run", "--all", "--backend=sim", "--out=tree")
    while not Path("started").exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    shutil.copy("tree/Demo.waits/golden.bin", "tree/Demo.waits/output.bin")
    outcome = diff("tree", "--allow-missing")
    assert outcome.code == 2 and kinds(outcome.cases["Demo.waits"]) == ["interrupted"]


FORMAT_1 = ROOT / "tests/formats/1/artifact"


def test_a_tree_of_format_1_stays_readable():
    outcome = diff(FORMAT_1)
    assert {name: (case["status"], kinds(case)) for name, case in outcome.cases.items()} == {
        "Format.dropped": ("pass", []),
        "Format.grouped": ("pass", []),
        "Format.records": ("pass", []),
        "Format.in_place": ("fail", ["overwritten"]),
        "Format.stray": ("fail", ["input-modified"]),
        "Format.gpu": ("skip", ["skipped"]),
    }
    assert changes(diff(FORMAT_1, FORMAT_1))["Format.dropped"] == ("identical", "pass")


def test_a_tree_with_the_optional_fields_stays_readable():
    outcome = diff(ROOT / "tests/formats/1-optional/artifact")
    assert [case["status"] for case in outcome.cases.values()] == ["pass"] * 3
    assert outcome.cases["Format.strided"]["outputs"][0]["axes"] == ["head", "dim"]


@pytest.mark.parametrize("in_blocks", [False, True])
def test_every_option_of_expect_is_applied_from_the_data_alone(in_blocks, monkeypatch):
    if in_blocks:
        monkeypatch.setattr(streaming, "WHOLE", 0)
        monkeypatch.setattr(streaming, "BLOCK", 3)
    tree = Path(shutil.copytree(FORMAT_1, "tree", ignore=shutil.ignore_patterns("report.json", "*.verdict.json")))
    outcome = diff(tree)
    assert [statuses(outcome)[f"Format.{name}"] for name in ("grouped", "records", "stray")] == ["pass"] * 3
    assert kinds(outcome.cases["Format.in_place"]) == ["overwritten"]
    write(tree / "Format.grouped/output.bin", np.fromfile(tree / "Format.grouped/output.bin", np.int32)[::-1])
    assert statuses(diff(tree))["Format.grouped"] == "fail"


def test_groups_too_wide_for_diff_keep_the_runs_verdict(monkeypatch):
    for module, name in ((streaming, "WHOLE"), (streaming, "BLOCK"), (blocks, "LONGEST_GROUP_SPAN")):
        monkeypatch.setattr(module, name, 1)
    assert "too wide" in diff(FORMAT_1 / "Format.grouped").only["notes"][0]
    assert diff(FORMAT_1 / "Format.grouped", "--rule", "bits").code == 2
