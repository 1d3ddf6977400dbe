"""The review of goldens and rules: `diff OLD NEW` without outputs, `diff --base`, and git's driver."""

import json
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from diffing import changes, command, diff, write, write_tree
from harness import COMMAND, Project, kinds, messages, snapshot

from goldenkit.tools.diff import streaming

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
OPERATION = """
import ml_dtypes


class Op(Double):
    def __init__(self, golden, dtype=np.float32, inputs=lambda x: x):
        vars(self).update(n=128, _golden=golden, _dtype=dtype, _inputs=inputs)

    def inputs(self, rng):
        return {"src0": self._inputs(rng.uniform(1, 2, (8, 16))).astype(self._dtype)}

    def golden(self, src0):
        return self._golden(src0)


E, ROW, PLACES = gk.Expect, np.arange(8)[:, None] == 3, np.arange(128).reshape(8, 16)
record = lambda x: np.rec.fromarrays([x, PLACES.astype(np.int32)], names="score,index").view(np.ndarray)
"""
MOVED, LOOSER = "golden-moved", "rule-loosened"
# The arguments of a case before and after, what the review finds, and words that it must say.
EDITS = {
    "same": ("lambda x: x", "lambda x: x", [], ""),
    "broken": ("lambda x: x", "lambda x: E(x * 1.1, atol=0.5)", [MOVED, LOOSER], "is now fitted with atol=0.5"),
    "row": ("lambda x: E(x, rule='close:atol=0.01')", "lambda x: E(x + ROW, rule='close:atol=0.01')", [MOVED], "row 3"),
    "digits": ("lambda x: x", "lambda x: x * np.float32(1 + 1e-6)", [], "within its old rule fitted"),
    "shape": ("lambda x: x", "lambda x: x.T", [MOVED], "is now float32 [16, 8]"),
    "masked": ("lambda x: E(x, where=~ROW)", "lambda x: E(x + ROW, where=~ROW)", [], "in 0 of 112 elements"),
    "redrawn": ("lambda x: x", "lambda x: x, inputs=lambda x: 3 * x", [], "other inputs"),
    "redrawn_looser": ("lambda x: x", "lambda x: E(x, atol=0.5), inputs=np.square", [LOOSER], "times the error"),
    "redrawn_default": ("lambda x: x", "lambda x: E(x, rule='default'), inputs=np.square", [LOOSER], "other limits"),
    "redrawn_bounds": ("lambda x: E(x, atol=x / 99)", "lambda x: E(x, atol=x / 99), inputs=lambda x: x + .1", [], ""),
    "redrawn_mask": ("lambda x: x", "lambda x: E(x, where=~ROW), inputs=np.square", [LOOSER], "unchecked"),
    "tighter": ("lambda x: E(x, atol=0.5)", "lambda x: E(x, rule='exact')", [], "is now exact, which is no looser"),
    "bounds": ("lambda x: E(x, atol=ROW * 0.1)", "lambda x: E(x, atol=ROW * 0.15)", [LOOSER], "in 16 of 128"),
    "traded": ("lambda x: E(x, rule='close:atol=.15')", "lambda x: E(x, rule='close:rtol=.1')", [LOOSER], "1.33 times"),
    "steps": ("lambda x: E(x, rule='ulp:1')", "lambda x: E(x, rule='ulp:4')", [LOOSER], "4 times"),
    "one_step": (
        "lambda x: E(x, rule='default'), ml_dtypes.bfloat16",
        "lambda x: E(x, rule='ulp:1'), ml_dtypes.bfloat16",
        [],
        "no looser",
    ),
    "differ": ("lambda x: E(x, rule='ulp:1,differ=0.01')", "lambda x: E(x, rule='ulp:1')", [LOOSER], "differ"),
    "outliers": ("lambda x: E(x, rule='te')", "lambda x: E(x, rule='te:allowed=9')", [LOOSER], "9 wrong elements"),
    "nan": ("lambda x: E(x, atol=1)", "lambda x: E(x, rule='te')", [LOOSER], "passes a NaN"),
    "zeros": ("lambda x: E(x, rule='bits')", "lambda x: E(x, rule='exact')", [LOOSER], "the other zero"),
    "integers": ("lambda x: E(x, rule='bits'), np.int32", "lambda x: E(x, rule='default'), np.int32", [], "no looser"),
    "where": ("lambda x: x", "lambda x: E(x, where=~ROW)", [LOOSER], "16 more elements unchecked"),
    "unmasked": ("lambda x: E(x, where=~ROW, rule='default')", "lambda x: E(x, rule='default')", [], "no looser"),
    "gaps": ("lambda x: E(x, untouched=ROW)", "lambda x: E(x, where=~ROW)", [LOOSER], "16 more elements unchecked"),
    "groups": ("lambda x: x", "lambda x: E(x, groups=0)", [LOOSER], "other orders"),
    "field": ("record", "lambda x: E(record(x), rule={'index': 'close:atol=1'})", [LOOSER], "where it allowed none"),
}


def generated(root, side):
    cases = ", ".join(f"{name!r}: Op({edit[side]})" for name, edit in EDITS.items())
    project = Project(root).add_suite(f"{{{cases}}}", code=OPERATION)
    assert project("gen", "--all").code == 0
    return project.golden


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    return [generated(tmp_path_factory.mktemp(name), side) for side, name in enumerate(("old", "new"))]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def of_case(trees, name):
    return [tree / f"Demo.{name}" for tree in trees]


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("name", EDITS)
def test_an_edit_needs_consent_only_if_it_lets_more_pass(trees, name, in_blocks, monkeypatch):
    if in_blocks:
        monkeypatch.setattr(streaming, "WHOLE", 32)
        monkeypatch.setattr(streaming, "BLOCK", 32)
    outcome, (_, _, found, words) = diff(*of_case(trees, name)), EDITS[name]
    assert (kinds(outcome.only), outcome.code) == (found, int(bool(found))), outcome.text
    assert words in " ".join(outcome.text.split())
    accepted = diff(*of_case(trees, name), "--accept")
    assert (kinds(accepted.only), accepted.code) == (found, 0)


def test_a_move_is_counted_measured_and_drawn(trees):
    (revision,) = diff(*of_case(trees, "row")).only["revisions"]
    assert [revision[key] for key in ("compared", "moved", "beyond")] == [128, 16, 16]
    assert revision["furthest"] == pytest.approx(100) and revision["pictures"][0]["planes"]
    (revision,) = diff(*of_case(trees, "digits")).only["revisions"]
    assert (revision["moved"], revision["beyond"]) == (128, 0) and 0.005 < revision["furthest"] < 0.02
    assert diff(*of_case(trees, "digits"), "--rule", "bits").code == 1


@pytest.mark.parametrize("accept", [(), ("--accept",)])
def test_it_stands_in_the_headline_of_every_report(trees, tmp_path, accept):
    headline = "1 golden moved beyond its old rule and 1 rule got looser" + " (accepted)" * len(accept)
    assert diff(*of_case(trees, "broken"), *accept).report["objections"] == {MOVED: 1, LOOSER: 1}
    again = command("report", "diff.json", "--markdown", "r.md", "--junit", "r.xml", "--html", "r.html")
    assert again.code == 1 - len(accept) and again.text.splitlines()[-1].startswith(f"{headline}; 1 ")
    assert (tmp_path / "r.md").read_text().startswith(f"## goldenkit diff: {headline}; 1 ")
    assert f"<title>{headline}; 1 " in (tmp_path / "r.html").read_text()
    assert ElementTree.parse("r.xml").find("testsuite/system-out").text.startswith(headline)


def test_without_the_data_a_change_is_no_success(trees, tmp_path):
    bare = [
        shutil.copytree(tree, tmp_path / tree.parent.name, ignore=shutil.ignore_patterns("*.bin")) for tree in trees
    ]
    outcome = diff(*bare)
    for name, (_, _, found, _) in EDITS.items():
        assert outcome.cases[f"Demo.{name}"]["status"] != "pass" or not found, name
    assert [outcome.cases[f"Demo.{name}"]["status"] for name in ("same", "tighter", "redrawn")] == ["pass"] * 3
    assert kinds(outcome.cases["Demo.broken"]) == ["unmeasured", LOOSER]
    assert (diff(*of_case(bare, "digits")).code, diff(*of_case(bare, "digits"), "--accept").code) == (2, 0)


def test_damage_cannot_be_accepted(trees, tmp_path):
    new = shutil.copytree(trees[0] / "Demo.same", tmp_path / "new")
    write(new / "golden.bin", np.zeros(128, np.float32))
    outcome = diff(trees[0] / "Demo.same", new, "--accept")
    assert outcome.code == 2 and "golden.bin" in messages(outcome.only)


def test_files_without_manifests_are_reviewed_where_their_inputs_are_known():
    one = np.ones(8, np.float32)
    old, new = (
        write_tree(side, {"T.known": {"src0.bin": one, "golden.bin": golden}, "T.unknown": {"golden.bin": golden}})
        for side, golden in (("old", one), ("new", 2 * one))
    )
    for reading in ((), ("--dtype", "float32")):
        outcome = diff(old, new, *reading)
        assert changes(outcome) == {"T.known": ("golden-changed", "fail"), "T.unknown": ("golden-changed", "pass")}


def git(project, *arguments):
    return subprocess.run(
        [*GIT, *arguments], cwd=project.root, env=project.environment, check=True, text=True, capture_output=True
    ).stdout


@pytest.fixture
def committed(project):
    """A project whose last commit broke a kernel and its reference alike, and loosened the rule."""
    project.add_suite('{"a": Double(100), "b c": Double(0)}')
    git(project, "init", "-q")
    for edit in ("2 * src0", "gk.Expect(3 * src0, atol=0.5)"):
        project.edit("cases/demo/suite.py", "2 * src0", edit)
        assert project("gen", "--all").code == 0
        git(project, "add", "-A")
        git(project, "commit", "-qm", "change")
    return project


def test_the_old_tree_comes_from_git_and_outputs_do_not_count(committed, monkeypatch):
    assert committed.run().code == 1
    before = snapshot(committed.root / ".git")
    assert changes(diff("--base", "HEAD")) == dict.fromkeys(["Demo.a", "Demo.b c"], ("identical", "pass"))
    monkeypatch.chdir("cases")
    outcome = diff("--base", "HEAD^", "../golden")
    assert outcome.code == 1 and kinds(outcome.cases["Demo.a"]) == [MOVED, LOOSER]
    assert "scaled by 1.5" in messages(outcome.cases["Demo.a"])
    assert snapshot(committed.root / ".git") == before


def test_cases_and_outputs_that_are_gone_are_no_success(committed):
    manifest = committed.golden / "Demo.a/case.json"
    document = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(document | {"outputs": {"output_other": document["outputs"]["output"]}}))
    assert "no longer has output" in diff("--base", "HEAD").text
    assert kinds(diff("--base", "HEAD", "--allow-missing").cases["Demo.a"]) == [LOOSER]
    shutil.rmtree(committed.golden)
    outcome = diff("--base", "HEAD")
    assert outcome.code == 2 and set(changes(outcome).values()) == {("removed", "error")}


def test_the_old_files_come_through_gits_filters(committed):
    for direction in ("clean", "smudge"):
        git(committed, "config", f"filter.packed.{direction}", "base64" if direction == "clean" else "base64 -d")
    committed.write(".gitattributes", "*.bin binary filter=packed\n")
    git(committed, "add", "--renormalize", ".")
    git(committed, "commit", "-qm", "pack")
    committed.edit("cases/demo/suite.py", "3 * src0", "9 * src0")
    committed("gen", "--all")
    assert kinds(diff("--base", "HEAD").cases["Demo.a"]) == [MOVED]


def test_a_wrong_call_is_named(committed, tmp_path_factory, monkeypatch):
    for arguments, words in {
        ("--base", "nowhere"): "no commit 'nowhere'",
        ("--base", "--help"): "no commit '--help'",
        ("--base", "HEAD", "cases"): "holds a golden",
        ("--base", "HEAD", "/"): "outside the repository",
        ("golden", "--accept"): "needs two trees",
        (): "Give two files",
    }.items():
        assert (outcome := diff(*arguments)).code == 2 and words in outcome.text
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert "not a git repository" in diff("--base", "HEAD").text


def test_git_diff_says_how_a_file_changed(committed):
    git(committed, "config", "diff.goldenkit.command", shlex.join([*COMMAND, "diff", "--git"]))
    committed.write(".gitattributes", "*.bin binary diff=goldenkit\n")
    (committed.golden / "Demo.a/src0.bin").unlink()
    text = git(committed, "diff", "HEAD^", "--", "golden/Demo.a")
    assert "golden/Demo.a/golden.bin  float32 [100]" in text and "100 of 100 elements" in text
    assert "scaled by 1.5" in text and "removed, with 400 bytes" in text and '+      "atol": 0.5' in text
