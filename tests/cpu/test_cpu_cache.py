"""The cpu backend remembers what it built, but never across an edit."""

import pytest

from goldenkit.compile.signature import read_signature
from goldenkit.compile.source import KernelSource
from goldenkit.cpu.compiler import build_kernel


@pytest.mark.parametrize("include", ['#include "a.cuh"', '#define FILE "a.cuh"\n#include FILE'])
def test_an_edited_header_or_a_deleted_library_is_built_again(project, include):
    def build():
        return build_kernel(KernelSource.parse(project.root, "k.cu", "k", ()))[0]

    project.write("k.cu", f"{include}\n__global__ void k(Value* out) {{ *out = 1; }}\n")
    for spelling in ("int", "float"):
        project.write("a.cuh", f"using Value = {spelling};\n")
        assert str(*read_signature(build().read_bytes())) == f"{spelling}*"
    build().unlink()
    assert build().exists()
