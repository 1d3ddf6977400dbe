"""`goldenkit exec --probe` on tests that know nothing of it."""

import shutil
import sys
import tomllib
from importlib.util import find_spec

import pytest
from harness import ROOT, Project, kinds, messages

pytestmark = pytest.mark.skipif(not (find_spec("torch") and find_spec("triton")), reason="needs PyTorch and Triton")
PYTEST = (sys.executable, "-m", "pytest", "-q", "--strict-markers", "-p", "no:cacheprovider", "checks.py")
SETTINGS = '[tool.goldenkit.assumes]\n# ours\n"*::test_index_*" = ["rows == 0"]\n\n[tool.other]\nkept = 1\n'


@pytest.fixture
def library(tmp_path):
    return Project(shutil.copytree(ROOT / "tests/projects/sizes", tmp_path / "library"))


def test_it_fails_for_faults_and_not_for_tolerances_or_refusals(library):
    outcome = library.execute("--probe", *PYTEST)
    failed = {name.partition("::")[2]: case for name, case in outcome.cases.items() if case["status"] != "pass"}
    assert {name: kinds(case) for name, case in failed.items()} == {
        "test_in_a_tuple_counterexample[shape1]": ["counterexample", "out-of-bounds"],
        "test_wrong_values_counterexample[64]": ["counterexample", "mismatch"],
        "test_index_overflow[2]": ["overflow"],
        "test_second_option_counterexample[overrun-64]": ["counterexample", "out-of-bounds"],
        "test_too_large_to_run_overflow[16777216]": ["overflow"],
        "test_host_crash_counterexample[64]": ["counterexample", "crash"],
        "test_one_grid_launch[256-1-1]": ["launch"],
        "test_gradient_bounds[2]": ["out-of-bounds"],
    }, outcome.text
    assert "rows = 33,554,433, with 16.0 GiB" in messages(failed["test_too_large_to_run_overflow[16777216]"])
    one_grid = failed["test_one_grid_launch[256-1-1]"]["probe"]
    assert "long >" in one_grid["assumes"] and "short >" in one_grid["assumes"] and "atol" not in str(one_grid)
    for words in ("shape=(2, 1)", 'goldenkit_assumes("shape[1] % 2 != 0")', "_double stored results at kernels.py:14"):
        assert words in outcome.text
    assert (outcome.code, "probed 12 test functions" in outcome.text) == (1, True)


def test_accept_writes_todays_findings_and_keeps_the_rest_of_the_file(library):
    library.write("pyproject.toml", SETTINGS)
    chosen = (*PYTEST, "-k", "tuple or index")
    assert "Wrote 2 waivers into pyproject.toml" in library.execute("--probe", "--accept", *chosen).text
    text = (library.root / "pyproject.toml").read_text()
    assert "# ours" in text and tomllib.loads(text)["tool"]["other"] == {"kept": 1}
    assert '"checks.py::test_index_overflow" = ["rows > 16777216"]' in text
    assert library.execute("--probe", *chosen).code == 0
    library.edit("pyproject.toml", "rows == 0", "rows = 0")
    assert "names no variation" in library.execute("--probe", *chosen).text


def test_probing_does_not_count_toward_a_tests_timeout(library):
    pytest.importorskip("pytest_timeout")
    timed = """
@pytest.mark.timeout(60)
@pytest.mark.parametrize("width", [64])
def test_timed(width, request):
    double(drawn(2, width))
    if width == 65:
        is_running = signal.getsignal(signal.SIGALRM) != signal.SIG_DFL
        (request.path.parent / "timer.txt").write_text(str(is_running))
"""
    library.write("checks.py", (library.root / "checks.py").read_text() + timed)
    assert library.execute("--probe", *PYTEST, "-k", "timed").code == 0
    assert (library.root / "timer.txt").read_text() == "False"


def test_a_slow_case_is_not_run_again_before_it_is_made_smaller(library):
    slow = """
@pytest.mark.parametrize("rows", [4096])
def test_slow(rows, request):
    with (request.path.parent / "rows.txt").open("a") as log:
        print(rows, file=log)
    x, until = drawn(512, 512), time.thread_time() + (rows == 4096) * 2
    while time.thread_time() < until:
        x @ x
    double(drawn(min(rows, 2), 64))
"""
    library.write("checks.py", f"import time\n{(library.root / 'checks.py').read_text()}{slow}")
    assert library.execute("--probe", *PYTEST, "-k", "test_slow").code == 0
    assert (library.root / "rows.txt").read_text().split()[:2] == ["4096", "256"]


@pytest.mark.parametrize("options", [("--accept",), ("--probe", "--backend", "cuda")])
def test_options_that_do_not_go_together_are_refused(library, options):
    assert library("exec", *options, "true").code == 2
