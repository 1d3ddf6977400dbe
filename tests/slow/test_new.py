import subprocess

import pytest
from harness import kinds, snapshot


def git(project, *arguments):
    return subprocess.run(["git", *arguments], cwd=project.root, capture_output=True, text=True, check=True).stdout


def test_the_new_suite_passes_and_can_fail(project, backend):
    project.write("pyproject.toml", f"[tool.goldenkit]\nbackends = [{backend!r}]\n")
    told = project("new", "row-softmax").text
    assert "Next: goldenkit run row-softmax" in told and "Then: goldenkit probe row-softmax" in told
    outcome = project.run("--all", "--jobs", "1", backend=backend)
    assert outcome.code == 0
    assert [case["status"] for case in outcome.cases.values()] == ["pass"] * 3
    project.edit("cases/row-softmax/kernel.cu", "i < n", "i < n - 1")
    assert kinds(project.run("half_partial_block", backend=backend).only) == ["unwritten"]


def test_git_ignores_outputs_and_takes_goldens_for_binary_in_the_configured_folders(project):
    git(project, "init", "-q")
    project.write("pyproject.toml", '[tool.goldenkit]\ncases = "tests/kernels"\ngolden = "tests/data[1]"\n')
    assert project("new", "demo").code == 0
    assert (project.root / "tests/kernels/demo/suite.py").exists()
    files = [
        f"tests/data[1]/demo.a/{name}" for name in ("output.bin", "output.verdict.json", "golden.bin", "case.json")
    ]
    for file in files:
        project.write(file, "")
    listed = git(project, "ls-files", "--others", "--exclude-standard").splitlines()
    assert [file for file in files if file in listed] == files[2:]
    assert git(project, "check-attr", "text", files[2]).endswith("text: unset\n")


def test_git_files_keep_their_bytes_and_get_each_line_once(project):
    (project.root / ".gitignore").write_bytes(b"caf\xe9\r\nsweep-failures/\r\nbuild")
    project.write("cases/first/mine.cu", "mine")
    assert [project("new", name).code for name in ("first", "second")] == [0, 0]
    files = snapshot(project.root)
    assert files[".gitignore"] == b"caf\xe9\r\nsweep-failures/\r\nbuild\r\n/golden/*/output*\r\n"
    assert files[".gitattributes"] == b"*.bin binary\n*.npy binary\n"
    assert files["cases/first/mine.cu"] == b"mine"


def test_a_golden_folder_outside_the_project_gets_no_git_files(project, tmp_path_factory):
    disk = tmp_path_factory.mktemp("disk")
    assert f"run demo --golden {disk}/golden" in project("new", "demo", "--golden", disk / "golden").text
    assert not snapshot(disk)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../up", "letters, digits"),
        ("nul", "cannot begin a case id"),
        ("DEMO", "cases/demo/suite.py already has a suite of that name"),
        ("taken", "cases/taken/kernel.cu already exists"),
        ("file", "cannot write cases/file"),
    ],
)
def test_a_name_that_will_not_do_changes_nothing(project, name, cause):
    project.add_suite()
    project.write("cases/taken/kernel.cu", "mine")
    project.write("cases/file", "mine")
    before = snapshot(project.root)
    outcome = project("new", name)
    assert outcome.code == 2
    assert cause in outcome.text
    assert snapshot(project.root) == before


def test_with_sim_it_writes_a_launcher(project):
    project.write("pyproject.toml", '[tool.goldenkit]\nbackends = ["sim"]\n')
    assert project("new", "demo").code == 0
    assert "dev.function(" in (project.root / "cases/demo/suite.py").read_text()
    assert project("run", "demo.half_partial_block").code == 0
