"""On sim, a race fails a case when an outcome that the memory model allows makes its output wrong."""

import json
import re

import pytest
from harness import DOUBLE_KERNEL, TEST_CASES, Project, kinds, messages, needs_gpu
from onboarding import run_pytest

MISSING = {
    "warp_barrier": r"shared array staged \(4-byte element 1\).*Missing: __syncwarp\(\)",
    "writers_fence": r"scratch1\[\d\].*Missing: the writer's fence",
    "readers_fence": "Missing: the reader's fence",
    "volatile_data": "Missing: the writer's fence",
    "fence_scope": "Missing: a wider scope",
    "atomic_scope": "Missing: a wider scope",
    "barrier_before_flag": "Missing: the writer's fence",
    "release_and_acquire": "Missing: the reader's fence",
    "lock": "Missing: the writer's fence",
    "lost_update": "Missing: an atomic",
}
SAME_VALUE = DOUBLE_KERNEL.replace("if (i < n)", "for (i = 0; i < n; ++i)")


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    outcome = Project(tmp_path_factory.mktemp("races")).run("Races", "--cases", TEST_CASES, backend="sim")
    return {name.partition(".")[2]: case for name, case in outcome.cases.items()}


def races_noted(case):
    return [note for note in case["notes"] if note.startswith("a race")]


def test_right_kernels_pass_and_only_true_races_are_noted(twins):
    right = {name: case for name, case in twins.items() if name.endswith("_ok")}
    assert {name: messages(case) for name, case in right.items() if case["status"] != "pass"} == {}
    noted = {name: races_noted(case) for name, case in right.items() if races_noted(case)}
    assert {name: len(notes) for name, notes in noted.items()} == {"look_first_ok": 1, "stale_index_ok": 1}, noted


@needs_gpu
def test_they_pass_on_a_gpu_too(project):
    assert project.run("Races.*_ok", "--cases", TEST_CASES, backend="cuda").code == 0


@pytest.mark.parametrize("name", MISSING)
def test_a_race_names_both_threads_and_what_is_missing(twins, name):
    bug = twins[f"{name}_bug"]
    assert (bug["status"], kinds(bug)[0]) == ("fail", "race")
    both = r"[Tt]hread \d+ of block \d+ .*kernels\.cu:\d+, and thread \d+ of block \d+ .*kernels\.cu:\d+"
    assert re.search(both, messages(bug))
    assert re.search(MISSING[name], messages(bug)), messages(bug)


def test_a_stale_index_is_a_race_and_not_an_overrun(twins):
    (finding,) = twins["stale_index_bug"]["findings"]
    assert finding["kind"] == "race"
    assert "before the start" in finding["message"]
    assert any("places" in line and "__syncwarp()" in line for line in finding["details"])


def test_strict_fails_a_race_with_no_witness_once(project):
    project.add_kernel(SAME_VALUE)
    assert len(races_noted(project.run(backend="sim").only)) == 1
    strict = project.run("--all", "--races", "strict", backend="sim").only
    assert (strict["status"], kinds(strict)) == ("fail", ["race"])
    assert "--races strict" in strict["rerun"]
    assert run_pytest(project, "--goldenkit", "--goldenkit-backend=sim", "--goldenkit-races=strict").code == 1
    refused = project.run("--all", "--races", "strict", backend="cpu")
    assert (refused.code, "needs the sim backend" in refused.text) == (2, True)


def test_a_case_on_which_the_detector_does_not_finish_is_no_pass(project):
    methods = """
        from goldenkit.sim import kernel
        kernel.RECORD_BYTES = 64
    """
    case = project.add_kernel(DOUBLE_KERNEL, methods).run().only
    assert case["status"] == "error"
    assert "was not checked, since the search for its races" in messages(case)


def test_mutants_of_the_memory_model_are_killed_on_sim_and_not_made_elsewhere(project):
    kernel = """
        __global__ void twice(const float* in, float* out, float* staged, int* done) {
            volatile float* fresh = staged;
            staged[blockIdx.x] = in[blockIdx.x];
            __threadfence();
            if (atomicAdd(done, 1))
                out[0] = 2 * *fresh, out[1] = 2 * fresh[1];
        }
    """
    launch = """
        def inputs(self, rng): return {"src0": np.float32([3, 4])}
        def launch(self, dev, src0, output):
            dev.kernel("kernel.cu", "twice")(2, 1, (src0, output, dev.empty(2, "f32"), dev.zeros(1, "i32")))
    """
    project.add_kernel(kernel, launch)
    fates = {}
    for backend, limit in (("sim", 99), ("cpu", 1)):
        project("audit", "--mutate", "--all", "--backend", backend, "--limit", limit, "--json", "report.json")
        (fates[backend],) = json.loads((project.root / "report.json").read_text())["cases"]
    mutants = fates["sim"]["mutation"]["mutants"]
    ordering = sorted(
        (each["fault"], each["fate"]) for each in mutants if each["fault"] in ("scope", "volatile", "barrier")
    )
    assert ordering == [("barrier", "killed"), ("scope", "killed"), ("scope", "killed"), ("volatile", "killed")]
    assert f"--limit chose 1 of {len(mutants) - 3} mutants" in fates["cpu"]["notes"]
