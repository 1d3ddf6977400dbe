"""What goldenkit leaves out or changes, it refuses or names."""

import os

import pytest
from harness import DOUBLE_KERNEL, kinds

from goldenkit.core.cache import entry_folder
from goldenkit.suite.run.history import History

SHADOWED = {
    "its variable is used again": 'suite = gk.Suite("Lost", {"a": Double(1)})',
    "a case is named twice": 'cases = {"small": Double(1), "small": Double(2)}',
}


@pytest.mark.parametrize("code", SHADOWED.values(), ids=SHADOWED)
def test_a_shadowed_case(project, code):
    outcome = project.add_suite(code=code)("list")
    assert (outcome.code, "cases/demo/suite.py" in outcome.text) == (2, True)


@pytest.mark.parametrize("fault", ["Suite.py", "a link to nothing", "importorskip"])
def test_a_suite_that_cannot_be_read(project, fault):
    if fault == "a link to nothing":
        (project.add_suite().root / "cases/other").symlink_to("elsewhere")
    else:
        name = fault if fault.endswith(".py") else "suite.py"
        project.add_suite().write(f"cases/other/{name}", "import pytest; pytest.importorskip('absent')")
    outcome = project("list")
    assert (outcome.code, "cases/other" in outcome.text, "Demo.small" in outcome.text) == (2, True, True)


def test_a_strided_input_and_an_ignored_option_are_noted(project):
    methods = """
        def inputs(self, rng): return {"src0": rng.random(128, np.float32)[::2]}
        def launch(self, dev, src0, output): dev.kernel("kernel.cu", "twice", "-G")(1, 64, (src0, output, 64))
    """
    case = project.add_kernel(DOUBLE_KERNEL, methods).run(backend="cpu").only
    assert (case["status"], "contiguous" in str(case["notes"]), "ignores -G" in str(case["notes"])) == (
        "pass",
        True,
        True,
    )
    project.edit("cases/demo/suite.py", "-G", "--no-such")
    assert kinds(project.run(backend="cpu").only) == ["unsupported"]


def test_a_mask_that_leaves_nothing(project):
    project.add_kernel(DOUBLE_KERNEL, "def golden(self, src0): return gk.Expect(src0, where=False)")
    assert kinds(project.run().only) == ["suite"]


def test_a_closed_stdout_a_vast_job_count_and_a_damaged_history(project):
    project.add_suite().write(entry_folder(History(project.root / "cases")._key) / "value", '[1, "a"]')
    assert project.run("--all", "-j", 100_000_000, preexec_fn=lambda: os.close(1)).code == 0
