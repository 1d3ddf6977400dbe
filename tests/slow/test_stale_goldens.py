"""A golden that the suite would no longer produce never gives a pass."""

import os
import time

import numpy as np
import pytest
from harness import DOUBLE_KERNEL, kinds

SUITE = "cases/demo/suite.py"
# The body of golden(), and a file with the factor that it ends up using.
ROUTES = {
    "another package": ("import team; return team.FACTOR * src0", "site/team.py", "FACTOR = {}"),
    "a late import": ("import shared; return shared.FACTOR * src0", "cases/shared.py", "FACTOR = {}"),
    "a file": ("return int(open('factor.txt').read()) * src0", "factor.txt", "{}"),
    "a subprocess": ("import os; return int(os.popen('cat factor.txt').read()) * src0", "factor.txt", "{}"),
}


def with_golden(project, body):
    project.environment["PYTHONPATH"] += f"{os.pathsep}{project.root / 'site'}"
    return project.add_kernel(DOUBLE_KERNEL, f"def golden(self, src0): {body}")


@pytest.mark.parametrize("route", ROUTES)
def test_a_slow_reference_whose_factor_changes(project, route):
    body, file, text = ROUTES[route]
    with_golden(project, f"import time; time.sleep(0.5); {body}").write(file, text.format(2))
    time.sleep(0.03)  # a file that is newer than the command is never remembered
    assert project("gen", "--all").code == 0
    project.write(file, text.format(30))
    assert kinds(project.run().only) == ["stale"]


def test_only_a_slow_reference_is_remembered_and_only_in_the_same_environment(project):
    with_golden(
        project,
        "import os, time; os.mkdir(f'/{os.environ[\"CALLS\"]}/{time.time()}'); time.sleep(0.5); return 2 * src0",
    )
    (calls := project.root.parent / f"{project.root.name}-calls").mkdir()
    project.environment["CALLS"] = str(calls)
    time.sleep(0.03)
    assert (project("gen", "--all").code, project.run().code, len([*calls.iterdir()])) == (0, 0, 1)
    project.environment["ANOTHER"] = "1"
    assert (project.run().code, len([*calls.iterdir()])) == (0, 2)


def test_a_suite_that_is_saved_while_gen_runs(project):
    saving = (
        "import pathlib; p = pathlib.Path(__file__); p.write_text(p.read_text().replace('2 *' + ' src0', '3 * src0'))"
    )
    assert with_golden(project, f"{saving}; return 2 * src0")("gen", "--all").code == 0
    assert kinds(project.run().only) == ["stale"]


def test_a_capture_that_was_renamed_is_still_watched(project):
    with_golden(project, "return gk.load('old.npy') * src0")
    np.save(project.root / "cases/demo/old.npy", np.float32(2))
    assert project("gen", "--all").code == 0
    project.edit(SUITE, "old.npy", "new.npy")
    np.save(project.root / "cases/demo/new.npy", np.float32(3))
    assert kinds(project.run().only) == ["stale"]


@pytest.mark.parametrize(("old", "new"), [('"default"', '"close:atol=100"'), ('"atol": null', '"atol": 100')])
def test_a_rule_that_was_edited_in_the_manifest(project, old, new):
    project.add_suite()("gen", "--all")
    project.edit("golden/Demo.small/case.json", old, new)
    assert kinds(project.run().only) == ["stale"]


def test_committed_goldens_serve_without_the_references_package_until_the_code_changes(project):
    with_golden(project, "import team; return team.FACTOR * src0").write("site/team.py", "FACTOR = 2")
    assert project("gen", "--all").code == 0
    (project.root / "site/team.py").unlink()
    outcome = project.run()
    assert (outcome.code, "the package team is not installed" in outcome.text) == (0, True)
    project.edit(SUITE, "team.FACTOR", "3 * team.FACTOR")
    assert kinds(project.run().only) == ["stale"]
