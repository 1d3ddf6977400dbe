"""A user's macros and functions do not collide with the headers that goldenkit adds."""

import re

import pytest
from harness import DOUBLE_KERNEL, ROOT, messages

from goldenkit.compile.compiling import compile_cubin
from goldenkit.compile.source import KernelSource, without_comments

PACKAGE = ROOT / "goldenkit"
OURS = " ".join(without_comments(path.read_text()) for path in PACKAGE.glob("**/include/**/*.h"))
# Every capitalised name in those headers, and the short words that people also make macros of.
WORDS = "call kernel type size count kind value lane mask used arguments found goldenkit"
NAMES = sorted(set(re.findall(r"\b(?!GK_|GOLDENKIT_|CUDART_|NULL|NDEBUG)[A-Z]\w*", OURS) + WORDS.split()))
MACROS = "".join(f"#define {name} 1 +\n" for name in NAMES)
KERNEL = """\
#include <algorithm>
#include <cinttypes>
#include <cmath>
__device__ int min(int a, int b) { return a < b ? a : b; }
template <class U> __device__ U max(U a, U b) { return a < b ? b : a; }
__device__ float lerp(float a, float b, float t) { return a + t * (b - a); }
__constant__ float gamma = 2, index = 0;
template <int Width> __global__ void twice(const float* in, float* out, int n) {
    __shared__ __align__(16) float staged[Width];
    uint i = min(int(blockIdx.x * blockDim.x + threadIdx.x), n - 1);
    staged[threadIdx.x] = lerp(index, std::max(in[i], in[i]), std::fabsf(max(gamma, 0.f)));
    __syncthreads_count(1);
    __syncthreads();
    out[i] = staged[threadIdx.x];
}
"""


def test_macros_in_the_file(project, backend):
    project.add_suite(kernel=MACROS + KERNEL).edit("cases/demo/suite.py", '"twice"', '"twice<N 63>"')
    case = project.run(backend=backend).only
    assert (case["status"], messages(case)) == ("pass", "")


@pytest.mark.parametrize("options", [[], ["-DN=2+", "-UN", "-DN=1+", "-DT", "-DK(x)=x", "-DA=float"]])
def test_macros_with_nvrtc(project, options):
    project.write("k.cu", ("static_assert(K(T) == 1);\n" if options else MACROS) + KERNEL)
    source = KernelSource.parse(project.root, "k.cu", "twice<N 63>", options)
    assert "twiceILi64E" in compile_cubin(source, "90").symbol


@pytest.mark.parametrize("given", ["as options", "before the includes"])
def test_macros_do_not_reach_the_stand_in_headers(project, given):
    headers = ("cuda_fp4.h", "cooperative_groups/reduce.h", "cooperative_groups/scan.h", "math_constants.h")
    kernel = "".join(f"#include <{header}>\n" for header in headers) + DOUBLE_KERNEL.replace("2 *", "(T 1) *")
    project.add_suite(kernel=kernel if given == "as options" else MACROS + kernel)
    if given == "as options":
        project.edit("cases/demo/suite.py", '"twice"', f'"twice", {[f"-D{name}=1+" for name in NAMES]}')
    case = project.run(backend="cpu").only
    assert (case["status"], messages(case)) == ("pass", "")
