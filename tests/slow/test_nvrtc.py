"""NVRTC needs no GPU, so CI compiles the kernels that no backend here can run."""

import re
from types import SimpleNamespace

import pytest
from harness import ROOT

from goldenkit.check.runner import Runner
from goldenkit.compile.compile_log import compile_error
from goldenkit.compile.compiling import compile_cubin
from goldenkit.compile.signature import read_signature
from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import CompileError
from goldenkit.cpu.backend import CpuBackend
from goldenkit.device.conditions import STANDARD_LAUNCHES
from goldenkit.suite.catalog import cases_in
from goldenkit.suite.run.tasks import subject_of


class CompileOnly(CpuBackend):
    """Checks the arguments of each call against NVRTC's signature, and runs nothing."""

    def __init__(self):
        super().__init__()
        self.files = set()

    def compile(self, source):
        image = compile_cubin(source, "90").image
        assert image.startswith(b"\x7fELF")
        self.files.add(source.path)
        return SimpleNamespace(parameters=read_signature(image), launch=lambda call: [])


def test_the_hopper_kernels_compile_and_their_calls_fit():
    backend, folder = CompileOnly(), ROOT / "cases/tile_copy"
    for case in (case for case in cases_in(folder / "suite.py", folder) if case.requires):
        Runner(subject_of(case, case.reference(case.draw_inputs(0))), backend).launch(STANDARD_LAUNCHES[0])
    assert folder / "hopper.cu" in backend.files


def build(folder, name="k", options=(), file="k.cu"):
    return compile_cubin(KernelSource.parse(folder, file, name, options), "90")


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("poison.cu", "poison_shared"),
        ("timing.cu", "evict_and_wait"),
        ("comparer.cu", "measure<__nv_bfloat16, float, 8>"),
        ("comparer.cu", "measure<double, double, 1>"),
        ("comparer.cu", "differ<unsigned char, 1>"),
    ],
)
def test_the_backends_own_kernels_compile(file, name):
    assert name.partition("<")[0] in build(ROOT / "goldenkit/cuda", name, file=file).symbol


@pytest.mark.parametrize("options", ["", "-G"])
def test_the_signature_is_the_only_variable_that_goldenkit_adds(tmp_path, options):
    (tmp_path / "k.cu").write_text("__global__ void k(float* x, int n) { x[0] = n; }")
    assert re.findall(r"^\.global \.align \d+ \S+ (\w+)", build(tmp_path, options=options).ptx, re.MULTILINE) == [
        "gk_signature_0"
    ]


@pytest.mark.parametrize(
    "include", ['#include "inner/a.cuh"', '#define FILE "inner/a.cuh"\n#include FILE', "#include <a.cuh>"]
)
def test_an_edited_header_is_compiled_again(project, include):
    project.write("k.cu", f"{include}\n__global__ void k(Value* out) {{ *out = 1; }}\n")
    project.write("inner/a.cuh", '#include "b.cuh"\n')
    for spelling in ("int", "float"):
        project.write("inner/b.cuh", f"using Value = {spelling};\n")
        assert str(*read_signature(build(project.root, options=["-I", "inner"]).image)) == f"{spelling}*"


def test_standard_headers_and_toolkit_libraries_compile_together(project):
    headers = "cstdint cmath cstdio cstdlib cstring cassert cstddef cfloat climits type_traits limits utility cuda.h"
    headers += " cuda_runtime.h cuda/std/cstdint cuda_fp4.h cooperative_groups.h mma.h"
    project.write(
        "k.cu",
        "".join(f"#include <{header}>\n" for header in headers.split())
        + "__global__ void k(const float* __restrict__ a, __half2* b, "
        + "const __grid_constant__ CUtensorMap map, int64_t n) {"
        + "constexpr float low = -INFINITY, nan = NAN; b->x = low + nan + std::exp(*a) + FLT_MAX; }",
    )
    parameters = read_signature(build(project.root).image)
    assert list(map(str, parameters)) == ["float*", "(2×__half)*", "(128-byte struct)", "long long"]


def test_a_file_may_define_the_integer_types_itself(project):
    project.write("k.cu", "typedef unsigned long uint64_t;\n__global__ void k(uint64_t n) {}\n")
    assert read_signature(build(project.root).image)[0].size == 8


@pytest.mark.parametrize("place", ["", "/cuda/include/sm_61_intrinsics.hpp(89)"], ids=["NVRTC", "nvcc"])
def test_a_warning_does_not_hide_the_code_generators_error(project, place):
    """CUDA 13.5 prints these for __dp2a_lo with -G."""
    project.write("k.cu", "")
    log = f"{project.root}/k.cu(1): warning #177-D: unused variable\n\n{place} Error: unsupported operation\n"
    error = compile_error(KernelSource.parse(project.root, "k.cu", "k", ()), log)
    assert error.subject.endswith("k.cu: error: unsupported operation")


def test_a_compile_error_leads_with_the_users_line(project):
    project.write("k.cu", "__global__ void k(int* out) {\n  *out = missing;\n}\n")
    with pytest.raises(CompileError, match=r'^\S*k\.cu:2: error: identifier "missing"'):
        build(project.root)
