"""With no option and no setting, a wrong kernel fails, a right one passes, and nothing is lost."""

import json
import shutil
import subprocess

import pytest
from harness import DOUBLE_KERNEL, kinds, messages, needs_gpu, snapshot
from msgspec.structs import replace

from goldenkit.suite.catalog import discover
from goldenkit.suite.goldens.store import GoldenStore
from goldenkit.suite.run.jobs import RunOptions
from goldenkit.suite.run.supervisor import run_cases
from goldenkit.workers.pool import open_workers

SUITE = "cases/demo/suite.py"
SUMS = """
    __global__ void last_block(const float* x, float* y, float* partial, unsigned* ticket, bool fence) {
        partial[blockIdx.x] = x[blockIdx.x];
        if (fence) __threadfence();
        if (atomicAdd(ticket, 1) != 3) return;
        if (fence) __threadfence();
        *y = partial[0] + partial[1] + partial[2] + partial[3];
    }
"""
SECOND_PASS = """
    class Sum:
        def __init__(self, fence=True, size=4, on_sim=""): self.fence, self.size, self.on_sim = fence, size, on_sim
        def inputs(self, rng): return {"x": rng.integers(1, 9, self.size).astype(np.float32)}
        def golden(self, x): return gk.Expect(x[:4].sum(keepdims=True), rule="exact")
        def launch(self, dev, x, output):
            scratch = dev.empty(4, np.float32), dev.zeros(1, np.uint32)
            dev.kernel("kernel.cu", "last_block")(4, 1, (x, output, *scratch, self.fence))
            if dev.backend == "sim":
                exec(self.on_sim)
"""
SECOND_PASS_CASES = """{
    "right": Sum(), "no_fence": Sum(fence=False), "large": Sum(fence=False, size=5 << 20),
    "raises": Sum(on_sim="1 / 0"), "rounds": Sum(on_sim="output.array[0] += 1e-5"),
}"""
SECOND_PASS_VERDICTS = {
    "Demo.right": ("pass", True),
    "Demo.no_fence": ("fail", True),
    **dict.fromkeys(("Demo.large", "Demo.raises", "Demo.rounds"), ("pass", False)),
}


def test_the_second_pass_fails_a_case_only_for_what_sim_finds(project):
    """cpu stands in for the card, since it cannot see a missing fence either."""
    project.add_suite(SECOND_PASS_CASES, code=SECOND_PASS, kernel=SUMS)
    options = RunOptions("cpu", project.root / "cases", GoldenStore(project.golden), project.golden)
    results = []
    with open_workers(1) as lanes:
        run_cases(discover(options.cases_root).cases, replace(options, second_backend="sim"), lanes, results.append)
    assert {each.id: (each.status, each.checked_on_sim) for each in results} == SECOND_PASS_VERDICTS
    stored = snapshot(project.golden / "Demo.no_fence")
    assert stored["output.bin"] == stored["golden.bin"]


@needs_gpu
def test_a_case_that_passes_on_a_gpu_is_checked_on_sim_too(project):
    ran = project.add_suite(SECOND_PASS_CASES, code=SECOND_PASS, kernel=SUMS).run(backend="auto")
    assert {name: (case["status"], case["checked_on_sim"]) for name, case in ran.cases.items()} == SECOND_PASS_VERDICTS
    assert "on cuda; 2 also checked on sim, 3 not" in ran.text
    assert ran.cases["Demo.no_fence"]["rerun"].endswith("--backend sim")
    assert project("diff", "golden").code == 1
    assert project.run(backend="cuda").code == 0


def test_a_files_kernels_share_its_variables_which_start_afresh_for_each_launch(project, backend):
    kernel = """
        static __device__ float factor = 1;
        __constant__ float one;
        __device__ int calls() { static int count; return ++count; }
        template <class T> __global__ void raise() { factor += one * calls(); }
        template <class T> __global__ void twice(const T* in, T* out) {
            out[threadIdx.x] = factor * one * in[threadIdx.x];
        }
    """
    launch = """
        def launch(self, dev, src0, output):
            dev.kernel("kernel.cu", "raise<int>")(1, 1, variables={"one": np.float32(1)})
            dev.kernel("kernel.cu", "twice<float>")(1, 64, (src0, output))
    """
    # cpu's compiler takes a static variable that one kernel never writes for a constant.
    outcome = project.add_kernel(
        kernel.replace("static __device__", "__device__") if backend == "cpu" else kernel, launch
    ).run(backend=backend)
    assert outcome.code == 0, outcome.text


def test_a_case_that_names_no_rule_gets_a_limit_for_each_element_but_an_older_directory_keeps_its_rule(project):
    methods = """
        def golden(self, src0): return np.exp(20 * src0.astype(float) - 20).astype(np.float32)
        def launch(self, dev, src0, output): output.array[:] = (right := np.exp(20 * src0.array - 20)) * (right > 1e-6)
    """
    assert "wrong under rule fitted" in messages(project.add_kernel("", methods).run().only)
    path = project.golden / "Demo.a/case.json"
    manifest = json.loads(path.read_text()) | {"format": 1, "loaded": {}}
    manifest["outputs"]["output"] |= {"rule": "default", "files": {}}
    del manifest["files"]["golden.limits.bin"]
    path.write_text(json.dumps(manifest))
    older = project.run()
    assert (older.code, "keeps rule default until `gen`" in older.text) == (0, True)
    assert (project("gen", "--all", "--check").code, project("gen", "--all").code, project.run().code) == (0, 0, 1)


def test_limits_that_come_out_otherwise_on_another_machine_do_not_make_a_manifest_stale(project):
    project.add_suite().write("pyproject.toml", '[tool.goldenkit]\ncommit = "manifests"\n')
    project("gen", "--all")
    path = project.golden / "Demo.small/case.json"
    project.edit(path, json.loads(path.read_text())["files"]["golden.limits.bin"]["digest"], 32 * "0")
    for data in path.parent.glob("*.bin"):
        data.unlink()
    assert (project("gen", "--all", "--check").code, project.run().code, project.run().code) == (0, 0, 0)


def test_prune_spares_the_goldens_of_a_suite_whose_folder_is_empty(project):
    project.add_suite().add_suite(name="Vendored")("gen", "--all")
    shutil.rmtree(project.root / "cases/vendored")
    (project.root / "cases/vendored").mkdir()
    assert "cases/vendored is empty" in project("gen", "--prune").text
    assert (project.golden / "Vendored.small/golden.bin").exists()
    (project.root / "cases/vendored").rmdir()
    assert "1 pruned" in project("gen", "--prune").text


def test_asserts_are_kept_under_pythonoptimize(project):
    project.add_kernel(DOUBLE_KERNEL, "def check(self, output): __import__('rules').positive(output)")
    project.write("cases/demo/rules.py", "def positive(values): assert (values > 0).all()")
    project.environment["PYTHONOPTIMIZE"] = "1"
    assert kinds(project.run().only) == ["invariant"]


def test_suites_keep_their_own_modules_and_share_those_that_are_the_same_file(project):
    project.write("common/once.py", "import builtins\nassert not hasattr(builtins, 'once')\nbuiltins.once = 1\n")
    for name, factor in (("A", 2), ("B", 3), ("C", 2)):
        project.write(f"v{factor}/kernel.py", f"FACTOR = {factor}")
        code = f"""
            import sys
            sys.path[:0] = [{str(project.root / f"v{factor}")!r}, {str(project.root / "common")!r}]
            import once
            class Op(Double):
                def launch(self, dev, src0, output): output.array[:] = __import__("kernel").FACTOR * src0.array
        """
        project.add_suite('{"a": Op(4)}', code=code, name=name)
    assert [case["status"] for case in project.run("--all", "-j1").cases.values()] == ["pass", "fail", "pass"]


def test_a_forked_child_does_not_answer_for_the_case(project):
    kernel = f"""
        #include <cstdlib>
        #include <sys/wait.h>
        #include <unistd.h>
        {DOUBLE_KERNEL}
        void run(const float* x, float* y) {{
            int status = 0;
            if (pid_t child = fork()) waitpid(child, &status, 0); else exit(7);
            if (WEXITSTATUS(status) == 7) twice<<<1, 64>>>(x, y, 64);
        }}
    """
    launch = """
        def launch(self, dev, src0, output):
            import os
            os.waitpid(child, 0) if (child := os.fork()) else exit(0)
            dev.function("kernel.cu", "run")(src0, output)
    """
    outcome = project.add_kernel(kernel, launch).run(backend="sim")
    assert outcome.code == 0, outcome.text


def test_host_code_that_does_not_wait_for_its_copy_is_told_so(project):
    kernel = """
        __global__ void two(float* factor) { *factor = 2; }
        __global__ void scale(const float* x, float* y, float factor) { y[threadIdx.x] = factor * x[threadIdx.x]; }
        void run(const float* x, float* y, cudaStream_t stream) {
            float *device, *host;
            cudaMalloc(&device, 4), cudaMallocHost(&host, 4);
            two<<<1, 1, 0, stream>>>(device);
            cudaMemcpyAsync(host, device, 4, cudaMemcpyDeviceToHost, stream);
            scale<<<1, 64, 0, stream>>>(x, y, *host);
        }
    """
    project.add_kernel(
        kernel, 'def launch(self, dev, src0, output): dev.function("kernel.cu", "run")(src0, output, dev.stream)'
    )
    assert "Missing: a wait for its stream" in messages(project.run(backend="sim").only)


def test_a_golden_with_nan_from_finite_inputs_gets_a_note(project):
    project.add_kernel(
        DOUBLE_KERNEL.replace("2 * in[i]", "sqrtf(in[i])"), "def golden(self, src0): return np.sqrt(src0)"
    )
    assert "holds NaN though every input is finite" in project.run().text


@pytest.mark.parametrize("folder", ["josé", "日本 語"])
def test_source_lines_are_found_under_any_path(project, folder):
    project.add_kernel(DOUBLE_KERNEL.replace("in[i]", "in[i + 1]"))
    shutil.move(project.root / "cases", project.root / folder)
    assert f"{folder}/demo/kernel.cu:3" in messages(project.run("--all", "--cases", folder, backend="sim").only)


@pytest.mark.parametrize(
    ("methods", "code"),
    [
        ("def __init__(self, n): vars(self).update(n=n, table=list(range(1_000_000)))", 0),
        ("def inputs(self, rng): return {'src0': np.ones([1] * 33, np.float32)}", 2),
        ("def inputs(self, rng): return {'src0': np.ones(64, 'f4'), 'wide': np.zeros(1, [('a', 'u1', 70_000)])}", 2),
    ],
    ids=["a long field", "too many axes", "too wide a record"],
)
def test_gen_writes_no_directory_that_would_be_refused(project, methods, code):
    project.add_kernel(DOUBLE_KERNEL, methods).edit(
        SUITE,
        "@dataclass(frozen=True)\nclass Double:\n    n: int",
        "class Double:\n    def __init__(self, n): self.n = n",
    )
    assert (project("gen", "--all").code, (project.golden / "Demo.a").exists()) == (code, not code)
    assert project("gen", "--all", "--check").code == code


def test_a_record_of_any_failure_can_be_read_again(project):
    project.add_kernel(DOUBLE_KERNEL, "def check(self, output): return 20_000_000 * 'x'")
    assert project.start("run", "--all", stdout=subprocess.DEVNULL).wait() == 1
    assert "invariant: xxx" in project("diff", "golden").text


def test_an_output_that_another_program_left_is_kept_when_the_cache_is_new(project):
    project.add_suite('{"ours": Double(8), "theirs": Double(8)}').run(backend="cpu")
    (project.golden / "Demo.theirs/output.bin").write_bytes(bytes(32))
    shutil.move(project.golden, project.root / "moved")
    project.run("--all", "--golden", "moved", backend="cpu")
    assert [path.parent.name for path in project.root.glob("moved/*/*.orig")] == ["Demo.theirs"]
