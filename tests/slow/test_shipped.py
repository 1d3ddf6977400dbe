"""`run --all` on the repository's own suites, from the goldens that a fresh clone has."""

import shutil

import pytest
from harness import ROOT, messages

from goldenkit.suite.catalog import cases_in


@pytest.mark.parametrize("path", sorted(ROOT.glob("cases/*/suite.py")), ids=lambda path: path.parent.name)
def test_suite_passes(project, backend, path):
    project.copy_suite(path.parent)
    if (backend, path.parent.name) == ("cpu", "padding"):
        pytest.skip("it calls a launcher")
    cases = cases_in(path, path.parent)
    # Without a GPU the large cases take minutes, so sim gets the first of them and cpu none.
    large = [case for case in cases if "large" in case.tags][{"cuda": len(cases), "sim": 1, "cpu": 0}[backend] :]
    cases = [case for case in cases if case not in large]
    if path.parent.name == "tgather":
        for case in cases:
            shutil.copytree(ROOT / "golden" / case.id, project.golden / case.id)
    outcome = project.run(*(case.id for case in cases), backend=backend)
    shutil.rmtree(project.golden)

    assert {name: messages(case) for name, case in outcome.cases.items() if case["status"] in ("fail", "error")} == {}
    assert (outcome.code, len(outcome.cases)) == (0, len(cases))
    skipped = {name for name, case in outcome.cases.items() if case["status"] == "skip"}
    assert skipped <= {case.id for case in cases if "hopper" in case.id.lower() and backend != "sim"}
