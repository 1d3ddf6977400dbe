"""What cpu makes of CUDA with each of its two compilers, and what it refuses."""

import os
import shutil
from pathlib import Path

import pytest
import test_like_a_gpu
from harness import TEST_CASES, kinds, messages
from test_features import assert_all_pass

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
SKIPPED = [f"Features.{name}" for name in ("Cluster", *NEED_PTX)]


def run_on_cpu(project, *arguments):
    return project.run(*arguments, backend="cpu")


def test_with_gcc(project):
    assert_all_pass(run_on_cpu(project, "Features", "Intrinsics", "--cases", TEST_CASES), SKIPPED)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_casts_saturate_or_are_refused(project, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    project.environment["CXX"] = compiler
    test_like_a_gpu.test_casts_to_integers_saturate(project, "cpu")
    shutil.rmtree(project.golden)
    case = run_on_cpu(project.add_kernel(test_like_a_gpu.UNSIGNED)).only
    assert ("out-of-range float to 'unsigned int' (twice at" in messages(case)) == (compiler == "g++")
    assert (case["status"] == "pass") == (compiler == "clang++")


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_with_clang(project):
    project.environment["CXX"] = "clang++"
    published = ("Published.Stencil", "Published.Collectives", "Published.Compaction")
    outcome = run_on_cpu(project, "Features", "Intrinsics", *published, "--cases", TEST_CASES)
    assert "clang" in outcome.report["device"]
    assert_all_pass(outcome, SKIPPED)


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
    outcome = run_on_cpu(project, *(f"{fault}_bug" for fault in faults), "--cases", TEST_CASES)
    assert [case["status"] for case in outcome.cases.values() if "kernels.cu:" in messages(case)] == ["fail"] * 6


def test_the_fibers_of_other_processors(project):
    project.environment["CXX"] = f"{os.environ.get('CXX', 'c++')} -DGK_PORTABLE_FIBERS"
    right = ["Features.Softmax", "Features.GridBarrier"]
    outcome = run_on_cpu(
        project,
        *right,
        "DivergentBarrier_bug",
        "LostUpdate_bug",
        "EndlessSpin_bug",
        "--cases",
        TEST_CASES,
        "--timeout",
        3,
    )
    assert sorted(kinds(case)[:1] for case in outcome.cases.values()) == [[], [], ["barrier"], ["race"], ["timeout"]]
    assert "still running" in messages(outcome.cases["Faults.EndlessSpin_bug"])
    runtimes = Path(os.environ["GOLDENKIT_CACHE"]).glob("entries/*/runtime-*.so")
    assert any(b"swapcontext" in runtime.read_bytes() for runtime in runtimes)


@pytest.mark.parametrize("case", ["InlinePtx", "Cluster", "Cub"])
def test_what_the_cpu_cannot_run_is_an_error_that_says_so(project, case):
    project.copy_suite(TEST_CASES / "features").edit("cases/features/suite.py", 'requires = "ptx"', "requires = None")
    outcome = run_on_cpu(project, case)
    assert (outcome.code, outcome.only["status"]) == (2, "error")
    assert 'requires = "ptx"' in messages(outcome.only)
