"""What is particular to choosing the sim backend, and to what it cannot run."""

import pytest
from harness import DOUBLE_KERNEL, Project, kinds, messages


def test_it_is_the_default_without_a_gpu_unless_its_compilers_are_missing(project):
    project.add_suite().environment["CUDA_VISIBLE_DEVICES"] = ""
    assert project.run(backend="auto").report["backend"] == "sim"
    project.write("without/cuda/__init__.py", "")
    plain = Project(project.root)
    plain.environment = project.environment | {"PYTHONPATH": f"without:{project.environment['PYTHONPATH']}"}
    fallback = plain.run(backend="auto")
    assert (fallback.report["backend"], "note: cpu cannot see a missing fence" in fallback.text) == ("cpu", True)
    project.write("pyproject.toml", '[tool.goldenkit]\nbackends = ["cuda", "simm"]\n')
    refused = project.run(backend="auto")
    assert (refused.code, "pyproject.toml" in refused.text) == (2, True)
    project.edit("pyproject.toml", "simm", "cpu")
    chosen = project.run(backend="auto")
    assert (chosen.report["backend"], chosen.report["notes"]) == ("cpu", [])


def test_an_unknown_instruction_is_named_with_its_line(project):
    project.add_kernel(DOUBLE_KERNEL.replace("if (i < n)", 'asm volatile("pmevent 1;"); if (i < n)'))
    case = project.run(backend="sim").only
    assert (case["status"], kinds(case)) == ("error", ["unsupported"])
    assert "pmevent (twice at cases/demo/kernel.cu:3)" in messages(case)


# Each lane goes to a depth of its own, through either of two functions, and reads its frames again on the way back.
DESCENT = """\
__device__ __noinline__ float down(float x, int depth);
__device__ __noinline__ float aside(float x, int depth) { return down(x, depth - 1); }
__device__ __noinline__ float down(float x, int depth) {
    volatile int marks[9];
    for (int i = 0; i < 9; ++i) marks[i] = 1000 * threadIdx.x + 10 * depth + i;
    float below = depth <= 0 ? x + x : (threadIdx.x + depth) % 3 ? down(x, depth - 1) : aside(x, depth);
    return marks[depth % 9] == 1000 * threadIdx.x + 10 * depth + depth % 9 ? below : 0;
}
__global__ void twice(const float* in, float* out, int n) { out[threadIdx.x] = down(in[threadIdx.x], DEPTH); }
"""


def test_lanes_keep_their_own_frames_at_different_depths(project):
    assert project.add_kernel(DESCENT.replace("DEPTH", "threadIdx.x * 7 % 9")).run(backend="sim").code == 0


def test_one_lane_that_recurses_without_end_is_named(project):
    case = project.add_kernel(DESCENT.replace("DEPTH", "threadIdx.x == 37 ? 1000000 : 2")).run(backend="sim").only
    assert kinds(case) == ["crash"]
    assert "thread 37 of block 0 overflowed its stack" in messages(case)


@pytest.mark.parametrize(
    ("access", "kind", "words"),
    [
        ("in[i + 1]", "out-of-bounds", "thread 63 of block 0 read src0[64]"),
        ("in[i - 1]", "out-of-bounds", "thread 0 of block 0 read src0[-1]"),
        ("in[i == 45 ? 64 : i]", "out-of-bounds", "thread 45 of block 0 read src0[64]"),
        ("*(const float*)((const char*)(in + i) + 2 * (i == 45))", "misaligned", "thread 45 of block 0"),
    ],
)
def test_one_bad_lane_of_a_whole_warp_is_found(project, access, kind, words):
    case = project.add_kernel(DOUBLE_KERNEL.replace("in[i]", access)).run(backend="sim").only
    assert (kinds(case), words in messages(case)) == ([kind], True), messages(case)
