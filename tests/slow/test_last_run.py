"""`diff` passes a tree only if the last run into it finished and passed."""

import resource
import signal

import pytest
from harness import DOUBLE_KERNEL

SUITE = "cases/demo/suite.py"
KILL = "import os; os.kill(os.getppid(), 9); import time; time.sleep(9)\n        dev.kernel"


def no_room():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


# More arguments, an edit of the suite, and options for the process.
ENDINGS = {
    "a mistyped option": (["--no-such"], None, {}),
    "a kill": ([], ("dev.kernel", KILL), {}),
    "a full disk": ([], None, {"preexec_fn": no_room}),
    "a suite that does not load": ([], ("import numpy", "import nothing_here"), {}),
}


@pytest.mark.parametrize("where", [["--out", "tree"], ["--golden", "tree"]], ids=lambda words: words[0])
def test_a_run_that_ends_badly_until_one_ends_well(project, where):
    def run(*more, **options):
        return project("run", "--all", "--backend", "sim", *where, *more, **options).code

    for ending, (arguments, edit, options) in ENDINGS.items():
        project.add_suite()
        assert (run(), project("diff", "tree").code) == (0, 0), ending
        if edit:
            project.edit(SUITE, *edit)
        assert run(*arguments, **options) != 0
        assert project("diff", "tree", "--allow-missing").code == 2, ending


def test_a_suite_that_changes_directory_moves_no_output(project):
    project.add_suite(code="import os; os.chdir(os.path.dirname(__file__))", kernel=DOUBLE_KERNEL.replace("2 *", "3 *"))
    assert project.run("--all", "--out", "tree", "--junit", "r.xml").code == 1
    assert (project("diff", "tree").code, (project.root / "r.xml").exists()) == (1, True)


def test_a_failure_that_the_values_do_not_show_holds_on_either_side_and_in_show(project):
    project.add_suite(kernel=DOUBLE_KERNEL.replace("2 * in[i];", "2 * in[i], ((float*)in)[i] = 0;")).run()
    files = ["golden/Demo.small/golden.bin", "golden/Demo.small/output.bin"]
    assert (project("diff", *files).code, project("diff", *files[::-1]).code) == (1, 1)
    assert "input-modified" in project("show", "small").text
