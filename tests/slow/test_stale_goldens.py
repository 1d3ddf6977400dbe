"""A golden that the suite would no longer produce never gives a pass."""

import os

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
def test_a_reference_whose_factor_changes(project, route):
    body, file, text = ROUTES[route]
    with_golden(project, body).write(file, text.format(2))
    assert project("gen", "--all").code == 0
    project.write(file, text.format(30))
    assert kinds(project.run().only) == ["stale"]


def test_a_slow_reference_is_run_again_by_every_run(project):
    with_golden(
        project,
        "import os, time; time.sleep(0.6); return gk.Expect((2 + os.path.exists('../flag')) * src0, rule='exact')",
    )
    project.edit(SUITE, "../flag", str(flag := project.root.parent / f"{project.root.name}-flag"))
    assert project("gen", "--all").code == 0
    flag.touch()
    assert kinds(project.run().only) == ["stale"]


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


@pytest.mark.parametrize(("old", "new"), [('"fitted"', '"close:atol=100"'), ('"atol": null', '"atol": 100')])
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


UNRUNNABLE = """
    import numpy as np, goldenkit as gk
    from helpers import scaled
    from kernels import double

    OFFSET = 0
    REFERENCES = {}
    REFERENCES.update(plain=lambda x: x + 0)

    class Op:
        SIGN = 1
        def __init__(self, last): self.last = last
        def inputs(self, rng): return {"x": rng.uniform(1, 2, 8).astype(np.float32)}
        def golden(self, x):
            import team
            return self.last(REFERENCES["plain"](self.SIGN * scaled(x) + OFFSET))
        def launch(self, dev, x, output): double(x, output)  # the launch

    suite = gk.Suite("Demo", {"a": Op(lambda y: y * 1)})
"""


def test_nothing_is_taken_on_trust_once_any_code_behind_the_reference_has_changed(project):
    project.environment["PYTHONPATH"] += f"{os.pathsep}{project.root / 'site'}"
    project.write(SUITE, UNRUNNABLE)
    project.write("cases/demo/helpers.py", "def scaled(x):\n    from lib.factors import TWO\n    return TWO * x\n")
    project.write("cases/demo/kernels.py", "def double(x, output): output.array[:] = x.array + x.array\n")
    for path, text in {"team.py": "", "lib/__init__.py": "", "lib/factors.py": "TWO = 2\n"}.items():
        project.write(f"site/{path}", text)
    assert project("gen", "--all").code == 0
    (project.root / "site/team.py").unlink()
    edits = [
        (SUITE, "OFFSET = 0", "OFFSET = 1"),
        (SUITE, "SIGN = 1", "SIGN = -1"),
        (SUITE, "x + 0", "x + 1"),
        (SUITE, "y * 1", "y * 3"),
        ("cases/demo/helpers.py", "TWO * x", "TWO * TWO * x"),
        ("site/lib/factors.py", "TWO = 2", "TWO = 22"),
    ]
    for path, old, new in edits:
        project.edit(path, old, new)
        assert kinds(project.run().only) == ["stale"], new
        project.edit(path, new, old)
    project.edit("cases/demo/kernels.py", "x.array + x.array", "2 * x.array")
    project.edit(SUITE, "# the launch", "")
    assert project.run().code == 0
