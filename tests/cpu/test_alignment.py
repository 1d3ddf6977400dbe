"""The cpu backend stops at every misaligned vector access, with either compiler, though the values come out right."""

import shutil

import pytest

# `p` points at a T that starts `shift` bytes into a buffer, and `q` at an aligned one.
ACCESSES = {
    "float4_load": ("float4", "*q = *p;"),
    "float4_store": ("float4", "*p = *q;"),
    "float2_made": ("float2", "*p = make_float2(0, 0);"),
    "int4_copied": ("int4", "T v = *p; *q = v;"),
    "uchar4_cleared": ("uchar4", "*p = {};"),
    "double2_by_value": ("double2", "*q = same(p[0]);"),
    "uint2_ldg": ("uint2", "*q = __ldg(p);"),
    "short4_stcs": ("short4", "__stcs(p, *q);"),
    "half2_load": ("half2", "*q = __hadd2(*p, *p);"),
    "half2_store": ("half2", "*p = *q;"),
    "bfloat162_store": ("__nv_bfloat162", "*p = __float2bfloat162_rn(0);"),
    "own_load": ("Pack<half, 8>", "*q = *p;"),
    "own_store": ("Pack<float, 8>", "*p = same(*q);"),
    "own_argument": ("Pack<float, 8>", "*q = same(*p);"),
    "shared": ("float4", "T* s = (T*)(tile + shift); *s = *q; *q = *s;"),
    "shared_constant": ("float4", "if (shift) *(T*)(tile + 4) = *q;"),
    "device_variable": ("int2", "*q = *(T*)(table + shift);"),
}
KERNEL = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>
template <class E, int N> struct alignas(sizeof(E) * N) Pack { E v[N]; };
template <class T> __device__ T same(T x) { return x; }
struct Three { float x, y, z; };
__device__ __align__(32) char table[64];
__global__ void access(char* bytes, int which, int misaligned) {
    __shared__ __align__(16) char tile[64];
    // None of these needs more alignment than it has.
    float local[9] = {};
    *(float4*)(local + (which & 4)) = *(float4*)bytes;
    *(Three*)(bytes + 4) = *(Three*)local;
    *(float3*)(bytes + 20) = *(float3*)(bytes + 4);
    memcpy(local, bytes + 1, 16);
"""
KERNEL += "\n".join(
    f"    if (which == {number}) {{ using T = {kind}; int shift = misaligned * alignof(T) / 2; "
    f"T *p = (T*)(bytes + shift), *q = (T*)(bytes + 64); {code} }}"
    for number, (kind, code) in enumerate(ACCESSES.values())
)
KERNEL += "\n}\n"
# A fault would cost a new worker, so one launch() meets them all.
OPERATION = f"""
from goldenkit.device.clues import KernelFaultError

class Access:
    def inputs(self, rng):
        return {{}}

    def golden(self):
        return gk.Expect(np.zeros(128, np.int8), start=np.zeros(128, np.int8))

    def launch(self, dev, output):
        for which, name in enumerate({list(ACCESSES)}):
            dev.kernel("kernel.cu", "access")(1, 1, (output, which, 0))
            try:
                dev.kernel("kernel.cu", "access")(1, 1, (output, which, 1))
            except KernelFaultError as fault:
                print(name, fault.finding.kind, fault.finding.message.rpartition("/")[2], file=open("faults", "a"))
"""


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_each_misaligned_access_stops_at_its_line_and_its_aligned_twin_runs(project, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    project.environment["CXX"] = compiler
    outcome = project.add_suite('{"all": Access()}', code=OPERATION, kernel=KERNEL).run(backend="cpu")
    assert outcome.code == 0, outcome.text
    first = KERNEL[: KERNEL.index("if (which == 0)")].count("\n") + 1
    expected = {f"{name} misaligned kernel.cu:{line}" for line, name in enumerate(ACCESSES, first)}
    assert set((project.root / "faults").read_text().splitlines()) == expected
