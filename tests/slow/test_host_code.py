"""Kernels beside host code: what is left out, what the messages say, and variables that the host would fill."""

import json
import re

import pytest
from harness import DOUBLE_KERNEL, TEST_CASES, kinds, messages

from goldenkit.compile.compiling import compile_cubin
from goldenkit.compile.source import KernelSource
from goldenkit.compile.split import Split
from goldenkit.core.errors import CompileError
from goldenkit.cpu.compiler import build_kernel

LAUNCHER = """\
#include <iostream>
#define THREADS (2 * 32)
int blocks_for(int n) { return (n + THREADS - 1) / THREADS; }
void run(const float* in, float* out, int n) {
    twice<<<blocks_for(n), THREADS>>>(in, out, n);
    std::cout << "größe " << n + 1;
}
"""
both_compilers = pytest.mark.parametrize(
    "build", [build_kernel, lambda source: compile_cubin(source, "90")], ids=["cpu", "cuda"]
)


def source_of(project, text, name="k"):
    project.write("k.cu", text)
    return KernelSource.parse(project.root, "k.cu", name, ())


@pytest.mark.parametrize(
    "marked",
    [
        "«void f() { g<<<1, 1>>>(); }» __device__ int g();",
        "«__host__ int used() { return 1; }» __device__ int d() { return used(); }",
        "int used() { return 1; } «int unused() { return 2; }» __device__ int d() { int unused = used(); }",
        "constexpr int A = 1, B = A; «constexpr int C = 3;» enum E { X = B }; __device__ int d = X;",
        "typedef struct { int x; } P; «typedef struct { FILE* f; } Q;» __device__ P p;",
        "struct ALIGNED(16) S : B<int> { int (*f)(int); «void print();» ~S() {} int x{1}; }; __device__ S s;",
        "struct S { virtual void v() { throw 1; } «S(int n) : a{n}, b(n) { cudaFree(0); }» }; __device__ S s;",
        "struct S { ALIGN(16) int padding{1}; «auto f() const -> int { return 1; }» }; __device__ S s;",
        "template <class T> constexpr int W = 1; template <> constexpr int W<V> = 8; __device__ int d = W<V>;",
        "#define A(n) __attribute__((cold))\n«A(1)»\n«A(2)»\n«void f();»\nA(3)\n__device__ void g();",
        "«void f() NO_THROW { g(); }» __device__ int d;",
        "«void f() { each([=] __device__(int i) { a[i] = 0; }); }»",
        "«auto f = [](int x) { return x; };» «std::function<void(int)> g;» «int (*h)(int) = nullptr;»",
        "template <int N> __device__ enable_if_t<N == 1 && (N > 0)> d() {} «template <int N> auto h() -> V<N> {}»",
        "#define DEV __device__\n#define FN DEV inline\nFN int d() { return 1; }\n«inline int h() { return 2; }»",
        "#define MAKE(n) __global__ void n() {}\nMAKE(a)\n«REGISTER(torch::a)»\nMAKE(b)\n«TEST(A, B) { a(); }»",
        "#if 0\nit's { broken\n#else\n«void h() {}»\n#endif\n__device__ int d;",
        "#ifdef A\n«void h(int) {»\n#else\n«void h(long) {»\n#endif\n«}»\n__device__ int d;",
        "«void h() { /* } */ char c = '}'; // }\n }» __device__ int d;",
        "V operator+(V, V) { return {}; } «std::ostream& operator<<(std::ostream& o, V) { return o; }»",
        "«#include <vector>»\n#include <cstdint>\n«#include <cub/cub.cuh>»\n#include <unknown.h>\n",
        "#include <cub/cub.cuh>\n__device__ int d() { return cub::LaneId(); }",
    ],
)
def test_what_is_left_out(project, marked):
    source = source_of(project, re.sub("[«»]", "", marked))
    blanked = re.sub("«(.*?)»", lambda part: re.sub(r"\S", " ", part[1]), marked, flags=re.DOTALL)
    assert Split(source).device_text(source.path.resolve()) == blanked


@both_compilers
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("__global__ void k(int* out) { *out = missing; }", r"k\.cu:8: error: .*missing"),
        ('#include "config.h"', r'k\.cu:8: .*config\.h.*\n.*options="-I\.\.\.".*#ifndef __CUDACC_RTC__'),
        ("__global__ void k(torch::Half* out) {}", r"k\.cu:8: .*\nPyTorch's C\+\+ types are not available"),
        ("__global__ void k() { std::vector<int> v; }", r"k\.cu:8: .*\nHost code is not run"),
        ("__global__ void kk() {}", r"k\.cu has no single kernel named k .*kk"),
    ],
)
def test_an_error_names_the_real_line_and_the_way_round(project, build, code, expected):
    with pytest.raises(CompileError, match=f"^{re.escape(str(project.root))}/{expected}"):
        build(source_of(project, f"{LAUNCHER}{code}\n"))


@both_compilers
def test_a_file_that_compiles_is_taken_as_it_is(project, build):
    """Going by names, `pasted_one` is host code."""
    text = """\
        #define CALL(n) pasted_##n()
        constexpr int pasted_one() { return 1; }
        __global__ void k(int* out) { *out = CALL(one); }
        #ifndef __CUDACC_RTC__
        int main() { k<<<1, 1>>>(0); }
        #endif
    """
    assert build(source_of(project, text))


@both_compilers
def test_the_toolkits_version_is_known_without_the_hosts_headers(project, build):
    text = """\
        #include <torch/extension.h>
        #if CUDA_VERSION >= 12000 && CUDART_VERSION >= 12000
        __global__ void k() {}
        #endif
    """
    assert build(source_of(project, text))


def test_a_fault_has_its_real_line_and_an_edit_is_noticed(project):
    project.add_suite(kernel=f'#include "host.h"\n{DOUBLE_KERNEL}').write("cases/demo/host.h", LAUNCHER)
    assert project.run().code == 0
    project.edit("cases/demo/kernel.cu", "i < n", "i <= n")
    assert messages(project.run().only).endswith("at cases/demo/kernel.cu:4")


def test_mutants_are_those_of_the_kernel_alone(project, backend):
    body = "    for (int i = 0; i != n; ++i) out[i] = in[i] + in[i];"
    project.add_suite(kernel=f"{LAUNCHER}__global__ void twice(const float* in, float* out, int n) {{\n{body}\n}}\n")
    project("audit", "--mutate", "--all", "--backend", backend, "--json", "report.json")
    (suite,) = json.loads((project.root / "report.json").read_text())["cases"]
    assert {(mutant["line"], mutant["fate"]) for mutant in suite["mutation"]["mutants"]} == {(9, "killed")}


SCALED = """\
#define CONSTANT __constant__
#define ALIGNED(n) __align__(n)
CONSTANT ALIGNED(8) float factor[2];
namespace tuning { static __device__ float offset = 1; }
__global__ void twice(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = factor[0] * in[i] + tuning::offset;
}
void prepare(float x) { cudaMemcpyToSymbol(tuning::offset, &x, sizeof x); }
"""
SETTING = """
TWO, ZERO = np.float32([2]), np.float32(0)

@dataclass(frozen=True)
class Setting(Double):
    variables: str

    def launch(self, dev, src0, output):
        dev.kernel("kernel.cu", "twice")(1, 64, (src0, output, self.n), variables=eval(self.variables))
"""
SETTINGS = {
    "dict(factor=TWO, offset=ZERO)": "^$",
    "dict(factor=TWO, offset=dev.zeros(4, 'float32')[1:2])": "^$",
    "dict(offset=ZERO)": r'kernel\.cu:3: twice uses factor, which host code fills.*variables=\{"factor": array\}',
    "dict(factor=TWO)": r"kernel\.cu:9: twice uses offset",
    "dict(factor=np.ones(2))": "factor has 8 bytes, but was given 16",
    "dict(factor=2.0)": "factor was given a float",
    "dict(facter=TWO)": "no __constant__ or __device__ variable facter.*factor",
    "[TWO]": "give variables as a dict",
}


def test_variables_are_set_or_asked_for(project, backend):
    cases = f"{{f'v{{n}}': Setting(50, text) for n, text in enumerate({list(SETTINGS)})}}"
    cases = project.add_suite(cases, code=SETTING, kernel=SCALED).run(backend=backend).cases
    for number, expected in enumerate(SETTINGS.values()):
        case = cases[f"Demo.v{number}"]
        assert re.search(expected, messages(case)), messages(case)
        assert case["status"] == ("pass" if expected == "^$" else "error")


def test_a_missing_barrier_between_groups_is_a_race(project):
    project.copy_suite(TEST_CASES / "published").edit("cases/published/groups.cu", "block.sync();", "warp.sync();")
    case = project.run("Collectives", backend="cpu").only
    assert case["status"] == "fail"
    assert "race" in kinds(case)
    assert re.search(r"warp_totals at cases/published/groups\.cu:\d+", messages(case))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("this_grid().sync();", "cannot run grid.sync() (twice at cases/demo/kernel.cu:3)"),
        ("tiled_partition<64>(this_thread_block());", "cannot run a thread_block_tile of several warps"),
    ],
)
def test_groups_beyond_a_warp_or_a_block_are_errors_that_say_so(project, code, words):
    kernel = DOUBLE_KERNEL.replace("int i", f"cooperative_groups::{code} int i")
    kernel = "#include <cooperative_groups.h>\n" + kernel.replace("(this_", "(cooperative_groups::this_")
    case = project.add_suite(kernel=kernel).run(backend="cpu").only
    assert case["status"] == "error"
    assert words in messages(case)
