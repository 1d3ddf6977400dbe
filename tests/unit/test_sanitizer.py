"""What becomes of compute-sanitizer's reports. The logs are real: the planted cases, CUDA 13.0, an H200."""

import pytest
from harness import ROOT

from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.device.spans import Span
from goldenkit.suite.run.sanitizer import merged

PASSED = CaseResult("Demo.a", Status.PASS)
BUFFERS = [Span("src0", 0x7F6960800000, 4000, 32), Span("output", 0x7F1FAA801200, 4004, 32)]


def log(name):
    return (ROOT / f"tests/support/sanitizer_logs/{name}.txt").read_text()


@pytest.mark.parametrize(
    ("tool", "name", "kind", "words"),
    [
        ("racecheck", "missing_barrier", "race", ["Warning", "kernels.cu:61", "kernels.cu:63"]),
        ("memcheck", "write_past_end", "out-of-bounds", ["write", "kernels.cu:42", "output[1001], past the end"]),
        ("memcheck", "read_past_end", "out-of-bounds", ["read", "kernels.cu:47", "src0[1000], past the end"]),
    ],
)
def test_a_report_fails_a_case_once_for_each_place(tool, name, kind, words):
    result = merged(PASSED, tool, log(name), PASSED, BUFFERS)
    (finding,) = result.findings
    assert (result.status, finding.kind) == (Status.FAIL, kind)
    assert [word for word in words if word not in finding.message] == []


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_a_clean_log_changes_nothing(tool):
    assert merged(PASSED, tool, log(f"clean_{tool}"), PASSED, BUFFERS) == PASSED


@pytest.mark.parametrize(
    "text", ["", "========= COMPUTE-SANITIZER\n", "========= Unheard of\n========= ERROR SUMMARY: 1 error\n"]
)
def test_a_log_that_is_cut_short_or_not_understood_is_no_pass(text):
    assert merged(PASSED, "memcheck", text, PASSED, BUFFERS).status is Status.ERROR


def test_a_wrong_result_under_the_tool_alone_fails():
    wrong = CaseResult("Demo.a", Status.FAIL, (Finding("mismatch", "output: wrong"),))
    result = merged(PASSED, "racecheck", log("clean_racecheck"), wrong, BUFFERS)
    assert (result.status, result.findings) == (Status.FAIL, wrong.findings)


def test_a_report_on_a_cluster_is_a_race():
    """Written after the tool's manual, since no faulty cluster kernel is run on a GPU."""
    report = [
        "Potential invalid __shared__ read of size 4 bytes",
        "    at remote(int *)+0x170 in kernels.cu:10",
        "    by thread (0,0,0) in block (0,0,0)",
        "    Address 0x1000400 is located in a block that might not have entered yet",
        "RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)",
    ]
    (finding,) = merged(
        PASSED, "racecheck", "\n".join(f"========= {line}" for line in report), PASSED, BUFFERS
    ).findings
    assert (finding.kind, "kernels.cu:10" in finding.message) == ("race", True)
