"""Committing only manifests, pruning, and renewing many goldens at once."""

import shlex
import shutil

import pytest
from harness import kinds, messages, snapshot

# NumPy stands in for the kernel, which saves compiling.
CODE = """
    SCALE = 1

    class Op(Double):
        def inputs(self, rng):
            return {"src0": rng.random(self.n, np.float32) * (SCALE if self.n > 8 else 1)}

        def golden(self, src0):
            return gk.Expect(2 * src0, rule="auto")

        def launch(self, dev, src0, output):
            output.array[:] = 2 * src0.array
"""


@pytest.fixture
def project(project):
    return project.add_suite("gk.cases(Op, n=[8, 16, 32])", code=CODE)


def remove_data(project):
    for path in project.golden.glob("*/*.bin"):
        path.unlink()


def test_files_are_made_again_and_held_to_their_manifests(project):
    project.write("pyproject.toml", '[tool.goldenkit]\ncommit = "manifests"\n')
    project("gen", "--all", "--seed", 5)
    committed = snapshot(project.golden)
    remove_data(project)
    bare = snapshot(project.golden)
    assert project("gen", "--all", "--check").code == 0
    assert project.run("--all", "-j1", "--out", "tree").code == 0
    assert snapshot(project.golden) == bare
    assert snapshot(project.root / "tree").items() > committed.items()

    # A pull brings another manifest to the files of n8, and someone has edited one of n16.
    project("gen", "n8", "n16", "--seed", 6)
    (project.golden / "Demo.n8/case.json").write_bytes(committed["Demo.n8/case.json"])
    (project.golden / "Demo.n16/golden.bin").write_bytes(bytes(64))
    project.edit("golden/Demo.n32/case.json", '"numpy": "', '"numpy": "0.')
    project.edit("cases/demo/suite.py", "SCALE = 1", "SCALE = 1.000001")
    cases = project.run("--all", "-j1").cases
    assert list(map(kinds, cases.values())) == [[], ["files"], ["stale"]]
    assert "src0.bin and golden.bin, made again, are not as case.json lists: numpy was 0." in messages(
        cases["Demo.n32"]
    )
    now = snapshot(project.golden)
    assert now["Demo.n8/golden.bin"] == committed["Demo.n8/golden.bin"]
    assert now["Demo.n16/golden.bin"] == bytes(64)
    assert not [name for name in now if name.endswith(".orig") or name == "Demo.n32/golden.bin"]


def test_one_command_renews_the_stale_goldens_and_no_others(project):
    project.add_suite("gk.cases(Op, n=[16, 32])", code=CODE, name="Whole")("gen", "--all")
    for suite in ("demo", "whole"):
        project.edit(f"cases/{suite}/suite.py", "SCALE = 1", "SCALE = 2")
    (note,) = project.run("--all", "-j1").report["notes"]
    assert note == "4 goldens are stale. To renew them all: goldenkit gen Demo.n16 Demo.n32 'Whole.*'"
    assert "4 written" in project(*shlex.split(note.partition(": goldenkit ")[2])).text


def test_prune_removes_only_what_goldenkit_wrote_for_cases_that_are_gone(project):
    project.add_suite('{"a": Op(8)}', code=CODE, name="Gone").run("--all", "-j1")
    shutil.rmtree(project.root / "cases/gone")
    shutil.copytree(project.golden / "Demo.n8", project.golden / "Demo.n8.copy")
    project.write("golden/Demo.n16/golden.bin", "captured by hand")
    project.edit("cases/demo/suite.py", "[8, 16, 32]", "[8]")
    before = snapshot(project.golden)

    project.write("cases/broken/suite.py", "import absent")
    assert "cannot tell which cases exist" in project("gen", "--all", "--prune").text
    shutil.rmtree(project.root / "cases/broken")
    assert "3 out of date" in project("gen", "--prune", "--check").text
    assert snapshot(project.golden) == before

    shutil.copytree(project.root / "cases", project.root / "some")
    shutil.copytree(project.golden, project.root / "all")
    assert "of Gone were not pruned" in project("gen", "--prune", "--cases", "some", "--golden", "all").text
    one_suite = project("gen", "--prune", "--cases", "cases/demo").text
    assert "pruned, but for golden.bin" in one_suite
    assert "the directories of Gone were not pruned" in one_suite
    assert (project.golden / "Gone.a").exists()
    assert project("gen", "--all", "--prune").code == 0
    kept = ("Demo.n8", "Demo.n16/golden.bin")
    assert snapshot(project.golden) == {name: data for name, data in before.items() if name.startswith(kept)}
    assert len(list(project.golden.iterdir())) == 3
