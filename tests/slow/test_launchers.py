"""`dev.function` runs a file's own host code, and holds it to all that a kernel is held to."""

import json
import re

import pytest
from harness import DOUBLE_KERNEL, TEST_CASES, Project, kinds, messages, needs_gpu

RIGHT = (
    *("plain", "workspace", "leak", "side_stream", "pinned", "from_the_host", "constant", "large_shared"),
    *("ordered_free", "cached", "per_thread", "arguments", "libraries"),
)
FAULTS = {
    "floored_grid": ("unwritten", "from element 64 on"),
    "empty_grid": ("launch", r"scale: grid \(0, 1, 1\) is impossible"),
    "tall_grid": ("launch", "y must be from 1 to 65535"),
    "large_block": ("launch", "more than 1024 threads"),
    "shared_not_asked_for": ("launch", "through_shared.*shared memory"),
    "workspace_unset": ("uninitialised", "scratch memory"),
    "workspace_too_small": ("out-of-bounds", "cudaMalloc's block 1, past the end"),
    "use_after_free": ("out-of-bounds", "cudaMalloc's block 1,? after it was freed"),
    "double_free": ("crash", "a second time"),
    "error_returned": ("launch", "returned cudaErrorNotSupported"),
    "exception": ("crash", "n must be a multiple of 8"),
    "exit": ("crash", r"exit\(3\)"),
    "crash": ("crash", "Segmentation fault"),
    "failed_assert": ("crash", r"n % 8 == 0.*launchers.cu:\d+"),
    "device_memory_on_the_host": ("crash", r"x\[0\], which is device memory"),
    "not_forked": ("race", "which stream's work runs first"),
    "not_waited_for": ("race", "depends on"),
    "shared_unset": ("uninitialised", "shared memory"),
}
ON_SIM = {
    "not_forked": ("fail", r"add on its own stream 1 .*output\[0\].*an event between them|scale on dev.stream wrote"),
    "not_joined": ("fail", "add on its own stream 1 had yet to run"),
    "copy_too_long": ("fail", r"cudaMemcpy in doubling::run read x\[100\], past the end"),
    "graph": ("fail", "waited for a stream while it was captured"),
    "cublas": ("error", "NVIDIA's library cublas"),
    "undefined": ("error", "defined_nowhere, which nothing defines"),
}
LAUNCHER = (
    DOUBLE_KERNEL + "void go(const float* in, float* out, int n) {\n twice<<<(n + 63) / 64, 64>>>(in, out, n); }\n"
)
CALLING = 'def launch(self, dev, src0, output): dev.function("kernel.cu", "go")(src0, output, self.n)'
on_both = pytest.mark.parametrize("backend", ["sim", "cuda"], indirect=True, scope="session")


@pytest.fixture(scope="module")
def ways(backend, tmp_path_factory):
    chosen = [f"Launchers.{name}" for name in {*RIGHT, *FAULTS, *(ON_SIM if backend == "sim" else ())}]
    outcome = Project(tmp_path_factory.mktemp("ways")).run(*chosen, "--cases", TEST_CASES, "-j2", backend=backend)
    return {name.partition(".")[2]: case for name, case in outcome.cases.items()}


@on_both
def test_right_launchers_pass_and_only_a_leak_is_noted(ways):
    assert {name: messages(ways[name]) for name in RIGHT if ways[name]["status"] != "pass"} == {}
    # Those of CUB's kernels are so large that they are rehearsed only in part.
    notes = {name: [note for note in ways[name]["notes"][1:] if "cub::" not in note] for name in RIGHT}
    assert {name: each for name, each in notes.items() if each} == {
        "leak": ["host code did not free 1 allocation, of 400 bytes"]
    }


@on_both
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_of_host_code(ways, backend, name):
    (kind, words), case = FAULTS[name], ways[name]
    if (name, backend) == ("not_waited_for", "cuda"):  # a GPU may lose this race in every launch
        assert kinds(case)[0] in ("race", "mismatch")
        words = "100 of 100 elements are wrong"
    else:
        assert kinds(case)[0] == kind, messages(case)
    assert case["status"] == "fail"
    assert re.search(words, messages(case)), messages(case)
    assert case["printed"] == "giving up\n" * (name == "exit")


@pytest.mark.parametrize("backend", ["sim"], indirect=True, scope="session")
@pytest.mark.parametrize("name", ON_SIM)
def test_what_only_sim_says(ways, name):
    status, words = ON_SIM[name]
    assert (ways[name]["status"], bool(re.search(words, messages(ways[name])))) == (status, True), messages(ways[name])


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        ('"go")(src0, output.view(np.int32), 64)', "launch", "parameter 2 (`float* out`) of go is float*, but"),
        ('"go")(src0, output)', "launch", "takes 3 arguments, but was given 2"),
        ('"og")()', "compile", "no single function named og"),
    ],
)
def test_a_wrong_call_is_refused(project, call, kind, words):
    project.add_kernel(LAUNCHER, f'def launch(self, dev, src0, output): dev.function("kernel.cu", {call}')
    case = project.run(backend="sim").only
    assert (case["status"], kinds(case)) == ("error", [kind])
    assert words in messages(case)


def test_the_cpu_backend_names_sim(project):
    case = project.add_kernel(LAUNCHER, CALLING).run(backend="cpu").only
    assert (kinds(case), "--backend sim" in messages(case)) == (["unsupported"], True)


def test_an_empty_grid_from_python_gets_a_note(project):
    project.add_suite('{"none": Double(0)}')
    assert any("grid of no blocks" in note for note in project.run().only["notes"])


def test_probe_coverage_and_mutants_reach_through_it(project):
    project.add_kernel(LAUNCHER, CALLING)
    probed = project("probe", "--all", "--backend", "sim", "--seconds", 0, "--memory", 8)
    assert (probed.code, 'assumes = ("n == 0",)' in probed.text) == (1, True), probed.text
    assert project("run", "--all", "--backend", "sim", "--coverage", "all.info").code == 0
    assert "DA:3,64\n" in (project.root / "all.info").read_text()
    project.write("cases/demo/kernel.cu", "#include <twice.h>\n" + LAUNCHER.removeprefix(DOUBLE_KERNEL))
    project.write("include/twice.h", DOUBLE_KERNEL)
    project.edit("cases/demo/suite.py", '"go")', '"go", "-I../../include")')
    project("audit", "--mutate", "--all", "--backend", "sim", "--json", "report.json")
    mutants = json.loads((project.root / "report.json").read_text())["cases"][0]["mutation"]["mutants"]
    fates = {mutant["after"]: mutant["fate"] for mutant in mutants}
    assert [fate for after, fate in fates.items() if "n - 63" in after] == ["killed"], fates
    assert [fate for after, fate in fates.items() if "n + 64" in after] == ["survived"]


@needs_gpu
def test_bench_times_it(project):
    project.add_kernel(LAUNCHER, CALLING)("bench", "--all", "--json", "report.json")
    assert 0 < json.loads((project.root / "report.json").read_text())["cases"][0]["timing"]["median"] < 1
