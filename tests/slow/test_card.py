"""sim refuses what a card refuses, and its runtime waits only where the runtime's header promises to."""

import re

import pytest
from harness import TEST_CASES, Project, kinds, messages, needs_gpu

FINDINGS = {
    "overtaken_read": ("race", r"Missing: __syncthreads\(\)"),
    "race_among_many": ("race", "Missing: the writer's fence"),
    "uncleared_flag": ("uninitialised", r"scratch1\[0\], which nothing had written"),
    "erased_after_a_loop": ("out-of-bounds", r"read x\[256\]"),
    "shared_alignment": ("misaligned", "16-byte pointer"),
    "fragment_stride": ("misaligned", "a stride of 68 bytes"),
    "vector_atomic": ("crash", "outside global memory"),
    "deep_recursion": ("crash", "overflowed its stack of 1024 bytes"),
    "many_registers": ("launch", "too many resources"),
    "large_angle": ("mismatch", "elements are wrong"),
    "staged_copy": ("race", "cudaMemcpy on the default stream"),
    "query": ("race", "Missing: a wait for its stream"),
    "pool": ("race", "cudaMallocAsync on the default stream allocated"),
    "overlapping_copy": ("race", "overlap"),
    "last_error": ("launch", "cudaErrorInvalidDevice"),
    "wrong_free": ("launch", "It needs cudaFreeHost"),
    "large_cluster": ("launch", "cudaFuncAttributeNonPortableClusterSizeAllowed"),
    "heap_limit": ("unwritten", "never written"),
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    outcome = Project(tmp_path_factory.mktemp("card")).run("Card", "--cases", TEST_CASES)
    return {name.partition(".")[2]: case for name, case in outcome.cases.items()}


def test_right_kernels_pass(twins):
    right = {name: case for name, case in twins.items() if name.endswith("_ok")}
    assert {name: messages(case) for name, case in right.items() if case["status"] != "pass"} == {}
    assert len(right) + len(FINDINGS) == len(twins)


def test_a_read_whose_value_goes_nowhere_is_no_race(twins):
    assert twins["in_place_ok"]["notes"] == ["generated its golden files"]


@needs_gpu
def test_they_pass_on_a_gpu_too(project):
    outcome = project.run("Card.*_ok", "--cases", TEST_CASES, "--jobs", 1, backend="cuda")
    assert {name: messages(case) for name, case in outcome.cases.items() if case["status"] != "pass"} == {}


@pytest.mark.parametrize("name", FINDINGS)
def test_a_fault_is_named(twins, name):
    bug, (kind, words) = twins[f"{name}_bug"], FINDINGS[name]
    assert kinds(bug)[0] == kind
    assert re.search(words, messages(bug)), messages(bug)
