"""`dev.kernel` on text, on PTX, and on a file so large that it is compiled only once."""

import pytest
from harness import DOUBLE_KERNEL, kinds, messages

PTX = """\
.version 8.0
.target sm_80
.address_size 64
.func (.reg .f32 product) times(.reg .f32 a, .reg .f32 b)
{
    mul.f32 product, a, b;
    ret;
}
.visible .entry _Z5scalePKfPffi(.param .u64 x, .param .u64 y, .param .b32 factor, .param .u32 shift)
{
    .reg .b64 from, to, offset;
    .reg .b32 i, more;
    .reg .f32 value, by;
    ld.param.u64 from, [x];
    ld.param.u64 to, [y];
    ld.param.f32 by, [factor];
    ld.param.u32 more, [shift];
    mov.u32 i, %tid.x;
    add.s32 i, i, more;
    mul.wide.s32 offset, i, 4;
    add.s64 from, from, offset;
    add.s64 to, to, offset;
    ld.global.f32 value, [from];  // line 23
    call (value), times, (value, by);
    st.global.f32 [to], value;
    ret;
}
"""


def launching(project, call):
    project.add_kernel("", f"def launch(self, dev, src0, output):\n    {call}").write("cases/demo/k.ptx", PTX)
    return project


@pytest.mark.parametrize(
    "call",
    [
        f"dev.kernel(source={DOUBLE_KERNEL!r}, name='twice')(1, 64, (src0, output, 64))",
        f"dev.kernel('scale', source={PTX!r})(1, 64, (src0, output, 2.0, 0))",
        f"dev.kernel('scale', source={PTX.replace('_Z5scalePKfPffi', '_ZN6cudapy5scaleB2v1E10float32_2a')!r})"
        "(1, 64, (src0, output, 2.0, 0))",
        "dev.kernel('k.ptx', '_Z5scalePKfPffi')(1, 64, (src0, output, np.float32(2), 0))",
    ],
    ids=["text", "text of PTX", "as Numba names it", "file of PTX"],
)
def test_it_runs(project, backend, call):
    outcome = launching(project, call).run(backend=backend)
    assert outcome.code == 0, outcome.text


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        ("dev.kernel('k.ptx', 'scale')(1, 64, (src0, output, 2.0, -1))", "out-of-bounds", "k.ptx:23"),
        ("dev.kernel('k.ptx', 'scale')(1, 64, (src0, output, 2.0, 0.5))", "launch", "0.5 does not fit"),
        ("dev.kernel('k.ptx', 'other')", "compile", "It has _Z5scalePKfPffi"),
        ("dev.kernel('k.ptx', 'scale', source='')", "launch", "a file and a name, or source="),
    ],
)
def test_what_is_wrong_is_named(project, call, kind, words):
    case = launching(project, call).run().only
    assert kinds(case)[0] == kind
    assert words in messages(case)


def test_a_large_file_is_compiled_once_for_all_its_kernels(project):
    kernel = (
        "template <int N> __global__ void scale(const float* x, float* y) { y[threadIdx.x] = N * x[threadIdx.x]; }\n"
    )
    kernel += "".join(f"template __global__ void scale<{n}>(const float*, float*);\n" for n in range(16))
    kernel += f"__device__ unsigned char ballast[] = {{{'101, ' * 250_000}}};"
    call = "dev.kernel('kernel.cu', self.name)(1, 64, (src0, output))"
    code = f"@dataclass(frozen=True)\nclass Op(Double):\n    name: str\n    def launch(self, dev, src0, output): {call}"
    project.add_suite('{"a": Op(64, "scale<3>"), "b": Op(64, "scale<1 + 1>")}', code=code, kernel=kernel)
    assert kinds(project.run("Demo.a").only) == ["mismatch"]
    project.write("hook/sitecustomize.py", "import goldenkit.compile.compiling as c\nc._compile_anew = None")
    project.environment["PYTHONPATH"] += f":{project.root}/hook"
    outcome = project.run("Demo.b")
    assert outcome.code == 0, outcome.text
    assert "was not checked" not in outcome.text
