"""On sim, a copy or a wgmma is in flight until the wait that covers it."""

import json
import re

import pytest
from harness import DOUBLE_KERNEL, ROOT, TEST_CASES, Project, kinds, messages, needs_gpu

IN_FLIGHT = r"kernels\.cu:\d+, and .*kernels\.cu:\d+, with the first still in flight. Missing: a wait "
UNFENCED = r"kernels\.cu:\d+, and .*kernels\.cu:\d+, .*Missing: fence\.proxy\.async"
FINDINGS = {
    "small_copies_commit": ("race", IN_FLIGHT + "that covers its group"),
    "small_copies_group": ("race", IN_FLIGHT + "that covers its group"),
    "small_copies_barrier": ("race", r"Missing: __syncthreads\(\)"),
    "small_copies_reuse": ("race", r"Missing: __syncthreads\(\)"),
    "bulk_loads_more_bytes": ("barrier", "phase 0 expects 1024 bytes more than were copied"),
    "bulk_loads_fewer_bytes": ("barrier", "phase 0 expects 512 bytes fewer than were copied"),
    "bulk_loads_old_phase": ("race", IN_FLIGHT + "for this phase of its mbarrier"),
    "bulk_loads_no_such_phase": ("barrier", "phase 2 has had 0 of 1 arrivals"),
    "bulk_stores_fence": ("race", UNFENCED),
    "bulk_stores_reuse": ("race", IN_FLIGHT),
    "bulk_stores_exit": ("race", "its block exited with that in flight"),
    "neighbours_barrier": ("race", r"Missing: cluster\.sync\(\)"),
    "neighbours_exit": ("crash", "a block that had exited"),
    "dependent_wait": ("race", r"read scratch1\[0\] .* before its wait, and the previous kernel"),
    "dependent_write": ("race", r"wrote output\[0\] .* before its wait, and the previous kernel"),
    "copied_then_stored_fence": ("race", UNFENCED),
    "copied_then_stored_size": ("crash", "a source size of 32"),
    "round_trip_fence": ("race", UNFENCED),
    "read_back_wait": ("race", "with the first still in flight"),
    "traded_registers_too_many": ("barrier", "waits for ever in setmaxnreg for 256 registers"),
    "products_wgmma_fence": ("race", r"Missing: wgmma\.fence"),
    "products_register": ("race", r"overwrote one of its registers .*Missing: wgmma\.wait_group"),
    "products_fence": ("race", UNFENCED),
    "products_accumulator": ("race", r"used an accumulator .*Missing: wgmma\.wait_group"),
    "products_reuse": ("race", IN_FLIGHT),
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    outcome = Project(tmp_path_factory.mktemp("asynchrony")).run("Asynchrony", "--cases", TEST_CASES, backend="sim")
    return {name.partition(".")[2]: case for name, case in outcome.cases.items()}


def test_right_kernels_pass_with_no_note(twins):
    right = {name: (case["status"], case["notes"]) for name, case in twins.items() if name.endswith("_ok")}
    assert right == {name: ("pass", ["generated its golden files"]) for name in right}
    assert len(right) == len(twins) - len(FINDINGS) == 12


@needs_gpu
def test_they_pass_on_a_gpu_too(project):
    assert project.run("Asynchrony.*_ok", "--cases", TEST_CASES, "--jobs", 1, backend="cuda").code == 0


@pytest.mark.parametrize("name", FINDINGS)
def test_a_fault_is_named(twins, name):
    bug, (kind, words) = twins[f"{name}_bug"], FINDINGS[name]
    assert (bug["status"], kinds(bug)[0]) == ("fail", kind)
    assert re.search(words, messages(bug)), messages(bug)


def test_each_dropped_fence_or_wait_of_the_hopper_copy_is_killed_or_harmless(project):
    project.copy_suite(ROOT / "cases/tile_copy")
    project("audit", "--mutate", "*.hopper_SanityCluster_f16", "--backend", "sim", "--json", "report.json")
    (suite,) = json.loads((project.root / "report.json").read_text())["cases"]
    dropped = [each for each in suite["mutation"]["mutants"] if each["fault"] == "barrier"]
    survivors = [each for each in dropped if each["fate"] != "killed"]
    assert {each["reason"] for each in survivors} == {"harmless in these cases: nothing races"}
    # The cluster's barrier makes up for the fences after mbarrier.init, and nothing follows the last barrier.
    assert all(re.search(r"fence|sync", each["before"]) for each in survivors)
    assert len(survivors) == 3
    assert len(dropped) >= 6


def test_an_instruction_of_blackwell_is_refused(project):
    kernel = DOUBLE_KERNEL.replace("    if (i", '    asm volatile("tcgen05.fence::before_thread_sync;");\n    if (i')
    project.add_suite(kernel=kernel).edit("cases/demo/suite.py", '"twice")', '"twice", "-arch=sm_100a")')
    case = project.run(backend="sim").only
    assert kinds(case) == ["unsupported"]
    assert re.search(r"tcgen05\.fence.*kernel\.cu:3", messages(case))
