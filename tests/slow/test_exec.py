"""`goldenkit exec` on a project of PyTorch and Triton tests that know nothing of it."""

import re
import shutil
import sys
from importlib.util import find_spec
from xml.etree import ElementTree

import pytest
from harness import ROOT, Project, kinds, needs_gpu

pytestmark = pytest.mark.skipif(not (find_spec("torch") and find_spec("triton")), reason="needs PyTorch and Triton")
PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "checks.py")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Project(shutil.copytree(ROOT / "tests/projects/triton", tmp_path_factory.mktemp("exec") / "library"))


@pytest.fixture(scope="module")
def whole(library):
    return library.execute("--junit", "ours.xml", "--html", "page.html", "--coverage", "lines.info", *PYTEST)


def assert_as_named(outcome, count):
    verdicts = {name: case["status"] for name, case in outcome.cases.items()}
    assert verdicts == {name: re.findall("pass|fail|skip", name)[-1] for name in verdicts}, outcome.text
    assert (outcome.code, len(verdicts)) == (1, count)


def test_each_test_gets_its_verdict_also_after_a_crash(whole):
    assert_as_named(whole, 21)
    assert "9 failed, 10 passed, 2 skipped" in whole.text
    assert "1 skipped: unsupported: several GPUs" in whole.text
    assert "1 of the skips was for size" in whole.text


@pytest.mark.parametrize(
    ("test", "kind", "words"),
    [
        ("test_overrun_that_is_caught_fail", "out-of-bounds", r"kernels.py:12.*out\[100\]|out\[100\].*kernels.py:12"),
        ("test_gap_fail", "unwritten", r"_double at kernels.py:12 left out\[64\]"),
        ("test_uncleared_sum_fail", "uninitialised", "kernels.py:23"),
        ("test_crash_fail", "crash", "Segmentation fault"),
        ("test_shift[fail]", "race", "kernels.py:35"),
        ("test_configurations_with_a_kept_output[fail]", "unwritten", "autotuned: _negate with BLOCK=32"),
        ("test_side_stream[fail]", "race", "a side stream"),
        ("test_child_fail", "out-of-bounds", "kernels.py:12"),
    ],
)
def test_a_failure_says_where_and_why(whole, test, kind, words):
    case = whole.cases[f"checks.py::{test}"]
    assert kinds(case)[0] == kind
    assert re.search(words, str(case["findings"])), case["findings"]


def test_the_reports_have_an_entry_for_each_test(whole, library):
    assert len([*ElementTree.parse(library.root / "ours.xml").iter("testcase")]) == 21
    assert "test_gap_fail" in (library.root / "page.html").read_text()
    assert re.search(r"kernels\.py\n(.*\n)*DA:12,[1-9]", (library.root / "lines.info").read_text())
    assert "launched at kernels.py:17" in whole.text


def test_workers_of_xdist(library):
    assert_as_named(library.execute(*PYTEST, "-n", "2", "-k", "double or crash or gap"), 3)


def test_unittest(library):
    outcome = library.execute(sys.executable, "-m", "unittest", "checks.Plain")
    assert_as_named(outcome, 2)
    assert "FAILED (failures=1)" in outcome.text


def test_a_script_that_hides_an_error_still_fails(library):
    outcome = library.execute(sys.executable, "-c", "import checks; checks.test_overrun_that_is_caught_fail()")
    assert (outcome.code, kinds(outcome.only)) == (1, ["out-of-bounds"])


def test_exit_codes(project):
    project.write("test_none.py", "import pytest\ndef test_it(): pytest.skip()")
    assert project.execute(sys.executable, "-m", "pytest").code == 2
    assert project.execute("sh", "-c", "exit 9").code == 9
    assert "cannot run no-such-program" in project.execute("no-such-program").text


@needs_gpu
def test_on_a_card_tensors_are_poisoned_and_guarded(library):
    chosen = "double or overrun or gap or sum or configurations or graph or device"
    assert_as_named(library.execute("--backend", "cuda", *PYTEST, "-k", chosen), 9)
