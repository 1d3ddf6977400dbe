"""goldenkit never deletes or overwrites a file that it did not write, and clears away what it left half-written."""

import numpy as np
import pytest
from diffing import write
from harness import DOUBLE_KERNEL, snapshot

MINE = b"measured by hand".ljust(256)
DATA = np.arange(64, dtype=np.float32)


@pytest.mark.parametrize(
    ("aliases", "files"),
    [
        ({"src0": "data.bin", "output": ("result.bin", "data.bin")}, {"data.bin": DATA, "golden.bin": 2 * DATA}),
        ({"golden": "output.bin", "output": "actual.bin"}, {"src0.bin": DATA, "output.bin": 2 * DATA}),
        ({}, {"src0.bin": DATA, "golden.bin": 2 * DATA, "output.bin": MINE}),
    ],
)
def test_a_run_in_another_tools_directory(project, aliases, files):
    project.add_kernel(DOUBLE_KERNEL, f"aliases = {aliases}")
    for name, data in files.items():
        write(project.golden / "Demo.a" / name, data)
    before = set(snapshot(project.golden).values())
    assert project.run().code == 0
    assert before <= set(snapshot(project.golden).values())


def test_gen_sets_aside_a_file_that_was_put_under_a_listed_name(project):
    project.add_suite()("gen", "--all")
    for content in (MINE, MINE[::-1]):
        write(project.golden / "Demo.small/golden.bin", content)
        assert ".orig" in project("gen", "--all").text
    assert {MINE, MINE[::-1]} <= set(snapshot(project.golden).values())


@pytest.mark.parametrize("option", ["--json", "--junit", "--markdown", "--html"])
def test_a_report_replaces_only_a_report_of_its_kind(project, option):
    write(project.root / "a.raw", MINE)
    refused = project("diff", option, "a.raw", "b.raw")
    assert (refused.code, (project.root / "a.raw").read_bytes()) == (2, MINE)
    for _ in range(2):
        assert project("diff", "a.raw", "a.raw", "--dtype", "uint8", option, "report").code == 0


@pytest.mark.parametrize("name", ["report.json", "Demo.small/output.bin", "Demo.small/golden.bin"])
def test_out_keeps_what_the_folder_held(project, name):
    write(project.root / "out" / name, MINE)
    project.add_suite().run("--all", "--out", "out")
    assert MINE in snapshot(project.root / "out").values()


def test_what_a_killed_gen_left_is_cleared_away(project):
    partial = write(project.golden / ".0123456789abcdef.partial/golden.bin", MINE).parent
    mine = write(project.golden / "notes.partial", MINE)
    assert project.add_suite()("gen", "--all").code == 0
    assert (partial.exists(), mine.exists()) == (False, True)
