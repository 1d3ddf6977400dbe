"""What `launch` may pass to a kernel, and what happens when it, or the worker, goes wrong."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import DOUBLE_KERNEL, Project, kinds, messages, needs_gpu

KERNELS = (
    DOUBLE_KERNEL
    + """
__global__ void untyped(const void* in, unsigned* out, unsigned char n, float factor) {
    if (threadIdx.x < n) out[threadIdx.x] = __float_as_uint(factor * ((const float*)in)[threadIdx.x]);
}
__global__ void forever(volatile float* out) { while (true) *out = 1; }
"""
)
# A line of launch(), and the words of its error. Those with none must pass.
CALLS = {
    "python_numbers_convert": ("untyped(1, 8, (src0, output, 8, 2))", None),
    "numpy_numbers_convert": ("untyped(1, (8, 1), (src0, output, np.int64(8), np.float64(2)))", None),
    "slices_and_addresses": ("twice(1, 8, (src0[4:], output[4:], 4)); twice(1, 8, (src0.ptr, output.ptr, 4))", None),
    "array_views": ("output.array[...] = 2 * src0.array", None),
    "a_meant_cast": ("twice(1, 8, (src0.view('half').view('float'), output, 8))", None),
    "too_few": ("twice(1, 8, (src0, output))", "takes 3 arguments, but was given 2"),
    "wrong_element": ("twice(1, 8, (src0.view('half'), output, 8))", "`const float* in`"),
    "same_width_other_kind": ("twice(1, 8, (src0.view('int'), output, 8))", "is float*, but"),
    "number_too_large": ("untyped(1, 8, (src0, output, 264, 2))", "264 does not fit"),
    "fraction_for_int": ("twice(1, 8, (src0, output, 7.5))", "7.5 does not fit"),
    "swapped": ("twice(1, 8, (src0, 8, output))", "parameter 2"),
    "strided_slice": ("twice(1, 8, (src0[::2], output, 4))", "not a contiguous"),
    "block_too_large": ("twice(1, (64, 32), (src0, output, 8))", "more than 1024 threads"),
    "too_much_shared": ("twice(1, 8, (src0, output, 8), shared_mem=1 << 20)", "more than a block can have"),
    "unknown_kernel": ("dev.kernel('kernel.cu', 'thrice')", "thrice"),
    "unknown_file": ("dev.kernel('kernels.cu', 'twice')", "kernels.cu"),
    "exception": ("1 / 0", "ZeroDivisionError"),
}
SCRIPTED = """
import os, sys

@dataclass(frozen=True)
class Scripted(Double):
    line: str

    def launch(self, dev, src0, output):
        twice, untyped = dev.kernel("kernel.cu", "twice"), dev.kernel("kernel.cu", "untyped")
        exec(self.line)
"""


def scripted(project, lines):
    cases = ", ".join(f"{name!r}: Scripted(8, {line!r})" for name, line in lines.items())
    return project.add_suite(f"{{{cases}}}", code=SCRIPTED, kernel=KERNELS)


@pytest.fixture(scope="module")
def called(backend, tmp_path_factory):
    project = scripted(Project(tmp_path_factory.mktemp("calls")), {name: line for name, (line, _) in CALLS.items()})
    return project.run(backend=backend).cases


@pytest.mark.parametrize("name", CALLS)
def test_call(called, name):
    case, (_, words) = called[f"Demo.{name}"], CALLS[name]
    assert case["status"] == ("error" if words else "pass"), messages(case)
    assert (words or "") in messages(case)


def test_the_run_outlives_its_workers(project, backend):
    lines = {"abort": "os.abort()", "exit": "os._exit(0)", "sleep": "__import__('time').sleep(99)"}
    scripted(project, lines | {"fine": "twice(1, 8, (src0, output, 8))"})
    outcome = project.run("--all", "--timeout", 2, "-j", 1, backend=backend)
    assert [kinds(case) for case in outcome.cases.values()] == [["crash"], ["crash"], ["timeout"], []]
    assert outcome.code == 1


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_is_left_behind(project, backend, number):
    line = (
        "forever = dev.kernel('kernel.cu', 'forever'); child = __import__('subprocess').Popen(['sleep', '999']); "
        "print(os.getpid(), child.pid, file=open('pids', 'w'), flush=True); forever(1, 1, (output,))"
    )
    process = scripted(project, {"endless": line}).start("run", "--all", "--backend", backend)
    pids = project.root / "pids"
    eventually(lambda: pids.exists() and pids.read_text().endswith("\n"))
    os.kill(process.pid, number)
    text, _ = process.communicate(timeout=120)
    if number != signal.SIGKILL:
        assert process.returncode == 2
        assert "interrupted" in text
        assert "Traceback" not in text
    eventually(lambda: not any(map(is_running, pids.read_text().split())))


def test_a_counter_in_scratch_is_blamed_and_not_the_output_that_it_leaves_unwritten(project, backend):
    kernel = """
    __global__ void twice(const float* in, unsigned* ticket, float* out, int n) {
        if (atomicAdd(ticket, 1) == 0) for (int i = 0; i < n; ++i) out[i] = 2 * in[i];
    }"""
    project.add_suite(kernel=kernel).edit(
        "cases/demo/suite.py", "-(-self.n // 64), 64, (src0,", "1, 1, (src0, dev.empty(1, 'int'),"
    )
    case = project.run(backend=backend).only
    assert kinds(case).count("uninitialised") == 1
    assert ("counts in scratch1[0]" if backend == "sim" else "what scratch memory held") in messages(case)


@needs_gpu
def test_cupy_is_loaded_only_for_its_arrays_and_off_the_clock(project):
    code = """
        import sys, time

        class Slowly:
            def find_spec(self, name, *_):
                time.sleep(3 * (name == "cupy"))

        class Viewing(Double):
            def launch(self, dev, src0, output):
                Double.launch(self, dev, src0, output)
                sys.meta_path.insert(0, Slowly())
                assert output.array.shape == (self.n,)

        class Plain(Double):
            def launch(self, dev, src0, output):
                Double.launch(self, dev, src0, output)
                assert "cupy" not in sys.modules
    """
    project.add_suite('{"a": Plain(9), "b": Viewing(9)}', code=code)
    outcome = project.run("--all", "--timeout", 2, "-j1", backend="cuda")
    assert outcome.code == 0, outcome.text
