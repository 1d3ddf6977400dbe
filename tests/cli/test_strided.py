"""`gk.Strided` inputs and named axes, under real kernels."""

from harness import kinds, messages

KERNEL = """\
__global__ void twice(const float* in, long row, long column, float* out, long pitch, int width) {
    if (threadIdx.x < width) out[blockIdx.x * pitch + threadIdx.x] = 2 * in[blockIdx.x * row + threadIdx.x * column];
}
"""
CODE = """
    VIEWS = {
        "slice": lambda a: a[:4, 1:7],
        "transpose": lambda a: a[:6, :4].T,
        "reversed": lambda a: a[3::-1, 11::-2],
        "broadcast": lambda a: np.broadcast_to(a[0, :6], (4, 6)),
    }

    @dataclass
    class View:
        of: str
        shift: int = 0  # of the stride that the kernel is told

        def inputs(self, rng):
            return {"x": gk.Strided(VIEWS[self.of](rng.normal(size=(8, 12)).astype(np.float32)))}

        def golden(self, x):
            return gk.Expect(2 * x, axes=("head", "dim"))

        def launch(self, dev, x, output):
            assert x.array.strides == tuple(4 * stride for stride in x.strides) and x[1:, ::2].shape == (3, 3)
            assert self.of != "slice" or (x.ptr % 16, x[1].ptr - x.ptr) == (4, 48)
            dev.kernel("kernel.cu", "twice")(4, 32, (x, x.strides[0] + self.shift, x.strides[1], output, 6, 6))

    @dataclass
    class InPlace(View):
        def golden(self, x):
            return gk.Expect(2 * x, start="x")

        def launch(self, dev, x):
            kernel = dev.kernel("kernel.cu", "twice")
            kernel(4, 32, (x, 12, 1, x, 12, 6))
            kernel(self.shift, 32, (x, 0, 0, x.ptr + 24, 0, 1))
"""
CASES = """{
    **gk.cases(View, of=list(VIEWS)), "wrong_stride": View("slice", -1),
    "in_place": InPlace("slice"), "writes_a_gap": InPlace("slice", 1),
}"""


def test_a_view_keeps_its_layout_with_poison_in_the_gaps(project, backend):
    cases = project.add_suite(CASES, code=CODE, kernel=KERNEL).run("--all", "-j1", backend=backend).cases
    wrong, gap = cases.pop("Demo.wrong_stride"), cases.pop("Demo.writes_a_gap")
    assert [case["status"] for case in cases.values()] == ["pass"] * 5
    assert "Where: head 1-3. Among them: 6 NaN" in messages(wrong)
    assert wrong["outputs"][0]["axes"] == ["head", "dim"]
    assert kinds(gap) == ["out-of-bounds"]
    assert "between the elements of output, the first at output[6]" in messages(gap)
    if backend == "cpu":
        (project.golden / "Demo.wrong_stride/output.verdict.json").unlink()
        assert "head 1-3" in project("diff", "golden/Demo.wrong_stride").text
        project.edit("cases/demo/suite.py", "a[:4, 1:7]", "np.ascontiguousarray(a[:4, 1:7])")
        assert "x was strided by (12, 1) from element 1" in project("gen", "of_slice", "--check").text
