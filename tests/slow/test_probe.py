"""`goldenkit probe` on kernels whose fault an ordinary case misses, and on their right twins."""

import json
import signal
import textwrap

import pytest
from harness import DOUBLE_KERNEL, kinds, messages
from onboarding import run_pytest

SUITE = "cases/demo/suite.py"
KERNEL = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
// Weighs the first `width` values of each row, unless the row is masked.
__global__ void weigh(const float* in, const bool* masked, float* out, int rows, int width, int pitch, float scale) {
    for (long row = blockIdx.x; row < rows; row += gridDim.x)
        for (long i = threadIdx.x; i < width; i += 32) {
            float x = in[row * pitch + i];
            out[row * width + i] = masked[row] ? 0 : scale * x;
        }
}
__global__ void squared(const __nv_bfloat16* in, __nv_bfloat16* out, int n) {
    for (long i = threadIdx.x; i < n; i += 32) out[i] = float(in[i]) * float(in[i]) / 3;
}
__global__ void decode(const __nv_fp8_e4m3* in, float* out) { out[threadIdx.x] = float(in[threadIdx.x]); }
"""
OPERATIONS = """
import ml_dtypes

@dataclass(frozen=True)
class Weigh:
    shape: tuple[int, int]
    gap: int = 8
    scale: float = 1.5

    def inputs(self, rng):
        rows, width = self.shape
        return {"x": rng.standard_normal((rows, width + self.gap), np.float32), "masked": np.zeros(rows, bool)}

    def golden(self, x, masked):
        return np.where(masked[:, None], np.float32(0), np.float32(self.scale) * x[:, : self.shape[1]])

    def launch(self, dev, x, masked, output):
        dev.kernel("kernel.cu", "weigh")(2, 32, (x, masked, output, *self.shape, x.shape[1], self.scale))

@dataclass(frozen=True)
class Squared:
    n: int

    def inputs(self, rng): return {"x": rng.standard_normal(self.n, np.float32).astype(ml_dtypes.bfloat16)}
    def golden(self, x): return (x.astype(np.float32) ** 2 / 3).astype(x.dtype)
    def launch(self, dev, x, output): dev.kernel("kernel.cu", "squared")(1, 32, (x, output, self.n))

class Decode:
    def inputs(self, rng): return {"x": rng.uniform(1, 2, 256).astype(ml_dtypes.float8_e4m3fn)}
    def golden(self, x): return x.astype(np.float32)
    def launch(self, dev, x, output): dev.kernel("kernel.cu", "decode")(1, 256, (x, output))
"""
# The case, an edit of the kernel, and an entry that must be among those which would waive the failures.
FAULTS = {
    "ragged": ("Weigh((4, 64))", "i < width;", "i < width / 4 * 4;", "shape[1] % 4 != 0"),
    "large": ("Weigh((4, 64))", "row * pitch", "(unsigned short)row * pitch", "shape[0] > 65536"),
    "stride": ("Weigh((4, 64), gap=0)", "row * pitch", "row * width", "gap > 0"),
    "factor": ("Weigh((4, 64))", "scale * x", "fabsf(scale) * x", "scale < 0"),
    "nan": ("Weigh((4, 64))", "scale * x", "scale * fmaxf(x, -INFINITY)", "nan"),
    "padding": (
        "Weigh((4, 64))",
        "scale * x",
        "scale * x + (pitch > width ? 0 * in[row * pitch + width] : 0)",
        "padding in x",
    ),
    "scale": ("Weigh((4, 64))", "scale * x", "scale * (x > 1000 && x < INFINITY ? 1000 : x)", "scaled-up"),
    "mask": ("Weigh((4, 64))", "masked[row]", "masked[0]", "true"),
    "combination": (
        "Weigh((4, 64))",
        "scale * x",
        "scale * x + (rows > 4 && pitch - width > 8 && width > 64)",
        "combinations",
    ),
    "code": (
        "Decode()",
        "= float(in[threadIdx.x])",
        "= in[threadIdx.x].__x == 0x2b ? 0 : float(in[threadIdx.x])",
        "codes",
    ),
}


def probe(project, *arguments, backend="sim"):
    outcome = project("probe", "--all", "--seconds", 0, "--backend", backend, "--json", "report.json", *arguments)
    outcome.report = json.loads((project.root / "report.json").read_text())
    return outcome


def counts(case, group):
    own = [each for each in case["probe"]["variations"] if each["group"] == group]
    return [sum(each[column] for each in own) for column in ("held", "failed", "assumed", "inapplicable")]


def test_right_kernels_pass_and_nothing_is_written(project, backend):
    project.add_suite('{"a": Weigh((4, 64)), "b": Squared(1024), "c": Decode()}', code=OPERATIONS, kernel=KERNEL)
    outcome = probe(project, "--seconds", 1, "-v", backend=backend)
    assert (outcome.code, project.golden.exists()) == (0, False), outcome.text
    assert not any(case["findings"] for case in outcome.cases.values())
    for group in ("seeds", "sizes", "values", "padding", "placement", "combinations"):
        assert counts(outcome.cases["Demo.a"], group)[0]
    assert "padding in x" in outcome.text and len(outcome.cases["Demo.a"]["probe"]["tolerance_by_seed"]) == 8


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_and_both_lines_to_paste_work(project, fault):
    case, right, wrong, entry = FAULTS[fault]
    project.add_suite(f'{{"a": {case}}}', code=OPERATIONS, kernel=KERNEL).edit("cases/demo/kernel.cu", right, wrong)
    seconds = ("--seconds", 20 * (fault == "combination"))
    found = probe(project, *seconds).only
    assert found["status"] == "fail" and json.dumps(entry) in found["probe"]["assumes"], messages(found)
    *definition, line = textwrap.dedent("\n".join(found["findings"][0]["details"][1:-2])).splitlines()

    project.write(SUITE, (project.root / SUITE).read_text() + f"{case.partition('(')[0]}.{found['probe']['assumes']}\n")
    # A pass takes all the seconds that it is given.
    assert probe(project, "--seconds", 2 * (fault == "combination")).code == 0
    project.edit(SUITE, "suite = gk.Suite('Demo', {", "\n".join([*definition, f"suite = gk.Suite('Demo', {{{line}"]))
    assert [each["status"] for each in project.run().cases.values()] == ["fail", "pass"]


def test_a_second_rounding_is_weak_and_a_vector_load_is_noted(project, backend):
    project.add_suite('{"a": Squared(1024)}', code=OPERATIONS, kernel=KERNEL)
    project.edit("cases/demo/kernel.cu", "float(in[i]) * float(in[i])", "float(in[i] * in[i])")
    case = probe(project, backend=backend).only
    assert (case["status"], kinds(case), "one step" in messages(case)) == ("pass", ["weak"], True)
    pairs = """__global__ void twice(const float2* in, float2* out, int n) {
        float2 x = *in;
        if (threadIdx.x == 0) *out = {2 * x.x, 2 * x.y};
    }"""
    project.add_suite('{"a": Double(2)}', code="Double.assumes = ('any n',)", kernel=pairs)
    assert probe(project, backend=backend).only["notes"] == ["src0 and output must be aligned to 8 bytes"]


@pytest.mark.parametrize(
    "refusal",
    [
        "ranges = {'n': range(0, 999, 64)}",
        "def __init__(self, n): assert n % 64 == 0; super().__init__(n)",
        "def golden(self, src0): return 2 * src0.reshape(len(src0) // 64, 64).ravel()",
        "def launch(self, dev, src0, output): src0.reshape(self.n // 64, 64); super().launch(dev, src0, output)",
        "def launch(self, dev, src0, output):\n    if self.n % 64: raise NotImplementedError\n"
        "    super().launch(dev, src0, output)",
    ],
)
def test_what_an_operation_refuses_does_not_apply(project, refusal):
    case = probe(project.add_kernel(DOUBLE_KERNEL.replace("if (i < n) ", ""), refusal)).only
    held, failed, _, inapplicable = counts(case, "sizes")
    assert (case["status"], failed) == ("pass", 0) and held and inapplicable


def test_the_memory_budget_holds_before_the_memory_is_taken(project):
    square = "def inputs(self, rng): return {'src0': np.ones((self.n, self.n), np.float32)[:, :1].ravel()}"
    outcome = probe(project.add_kernel(DOUBLE_KERNEL, square), "--memory", 64, "-v")
    assert (outcome.code, "would not fit in --memory" in outcome.text) == (0, True)


def test_a_hang_and_a_launch_past_the_limits_are_failures(project):
    kernel = DOUBLE_KERNEL.replace("if (i < n)", "while (n == 13) *(volatile float*)out = 0;\n    if (i < n)")
    launch = (
        "def launch(self, dev, src0, output): dev.kernel('kernel.cu', 'twice')(1, self.n or 1, (src0, output, self.n))"
    )
    assert {"timeout", "launch"} <= set(kinds(probe(project.add_kernel(kernel, launch), "--timeout", 1).only))


@pytest.mark.parametrize(
    ("assumes", "kind", "words"),
    [
        ("('sizes', 'values', 'padding')", "unprobed", "no variation applies"),
        ("('nans',)", "suite", "Did you mean nan"),
        ("('m > 4',)", "suite", "which is no field"),
        ("5", "suite", "tuple of strings"),
    ],
)
def test_nothing_tried_and_a_wrong_entry_are_no_pass(project, assumes, kind, words):
    outcome = probe(project.add_kernel(DOUBLE_KERNEL, f"assumes = {assumes}"))
    assert (outcome.code, kinds(outcome.only), words in outcome.text) == (2, [kind], True)


def test_it_repeats_itself_and_pytest_and_report_say_the_same(project):
    project.add_kernel(DOUBLE_KERNEL.replace("if (i < n) ", ""))
    first, second = (probe(project).only for _ in range(2))
    assert (first["findings"], first["probe"]) == (second["findings"], second["probe"])
    assert first["probe"]["assumes"] in project("report", "report.json").text
    outcome = run_pytest(project, "--goldenkit-probe", "--goldenkit-seconds=0", "--goldenkit-backend=sim")
    assert (outcome.code, first["probe"]["assumes"] in outcome.text, project.golden.exists()) == (1, True, False)


def test_the_loser_of_a_maximum_is_no_padding(project):
    methods = """
        assumes = ("sizes", "nan")
        def inputs(self, rng): return {"x": rng.random(64, np.float32), "bias": 9 * rng.random(64, np.float32)}
        def golden(self, x, bias): return np.nanargmax(np.tanh(x) + bias)
        def launch(self, dev, x, bias, output): output.array[...] = np.argmax(np.tanh(x.array) + bias.array)
    """
    case = probe(project.add_kernel(DOUBLE_KERNEL, methods)).only
    assert (case["status"], counts(case, "padding")[:2]) == ("pass", [0, 0])


def test_an_entry_of_assumes_waives_only_its_own_field(project):
    code = """
        @dataclass(frozen=True)
        class Rows(Double):
            width: int
            assumes = ("width % 8 != 0", "values", "placement", "seeds", "overflow")
            def launch(self, dev, src0, output):
                dev.kernel("kernel.cu", "twice")(self.n // 64 + 1, 64, (src0, output, self.n // 2 * 2))
    """
    outcome = project.add_suite('{"a": Rows(8, 8)}', code=code)("probe", "--all", "--seconds", 0)
    assert (outcome.code, "it fails for n = " in outcome.text) == (1, True)


def test_a_hang_at_a_large_size_is_not_taken_for_slowness(project):
    kernel = """
        __global__ void twice(const float* in, float* out, int n) {
            for (unsigned short i = threadIdx.x; i < n; i += 64) out[i] = 2 * in[i];
        }
    """
    methods = """
        assumes = ("values", "placement", "seeds", "overflow", "padding")
        def launch(self, dev, src0, output): dev.kernel("kernel.cu", "twice")(1, 64, (src0, output, self.n))
    """
    outcome = project.add_kernel(kernel, methods)("probe", "--all", "--seconds", 0, "--timeout", 1)
    assert (outcome.code, "timeout:" in outcome.text, "it fails for n = 65" in outcome.text) == (1, True, True), (
        outcome.text
    )


QUIET = '"placement", "seeds", "overflow", "padding"'
GRID = "dev.kernel('kernel.cu', 'twice')(self.n // 64 + 1, 64, (src0, output, self.n, *self.more))"


def test_a_spent_budget_names_what_was_not_reached_and_passes_no_case_unseen(project):
    slow = "def golden(self, src0): __import__('time').sleep(0.05); return 2 * src0"
    project.add_suite('{name: Op(64) for name in "abcdefgh"}', code=f"class Op(Double):\n    {slow}\n")
    cases = probe(project, "--budget", 4, "-j1").cases
    assert all("not reached" in json.dumps(case) or kinds(case) == ["unprobed"] for case in cases.values())
    assert cases["Demo.h"]["status"] == "skip"
    assert all(counts(case, "sizes")[0] for case in cases.values() if case["status"] == "pass")


def test_a_finding_is_printed_at_once_and_survives_an_interruption(project):
    project.add_kernel(DOUBLE_KERNEL.replace("if (i < n) ", ""))
    process = project.start("probe", "--all", "--backend", "sim", "--seconds", 100, "--json", "report.json")
    assert "it fails for n = 1, 2" in next(line for line in process.stdout if line.startswith("found in Demo.a"))
    process.send_signal(signal.SIGINT)
    text = process.communicate()[0]
    (case,) = json.loads((project.root / "report.json").read_text())["cases"]
    assert (process.returncode, kinds(case), "n % 64 != 0" in text) == (1, ["counterexample", "out-of-bounds"], True)


@pytest.mark.parametrize(
    ("field", "wrong", "entry", "literal"),
    [
        ("bool = False", "True", "mode == True", "True"),
        ("Mode = Mode.EXACT", "Mode.FAST", "mode == FAST", "Mode.FAST"),
        ('Literal["mean", "sum", "none"] = "mean"', '"none"', "mode == 'none'", "'none'"),
        ('"Literal[2, 4] | None" = None', "4", "mode == 4", "4"),
    ],
)
def test_each_option_of_a_choice_is_tried(project, field, wrong, entry, literal):
    code = f"""
        from enum import Enum
        from typing import Literal
        Mode = Enum("Mode", "EXACT FAST")
        @dataclass(frozen=True)
        class Op(Double):
            mode: {field}
            assumes = ({QUIET}, "sizes", "values")
            def golden(self, src0): return (3 if self.mode == {wrong} else 2) * src0
    """
    case = probe(project.add_suite('{"a": Op(8)}', code=code)).only
    assert f'"{entry}"' in case["probe"]["assumes"] and f"mode={literal})" in " ".join(case["findings"][0]["details"])
    project.edit(SUITE, '"values")', f'"values", "{entry}")')
    assert probe(project).only["status"] != "fail"


def test_one_cause_is_one_finding_and_a_likely_precondition_comes_last(project):
    kernel = """
        __global__ void twice(const float* in, float* out, int n, int rows) {
            int i = blockIdx.x * 64 + threadIdx.x;
            if (i < (n + 1) / 2 * 2 + rows % 2 * 64) out[i] = i < n ? 2 * fmaxf(in[i], -INFINITY) : 0;
        }
    """
    code = f"""
        @dataclass(frozen=True)
        class Op(Double):
            rows: int = 2
            assumes = ({QUIET})
            more = property(lambda self: [self.rows])
            def launch(self, dev, src0, output): {GRID}
    """
    case = probe(project.add_suite('{"a": Op(8)}', code=code, kernel=kernel)).only
    assert kinds(case) == ["counterexample", "out-of-bounds", "counterexample", "mismatch"]
    assert "; for rows = 1, 3" in case["findings"][0]["message"] and "precondition" in case["findings"][2]["message"]
    assert case["probe"]["assumes"].endswith('"n % 2 != 0", "rows % 2 != 0", "nan")')


def test_a_waiver_leaves_in_the_large_sizes_that_hold(project):
    kernel = DOUBLE_KERNEL.replace("2 * in[i]", "2 * in[i] + (n % 64 == 32)")
    project.add_suite('{"a": Op(256)}', code=f"class Op(Double):\n    assumes = ({QUIET}, 'values')\n", kernel=kernel)
    assert probe(project).only["probe"]["assumes"].endswith('"values", "n % 64 == 32")')


@pytest.mark.parametrize("start", ["", "last = 0;"])
def test_a_case_with_only_a_check_gets_other_values(project, start):
    kernel = f"""
        __global__ void twice(const float* in, int* out, int n) {{
            __shared__ volatile int last;
            {start}
            for (int i = 0; i < n; i++) if (in[i] * in[i] >= 0) last = i;
            *out = last;
        }}
    """
    methods = f"""
        assumes = ({QUIET}, "sizes")
        def golden(self, src0): return gk.Expect(np.zeros(1, np.int32), where=False)
        def check(self, output): assert 0 <= output[0] < self.n
        def launch(self, dev, src0, output): dev.kernel("kernel.cu", "twice")(1, 1, (src0, output, self.n))
    """
    case = probe(project.add_kernel(kernel, methods)).only
    assert (case["status"], "nan in src0" in messages(case)) == (("pass", False) if start else ("fail", True))


def test_the_ends_of_a_dtypes_range_are_no_counterexamples(project):
    kernel = """
        #include <cuda_fp16.h>
        __global__ void dot(const __half* a, const __half* b, __half* out) {
            float sum = 0;
            for (int i = 0; i < 512; i++) sum += float(__hmul(a[i], b[512 * threadIdx.x + i]));
            out[threadIdx.x] = sum;
        }
        __global__ void powers(const float* base, float* out, int n) {
            float power = 1;
            for (int i = 0; i < n; i++) out[i] = (power *= *base) / 4096;
        }
    """
    code = f"""
        class Dot:
            def inputs(self, rng):
                return {{"a": rng.normal(size=512).astype("f2"), "b": rng.normal(0, 0.1, (8, 512)).astype("f2")}}
            def golden(self, a, b):
                terms = b.astype(float) * a
                return gk.Expect(terms.sum(1).astype("f2"), atol=4e-3 * np.sqrt((terms**2).sum(1)))
            def launch(self, dev, a, b, output): dev.kernel("kernel.cu", "dot")(1, 8, (a, b, output))
        class Powers(Double):
            assumes = ({QUIET}, "values")
            def inputs(self, rng): return {{"base": np.float32([2])}}
            def golden(self, base): return (base.astype(float) ** np.arange(1, self.n + 1) / 4096).astype("f4")
            def launch(self, dev, base, output): dev.kernel("kernel.cu", "powers")(1, 1, (base, output, self.n))
    """
    outcome = probe(project.add_suite('{"dot": Dot(), "powers": Powers(9)}', code=code, kernel=kernel), "--memory", 8)
    assert outcome.code == 0, outcome.text
