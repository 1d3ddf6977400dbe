"""Right kernels that use much of CUDA pass, and the cpu backend's stand-ins compute what a GPU recorded."""

import os
import shutil
from pathlib import Path

import pytest
from harness import TEST_CASES, kinds, messages


def assert_all_pass(outcome, skipped=()):
    assert {name: messages(case) for name, case in outcome.cases.items() if case["status"] in ("fail", "error")} == {}
    assert {name for name, case in outcome.cases.items() if case["status"] == "skip"} == set(skipped)
    assert outcome.code == 0


NEED_PTX = (
    "InlinePtx",
    "Cub",
    "CubSort",
    "LargeTiles",
    "NamedBarriers",
    "BarrierFromTwoLines",
    "LockWithinAWarp",
    "ChainOfBlocks",
)
SKIPPED = {"cuda": [], "sim": [], "cpu": [f"Features.{name}" for name in ("Cluster", *NEED_PTX)]}


def test_features_and_intrinsics(project, backend):
    outcome = project.run("Features", "Intrinsics", "--cases", TEST_CASES, backend=backend)
    assert_all_pass(outcome, SKIPPED[backend])


def test_published_files_run_unedited(project, backend):
    assert_all_pass(project.run("Published", "--cases", TEST_CASES, backend=backend))


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_with_clang(project):
    project.environment["CXX"] = "clang++"
    published = ("Published.Stencil", "Published.Collectives", "Published.Compaction")
    outcome = project.run("Features", "Intrinsics", *published, "--cases", TEST_CASES)
    assert "clang" in outcome.report["device"]
    assert_all_pass(outcome, SKIPPED["cpu"])


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_clang_catches_each_kind_of_fault_that_rests_on_the_compiler(project):
    project.environment["CXX"] = "clang++"
    faults = [
        "SlackCopied",
        "Misaligned",
        "SharedRowOverrun",
        "SharedPointerOverrun",
        "LostUpdate",
        "SharedAssumedZero",
    ]
    outcome = project.run(*(f"{fault}_bug" for fault in faults), "--cases", TEST_CASES)
    assert [case["status"] for case in outcome.cases.values() if "kernels.cu:" in messages(case)] == ["fail"] * 6


def test_the_fibers_of_other_processors(project):
    project.environment["CXX"] = f"{os.environ.get('CXX', 'c++')} -DGK_PORTABLE_FIBERS"
    right = ["Features.Softmax", "Features.GridBarrier"]
    outcome = project.run(
        *right, "DivergentBarrier_bug", "LostUpdate_bug", "EndlessSpin_bug", "--cases", TEST_CASES, "--timeout", 3
    )
    assert sorted(kinds(case)[:1] for case in outcome.cases.values()) == [[], [], ["barrier"], ["race"], ["timeout"]]
    assert "still running" in messages(outcome.cases["Faults.EndlessSpin_bug"])
    runtimes = Path(os.environ["GOLDENKIT_CACHE"]).glob("entries/*/runtime-*.so")
    assert any(b"swapcontext" in runtime.read_bytes() for runtime in runtimes)


@pytest.mark.parametrize("case", ["InlinePtx", "Cluster", "Cub"])
def test_what_the_cpu_cannot_run_is_an_error_that_says_so(project, case):
    project.copy_suite(TEST_CASES / "features").edit("cases/features/suite.py", 'requires = "ptx"', "requires = None")
    outcome = project.run(case)
    assert (outcome.code, outcome.only["status"]) == (2, "error")
    assert 'requires = "ptx"' in messages(outcome.only)
