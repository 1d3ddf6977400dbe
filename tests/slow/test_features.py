"""Right kernels that use much of CUDA pass, and intrinsics compute what a GPU recorded."""

from harness import TEST_CASES, messages


def assert_all_pass(outcome, skipped=()):
    assert {name: messages(case) for name, case in outcome.cases.items() if case["status"] in ("fail", "error")} == {}
    assert {name for name, case in outcome.cases.items() if case["status"] == "skip"} == set(skipped)
    assert outcome.code == 0


def test_features_and_intrinsics(project, backend):
    outcome = project.run("Features", "Intrinsics", "--cases", TEST_CASES, backend=backend)
    assert_all_pass(outcome)


def test_published_files_run_unedited(project, backend):
    assert_all_pass(project.run("Published", "--cases", TEST_CASES, backend=backend))
