"""Files that NVRTC refuses go to nvcc, whole. Neither needs a GPU, so most of this runs in CI."""

import pytest
from harness import kinds, messages, needs_gpu

from goldenkit.compile import nvcc
from goldenkit.compile.compiling import compile_cubin
from goldenkit.compile.signature import read_signature
from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import CompileError, UnsupportedError

HOST = "#include <cstdlib>\nvoid stop() { exit(1); }\n"
HEAD = "__global__ void twice(const float* in, float* out, int n)"
WHOLE_FILES = {
    "system headers and GNU words": f"""
        #include <arpa/inet.h>
        #include <vector>
        struct Bits {{ __extension__ union {{ float real; int whole; }}; }};
        {HEAD} {{ Bits bits; bits.real = in[threadIdx.x]; out[threadIdx.x] = 2 * bits.real; }}
        void go(std::vector<float> v) {{ twice<<<1, 64>>>(v.data(), v.data(), htons(1)); }}
    """,
    "constexpr": f"""
        constexpr int two(int n) {{ return n / 32; }}
        namespace {{ {HEAD} {{ out[threadIdx.x] = std::min(two(n), 7) * in[threadIdx.x]; }} }}
    """,
    "CUB": f"""
        #include <cub/cub.cuh>
        static {HEAD} {{
            using Reduce = cub::BlockReduce<int, 64>;
            __shared__ Reduce::TempStorage scratch;
            __shared__ int two;
            int sum = Reduce(scratch).Sum(1);
            if (threadIdx.x == 0) two = sum / 32;
            __syncthreads();
            out[threadIdx.x] = two * in[threadIdx.x];
        }}
    """,
    "curand": f"""
        #include <curand_kernel.h>
        {HEAD} {{
            curandStatePhilox4_32_10_t state;
            curand_init(1, threadIdx.x, 0, &state);
            out[threadIdx.x] = (1 + ceilf(curand_uniform(&state))) * in[threadIdx.x];
        }}
    """,
}


def build(project, text=None, name="twice", options=(), file="k.cu"):
    if text is not None:
        project.write(file, text)
    return compile_cubin(KernelSource.parse(project.root, file, name, options), "90")


def parameters(cubin):
    return " ".join(map(str, read_signature(cubin.image)))


@pytest.fixture
def translations(monkeypatch):
    """Records what nvcc is asked to turn into PTX."""
    entries, translate = [], nvcc.Nvcc.translate

    def recording(self, source, entry, folder, *action):
        entries.extend([entry] * ("-ptx" in action))
        return translate(self, source, entry, folder, *action)

    monkeypatch.setattr(nvcc.Nvcc, "translate", recording)
    return entries


@pytest.mark.parametrize("text", WHOLE_FILES.values(), ids=WHOLE_FILES)
def test_a_whole_file_compiles(project, text):
    cubin = build(project, text)
    assert (parameters(cubin), cubin.notes) == ("float* float* int", ())


@needs_gpu
@pytest.mark.parametrize("text", WHOLE_FILES.values(), ids=WHOLE_FILES)
def test_a_whole_file_runs(project, text):
    case = project.add_kernel(text).run(backend="cuda").only
    assert (case["status"], messages(case)) == ("pass", "")


@pytest.mark.parametrize("beside", ["", HOST, "#include <torch/extension.h>\n"], ids=["alone", "host code", "torch"])
def test_a_call_to_a_host_function_is_refused(project, beside):
    with pytest.raises(CompileError, match=r"^\S*k\.cu:2: error: calling a __host__ function.*two"):
        build(project, f"float two() {{ return 2; }}\n{HEAD} {{ *out = two(); }}\n{beside}")


def test_unmarked_functions_can_be_asked_for(project):
    text = f"float two() {{ return 2; }}\n{HEAD} {{ *out = two(); }}"
    assert build(project, text, options="-default-device").notes == ()


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        ("#include <torch/extension.h>", "torch/extension.h: No such file"),
        ("void go() { cudaMalloc(); }", "no instance of overloaded function"),
        (f"#ifndef __CUDACC_RTC__\n#include <absent.h>\n#endif\n{HOST}", "absent.h: No such file"),
    ],
)
def test_host_code_that_does_not_compile_is_left_out_with_a_note(project, host, cause):
    project.write("k.cu", f"{host}\n{WHOLE_FILES['constexpr']}")
    for _ in ("compiled", "cached"):
        (note,) = build(project).notes
        assert "the host code of" in note
        assert cause in note


def test_an_attribute_leaves_with_its_function(project):
    text = f"""
        #include <torch/extension.h>
        #define FORMAT(...) __attribute__((format(printf, __VA_ARGS__)))
        #define BOUNDS(n) __attribute__((launch_bounds(n)))
        FORMAT(1, 2)
        void say(const char* text, ...);
        BOUNDS(96)
        {HEAD} {{}}
    """
    assert ".maxntid 96" in build(project, text).ptx


def test_without_nvcc_a_note_says_that_less_was_checked(project, monkeypatch):
    def absent(cuda):
        raise UnsupportedError("no nvcc here")

    monkeypatch.setattr("goldenkit.compile.compiling.find_nvcc", absent)
    (note,) = build(project, f"{HOST}{HEAD} {{}}").notes
    assert "(no nvcc here)" in note
    with pytest.raises(CompileError, match=r"(?s)__extension__.*nvcc could not take over: no nvcc here"):
        build(project, WHOLE_FILES["system headers and GNU words"])


def test_an_nvcc_of_another_cuda_is_passed_over():
    with pytest.raises(UnsupportedError, match=r"no nvcc of CUDA 9 was found; \S*nvcc is 1\d\."):
        nvcc.find_nvcc(9)


def test_after_an_edit_a_file_is_compiled_once_for_all_its_kernels(project, translations):
    text = HOST + "template <class T> __global__ void a(T* out) { *out = 1; }\n__global__ void b(int n) {}\n"
    expected = {"a<float>": "float*", "a<double>": "double*", "b": "int"}
    for version, compilations in ((text, 3), (text, 0), (text.replace("= 1", "= 2"), 1)):
        project.write("k.cu", version)
        translations.clear()
        assert {name: parameters(build(project, name=name)) for name in expected} == expected
        assert len(translations) == compilations
    assert parameters(build(project, text.replace("void b", "void c"), "a<float>")) == "float*"


@pytest.mark.parametrize("found_by", ["name", "macro", "environment"])
def test_an_edited_header_is_compiled_again(project, monkeypatch, translations, found_by):
    include = '#define FILE_NAME "value.h"\n#include FILE_NAME' if found_by == "macro" else "#include <value.h>"
    project.write("k.cu", f"{HOST}{include}\n__global__ void twice(Value* out) {{}}\n")
    options = ["-Isome headers"]
    if found_by == "environment":
        monkeypatch.setenv("CPATH", str(project.root / options.pop()[2:]))
    for spelling in ("int", "float", "float"):
        if len(translations) < 2:
            project.write("some headers/value.h", f"using Value = {spelling};\n")
        assert parameters(build(project, options=options)) == f"{spelling}*"
    assert len(translations) == 2


def test_paths_and_macros_stay_text(project):
    folder = "a b,$(touch ran)'ü`touch ran`"
    project.write(f"{folder}/inner/value.h", "using Value = PAIR<int, T>;\n")
    text = HOST + "template <class A, class B> using Second = B;\n#include <value.h>\n"
    text += "static_assert(sizeof(_WORDS) == 8);\n__global__ void twice(Value* out) {}"
    options = [f"-I{folder}/inner", "-DPAIR=Second", "-DT=float", '-D_WORDS="$(a), b"']
    cubin = build(project, text, options=options, file=f"{folder}/k.cu")
    assert (parameters(cubin), cubin.notes) == ("float*", ())


def test_options_reach_both_of_nvccs_steps(project):
    text = f"{HOST}{HEAD} {{ *out = in[0] * in[1] + in[2]; }}"
    assert ".ftz" in build(project, text, options="-arch=compute_80 --use_fast_math -O3 --extended-lambda").ptx
    with pytest.raises(CompileError, match="no-such-option"):
        build(project, text, options="-Xptxas --no-such-option")


def test_what_only_the_assembler_refuses_is_an_error(project):
    with pytest.raises(CompileError, match="too much global constant data"):
        build(project, f"{HOST}__constant__ float table[20000];\n{HEAD} {{ *out = table[n]; }}")


GRID_SYNC = f"""
    #include <cooperative_groups.h>
    __device__ float staged[64];
    {HEAD} {{
        int i = blockIdx.x % 64;
        if (blockIdx.x < 64) staged[63 - i] = in[63 - i];
        cooperative_groups::this_grid().sync();
        out[i] = 2 * staged[i];
    }}
"""


@pytest.mark.parametrize(
    ("blocks", "found", "words"), [(64, [], ""), (10**6, ["launch"], "needs all 1000000 blocks on the GPU at once")]
)
def test_a_cooperative_launch(project, backend, blocks, found, words):
    call = f"dev.kernel('kernel.cu', 'twice')({blocks}, 1, (src0, output, 64), cooperative=True)"
    case = project.add_kernel(GRID_SYNC, f"def launch(self, dev, src0, output): {call}").run(backend=backend).only
    if backend == "cpu":
        found, words = ["unsupported"], "cannot run a cooperative launch"
    assert kinds(case) == found
    assert words in messages(case)
