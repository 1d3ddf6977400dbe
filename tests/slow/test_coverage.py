"""`run --coverage`, and what `report` and `audit` make of it."""

import json
import re

import pytest

KERNEL = """\
__device__ float doubled(float x) { return 2 * x; }
__global__ void twice(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    if (n == 7) {
        out[i] = in[i];
        out[i] += in[i];
    } else {
        out[i] = doubled(in[i]);
    }
}
__global__ void never(int* out) { *out = 1; }
"""


@pytest.fixture
def demo(project):
    return project.add_suite('{"even": Double(128), "ragged": Double(100)}', kernel=KERNEL)


def lines_in(path):
    return {int(line): int(count) for line, count in re.findall(r"^DA:(\d+),(\d+)$", path.read_text(), re.MULTILINE)}


def test_lines_and_branches_are_counted_by_thread(demo):
    outcome = demo.run("--all", "--coverage", "all.info", backend="sim")
    text, lines = (demo.root / "all.info").read_text(), lines_in(demo.root / "all.info")
    assert outcome.code == 0
    assert text.startswith("TN:\nSF:cases/demo/kernel.cu\n") and text.endswith("end_of_record\n")
    assert [lines[line] for line in (1, 3, 5, 7, 10, 13)] == [228, 256, 28, 0, 228, 0]
    assert sorted(re.findall(r"^BRDA:4,0,\d,(\d+)", text, re.MULTILINE)) == ["228", "28"]
    assert "BRF:4\nBRH:3\n" in text
    assert re.search(r"kernel.cu:7-\d: out\[i\] = in\[i\]; \.\.\.", outcome.text)
    assert "kernel.cu:13: __global__ void never" in outcome.text


def test_a_line_that_only_copies_a_register_is_counted(project):
    body = "int i = threadIdx.x;\nint same = i;\nout[same] = 2 * in[i];"
    project.add_kernel(f"__global__ void twice(const float* in, float* out, int n) {{\n{body}\n}}\n")
    assert project.run("--all", "--coverage", "all.info", backend="sim").code == 0
    assert lines_in(project.root / "all.info") == dict.fromkeys(range(1, 6), 64)


def test_shards_merge_into_what_one_run_gives(demo):
    demo.run("--all", "--coverage", "all.info", backend="sim")
    for shard in (1, 2):
        demo("run", "--all", "--backend=sim", f"--shard={shard}/2", f"--coverage={shard}.info", f"--json={shard}.json")
    assert lines_in(demo.root / "1.info") != lines_in(demo.root / "all.info")
    assert demo("report", "1.json", "2.json", "--coverage", "merged.info").code == 0
    assert (demo.root / "merged.info").read_text() == (demo.root / "all.info").read_text()


def test_it_needs_sim_and_replaces_no_other_file(demo):
    assert "needs the sim backend" in demo("run", "--all", "--backend", "cpu", "--coverage", "a.info").text
    refused = demo("run", "--all", "--backend", "sim", "--coverage", "cases/demo/kernel.cu")
    assert (refused.code, (demo.root / "cases/demo/kernel.cu").read_text()) == (2, KERNEL)
    demo.run(backend="sim")
    assert "these reports hold none" in demo("report", "report.json", "--coverage", "a.info").text


def test_audit_calls_unreached_lines_weak_until_they_are_excluded(demo):
    assert demo("audit", "--all", "--backend", "cpu").code == 0
    weak = demo("audit", "--all")
    assert (weak.code, "kernel.cu:7-" in weak.text, "never" in weak.text) == (1, True, False)
    assert demo("audit", "even").code == 0
    demo.edit("cases/demo/kernel.cu", "(n == 7) {", "(n == 7) {  // LCOV_EXCL_START")
    demo.edit("cases/demo/kernel.cu", "else {", "else {  // LCOV_EXCL_STOP")
    assert demo("audit", "--all").code == 0


def test_a_mutant_that_no_case_reaches_is_not_launched(demo):
    demo("audit", "--mutate", "--all", "--backend", "sim", "--json", "report.json")
    mutants = json.loads((demo.root / "report.json").read_text())["cases"][0]["mutation"]["mutants"]
    assert {each["line"] for each in mutants if each["reason"] == "no chosen case reaches this code"} == {7, 8}
    assert {each["fate"] for each in mutants if each["line"] in (1, 10)} == {"killed"}
