"""Twin cases with one planted fault each: the right twin passes, and the faulty one fails for the right reason."""

import os
import re

import pytest
from harness import TEST_CASES, Project, kinds, messages, needs_gpu

# The finding that each fault must get, and words that it must hold on every backend.
PLANTED = {
    "PaddingUnwritten": ("unwritten", "everything from element 1000 on was never written"),
    "OneWrongElement": ("mismatch", "1 of 100000 elements is wrong"),
    "TinyValues": ("mismatch", "scaled by 0.5"),
    "IdsThroughFloat": ("mismatch", "rounded to float32"),
    "FiniteForInfinite": ("mismatch", "everything above the diagonal"),
    "OutputAssumedZero": ("uninitialised", "what output held before the launch"),
    "WritePastEnd": ("out-of-bounds", r"output\[1001\]"),
    "ReadPastEnd": ("out-of-bounds", r"read .*src0"),
    "InputOverwritten": ("input-modified", "input src0"),
    "MissingBarrier": ("race", r"kernels.cu:\d+"),
    "SharedAssumedZero": ("uninitialised", "shared memory"),
    "NeverEnds": ("timeout", ""),
    "WildPointer": ("out-of-bounds", ""),
    "WrongPointerType": ("launch", r"parameter 1 .* is float\*, but it was given src0 \(float16"),
    "SubnormalsFlushed": ("mismatch", "all zeros"),
}
FAULTS = {
    "SlackCopied": ("out-of-bounds", r"\[1001\]"),
    "NothingLaunched": ("unwritten", "ran no kernel"),
    "ScratchAssumedZero": ("uninitialised", "scratch memory"),
    "MaximumNotInitialised": ("uninitialised", "what output held"),
    "MinimumNotInitialised": ("uninitialised", "what output held"),
    "DynamicSharedAssumedZero": ("uninitialised", "shared memory"),
    "Misaligned": ("misaligned", "misaligned"),
    "FailedAssert": ("crash", "assert"),
    "Trap": ("crash", ""),
    "EndlessSpin": ("timeout", ""),
    "ComesAndGoes": ("race", "comes and goes"),
    "GapsOverwritten": ("overwritten", r"columns 32-39 of every row .*were changed"),
    "Compaction": ("mismatch", "output_indices"),
    "BrokenInvariant": ("invariant", "a listed element is not positive"),
    "FieldUnwritten": ("unwritten", "output.index: every 2nd element"),
    **{
        f"Unwritten{golden}": ("unwritten", "element 77 was never written")
        for golden in ("Zero", "NaN", "AllOnes", "Poison", "True", "WithinAllowance")
    },
    **{
        f"{action}{distance}{side}": ("out-of-bounds", rf"{deed} (.*{words}.*{buffer}|{buffer}.*{words})")
        for action, deed, buffer in (("Read", "read", "src0"), ("Write", "wrote", "output"))
        for distance in ("Just", "Far")
        for side, words in (("Past", "past the end"), ("Before", "before the start"))
    },
    "WriteAtWrappedIndex": ("out-of-bounds", "wrote .*output"),
}
# A GPU shows these in another way, or only by luck. Each message must give the source line.
WITHOUT_A_GPU = {
    "UnsignedMinimumNotInitialised": ("uninitialised", "shared array least"),
    "SharedRowOverrun": ("out-of-bounds", "index 16 of an array"),
    "SharedPointerOverrun": ("out-of-bounds", "shared array staging"),
    "DynamicSharedTooSmall": ("out-of-bounds", "dynamic shared memory"),
    "TileRefilledEarly": ("race", "shared array tile"),
    "BarrierAfterShuffles": ("race", "shared array partial"),
    "LostUpdate": ("race", r"output\["),
    "LostUpdateBetweenDistantBlocks": ("race", "block 255"),
    "WorkspaceSharedByBlocks": ("race", "scratch1"),
    "BlockOrder": ("race", "reverse order"),
    "DivergentBarrier": ("barrier", "waits for thread( 64|s that skipped a barrier)"),
    "ShuffleMaskTooWide": ("barrier", "0xffffffff"),
    "ShuffleFromExitedLane": ("uninitialised", "depends on a shuffle .* from lane 16"),
    "OwnLaneLeftOut": ("barrier", "leaves out its own lane"),
    "MissingWarpBarrier": ("race", "shared array tile"),
    "LoadBeforeItsTest": ("out-of-bounds", r"read src0\[1024\]"),
    "LocalArrayOverrun": ("out-of-bounds", "(index 4 of an|outside a local) array"),
    "NullPointer": ("crash", "null pointer"),
    "EndlessSpin": ("timeout", "still running"),
}
UNSET_LOCALS = ("LocalNotInitialised", "LocalArrayNotInitialised", "LocalMinimumNotInitialised")


def run_twins(folder, *arguments, backend):
    # Neither a kernel that hangs nor compute-sanitizer should share a GPU.
    jobs = 1 if backend == "cuda" else min(len(os.sched_getaffinity(0)), 6)
    outcome = Project(folder).run(*arguments, "--cases", TEST_CASES, "--timeout", 5, "-j", jobs, backend=backend)
    assert outcome.code == 1
    return {name.partition(".")[2]: case for name, case in outcome.cases.items()}


@pytest.fixture(scope="module")
def twins(backend, tmp_path_factory):
    skipped = ["--skip-tag", "cpu-only"] * (backend == "cuda")
    return run_twins(tmp_path_factory.mktemp("twins"), "Planted", "Faults", *skipped, backend=backend)


def assert_caught(twins, name, kind, words):
    bug = twins[f"{name}_bug"]
    assert bug["status"] == ("error" if kind == "launch" else "fail")
    assert any(found["kind"] == kind and re.search(words, found["message"]) for found in bug["findings"]), messages(bug)
    assert bug["id"] in bug["rerun"]


def test_no_false_alarm(twins):
    right = {name: case for name, case in twins.items() if name.endswith("_ok")}
    assert len(right) * 2 == len(twins)
    assert {name: messages(case) for name, case in right.items() if case["status"] != "pass" or kinds(case)} == {}


def test_every_twin_is_listed_here(twins):
    assert {name.rpartition("_")[0] for name in twins} <= {*PLANTED, *FAULTS, *WITHOUT_A_GPU, *UNSET_LOCALS}


@pytest.mark.parametrize("name", PLANTED | FAULTS)
def test_fault(twins, backend, name):
    if (backend, name) == ("cuda", "MissingBarrier"):
        pytest.skip("one warp runs in step on a GPU, so only --sanitize sees this")
    if (backend, name) == ("sim", "ComesAndGoes"):
        pytest.skip("the twin imitates a card's luck with a counter in Python, and sim needs only one launch")
    assert_caught(twins, name, *(PLANTED | FAULTS)[name])


@pytest.mark.parametrize("name", WITHOUT_A_GPU)
def test_fault_with_its_source_line(twins, backend, name):
    if backend == "cuda":
        pytest.skip("a GPU gives no source line")
    kind, words = WITHOUT_A_GPU[name]
    assert_caught(twins, name, kind, rf"{words}.*kernels\.cu:\d+")


@pytest.mark.parametrize("backend", ["sim"], scope="session")
@pytest.mark.parametrize("name", UNSET_LOCALS)
def test_an_unset_local_variable_is_named(twins, name):
    assert_caught(twins, name, "uninitialised", r"unset local variable at .*kernels\.cu:\d+")


def test_printf_is_kept_once_with_its_case(twins):
    assert twins["FailedAssert_ok"]["printed"] == "thread 5 saw n = 1024\n"
    assert twins["Trap_ok"]["printed"] == ""


@needs_gpu
def test_the_sanitizer_adds_races_and_source_lines(tmp_path):
    twins = run_twins(tmp_path, "MissingBarrier*", "WritePastEnd*", "--sanitize", backend="cuda")
    assert_caught(twins, "MissingBarrier", "race", r"racecheck: .*kernels\.cu:\d+")
    assert_caught(twins, "WritePastEnd", "out-of-bounds", r"memcheck: .*kernels\.cu:41")
    assert twins["MissingBarrier_ok"]["status"] == twins["WritePastEnd_ok"]["status"] == "pass"
