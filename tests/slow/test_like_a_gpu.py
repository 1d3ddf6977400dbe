"""Code and options that a host's compiler would treat otherwise than CUDA's. All backends must give one verdict."""

import resource

import pytest
from harness import DOUBLE_KERNEL, kinds, needs_gpu

from goldenkit.sim.engine.library import load_engine

HEAD = "__global__ void twice(const float* in, float* out, int n)"
BODY = " { out[threadIdx.x] = 2 * in[threadIdx.x]; }"


def with_options(options):
    return (
        f"def launch(self, dev, src0, output): dev.kernel('kernel.cu', 'twice', {options!r})(1, 64, (src0, output, 64))"
    )


@pytest.mark.parametrize(
    ("kernel", "found"),
    [
        (HEAD.replace("void", "void __launch_bounds__(2 * 32, 1)") + BODY, []),
        (HEAD.replace("void", "void __launch_bounds__(32)") + BODY, ["launch"]),
        (HEAD.replace("void", "void __launch_bounds__(32)") + f";\n{HEAD}{BODY}", ["launch"]),
        ("__constant__ float two[16384] = {2};\n" + HEAD + BODY.replace("2", "two[n / 65]"), []),
        ("__constant__ float two[16385] = {2};\n" + HEAD + BODY.replace("2", "two[n / 65]"), ["compile"]),
    ],
    ids=["within bounds", "past bounds", "bounds on a prototype", "64 KiB of constants", "more constants"],
)
def test_the_limits_of_a_launch(project, backend, kernel, found):
    assert kinds(project.add_kernel(kernel).run(backend=backend).only) == found


def test_casts_to_integers_saturate(project, backend):
    kernel = """
        #include <cuda_fp8.h>
        __global__ void twice(const float* in, long long* out, int n) {
            float x = in[threadIdx.x];
            int implied = x;
            long long results[] = {implied, (int)double(x), (long long)x, (signed char)__half(x),
                                   (unsigned char)__half(x), (short)__nv_bfloat16(x),
                                   (signed char)__nv_fp8_e4m3(x), (unsigned)__nv_fp8_e4m3(x)};
            for (int i = 0; i < 8; ++i) out[8 * threadIdx.x + i] = results[i];
        }
    """
    methods = """
        def inputs(self, rng): return {"src0": np.resize(np.float32([3e9, -1e20, np.inf, -5.5, 256, np.nan]), 64)}
        def golden(self):
            top, most = 2**31, 2**63
            rows = [
                [top - 1, top - 1, 3 * 10**9, 127, 255, 32767, 127, 448],
                [-top, -top, -most, -128, 0, -32768, -128, 0],
                [top - 1, top - 1, most - 1, 127, 255, 32767, 127, 448],
                [-5, -5, -5, -5, 0, -5, -5, 0],
                [256, 256, 256, 127, 255, 256, 127, 256],
                [0] * 8,
            ]
            # What NaN becomes from a double or in 64 bits is the one thing on which the compilers differ.
            where = np.ones((6, 8), bool)
            where[5, 1:3] = False
            return gk.Expect(np.resize(np.int64(rows), (64, 8)), where=np.resize(where, (64, 8)))
    """
    outcome = project.add_kernel(kernel, methods).run(backend=backend)
    assert outcome.code == 0, outcome.text


UNSIGNED = HEAD + " { out[threadIdx.x] = (unsigned)(in[threadIdx.x] - 9) + 2 * in[threadIdx.x]; }"


def test_a_cast_to_unsigned_saturates(project, backend):
    assert project.add_kernel(UNSIGNED).run(backend=backend).code == 0


@pytest.mark.parametrize("option", ["--pre-include=factor.h", "-include factor.h"])
def test_a_pre_included_header_counts_and_is_watched(project, backend, option):
    project.add_kernel(
        "#ifndef FACTOR\n#define FACTOR 2\n#endif\n" + HEAD + BODY.replace("2", "FACTOR"), with_options(option)
    )
    for factor, code in ((2, 0), (5, 1)):
        project.write("cases/demo/factor.h", f"#define FACTOR {factor}\n")
        assert project.run(backend=backend).code == code


def test_a_specialisation_is_not_dropped_as_host_code(project, backend):
    kernel = f"""
        #include <stdexcept>
        template <int N> constexpr int factor() {{ return 2; }}
        template <> constexpr int factor<1>() {{ return sizeof(int) == 4 ? 5 : throw std::logic_error("int"); }}
        constexpr int chosen = factor<1>();
        {HEAD}{BODY.replace("2", "chosen")}
        void go() {{ twice<<<1, 64>>>(0, 0, 0); }}
    """
    # With the general template's factor it would pass. cpu is built without exceptions.
    assert kinds(project.add_kernel(kernel).run(backend=backend).only) == [
        "compile" if backend == "cpu" else "mismatch"
    ]


def test_a_link_that_now_leads_to_another_header(project, backend):
    includes = '#include "current.h"\n#if 0\n#include "2.h"\n#include "3.h"\n#endif\n'
    project.add_kernel(includes + HEAD + BODY.replace("2", "F") + "\nvoid go() { twice<<<1, 64>>>(0, 0, 0); }")
    link = project.root / "cases/demo/current.h"
    for factor in (2, 3):
        project.write(f"cases/demo/{factor}.h", f"#define F {factor}\n")
    for factor, code in ((2, 0), (3, 1)):
        link.unlink(missing_ok=True)
        link.symlink_to(f"{factor}.h")
        assert project.run(backend=backend).code == code


def test_a_damaged_cache_is_built_again(project, backend):
    project.environment["GOLDENKIT_CACHE"] = str(project.root / "cache")
    if backend == "sim":  # building the engine twice more would take a minute, so only the kernel's entries are damaged
        engine = load_engine().path.parent
        spared = project.root / "cache/entries" / engine.name
        spared.parent.mkdir(parents=True)
        spared.symlink_to(engine)
    assert project.add_kernel(DOUBLE_KERNEL + "void go() { twice<<<1, 64>>>(0, 0, 0); }").run(backend=backend).code == 0
    for path in (project.root / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert project.run(backend=backend).code == 0


@pytest.mark.parametrize(
    ("update", "is_race"),
    [("atomicAdd(sum, x)", False), ("atomicExch((unsigned*)out + threadIdx.x / 2, n += blockIdx.x << 22)", True)],
)
def test_atomics_that_only_round_differently_are_no_race(project, backend, update, is_race):
    if is_race and backend == "cuda":
        pytest.skip("a GPU shows a race only by luck")
    kernel = f"""
        #include <cuda_fp16.h>
        __global__ void twice(const __half* in, __half* out, int n) {{
            __half *sum = out + threadIdx.x, x = in[64 * blockIdx.x + threadIdx.x];
            {update};
        }}
    """
    methods = """
        def inputs(self, rng): return {"src0": rng.normal(size=(256, 64)).astype(np.float16)}
        def golden(self, src0):
            return gk.Expect(src0.sum(0, np.float64).astype(np.float16), start=np.zeros(64, np.float16))
        def launch(self, dev, src0, output): dev.kernel("kernel.cu", "twice")(256, 64, (src0, output, 0))
    """
    case = project.add_kernel(kernel, methods).run(backend=backend).only
    assert (case["status"], set(kinds(case))) == ("fail", {"mismatch", "race"} if is_race else {"mismatch"})


@needs_gpu
@pytest.mark.parametrize(("option", "found"), [("-arch=compute_80", []), ("-dlto", ["compile"])])
def test_options_that_give_no_cubin(project, option, found):
    kernel = "__constant__ float unused[2];\n" + HEAD + BODY.replace("2", "__CUDA_ARCH__ / 400")
    outcome = project.add_kernel(kernel, with_options(option)).run(backend="cuda")
    assert kinds(outcome.only) == found, outcome.text


@needs_gpu
def test_guards_shrink_where_addresses_are_scarce(project):
    methods = """
        def launch(self, dev, src0, output):
            spare = [dev.empty(1, "int8") for _ in range(8)]
            super().launch(dev, src0, output)
    """

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (128 << 30, 128 << 30))

    outcome = project.add_kernel(DOUBLE_KERNEL, methods).run(backend="cuda", preexec_fn=limit)
    assert (outcome.code, "addresses are scarce" in outcome.text) == (0, True), outcome.text
    project.edit("cases/demo/kernel.cu", "in[i];", "in[i + 64];")
    assert "read past the end of src0" in project.run(backend="cuda", preexec_fn=limit).text
