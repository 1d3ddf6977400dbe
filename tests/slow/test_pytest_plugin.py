import re
from xml.etree import ElementTree

import pytest
from harness import DOUBLE_KERNEL, snapshot
from onboarding import MEETING, met, run_pytest

KINDS = """
    import os

    class Wrong(Double):
        def golden(self, src0):
            return 2.01 * src0

    class Crashing(Double):
        def launch(self, dev, src0, output):
            os.abort()

    class Miscalled(Double):
        def launch(self, dev, src0, output):
            dev.kernel("kernel.cu", "twice")(1, 1, (src0,))

    class Elsewhere(Double):
        requires = "sm_999"

    class Tagged(Wrong):
        tags = ("slow", "xfail", "needs: care")
"""
PLAIN_TEST = "def test_plain():\n    pass\n"


def collected(project, *arguments):
    outcome = run_pytest(project, "--goldenkit", "--collect-only", "-q", *arguments)
    return sorted(re.findall(r"(?m)^\S*::(\S+)$", outcome.text))


def test_verdicts_and_diagnoses_are_those_of_run(project, backend):
    cases = "dict(wrong=Wrong(99), crash=Crashing(1), right=Double(99), call=Miscalled(1), skip=Elsewhere(1))"
    project.add_suite(cases, code=KINDS).add_suite("{'tagged': Tagged(9)}", code=KINDS, name="Other")
    outcome = run_pytest(project, "--goldenkit", f"--goldenkit-backend={backend}", "--junitxml=pytest.xml")
    assert outcome.code == 1
    assert "3 failed, 1 passed, 1 skipped, 1 error" in outcome.text
    assert f"goldenkit: 6 cases on {backend}" in outcome.text
    assert "generated its golden files" in outcome.text
    assert (project.golden / "Demo.crash/output.verdict.json").exists()

    project.run("--all", "--jobs", "1", "--junit", "run.xml", backend=backend)
    by_run, by_pytest = (
        {
            case.get("name").rpartition(".")[2]: [
                (end.tag, end.get("message") if end.tag == "skipped" else end.text)
                for end in case
                if end.tag in ("failure", "error", "skipped")
            ]
            for case in ElementTree.parse(project.root / file).iter("testcase")
        }
        for file in ("run.xml", "pytest.xml")
    )
    assert len(by_run) == 6
    assert by_pytest == by_run


def test_two_workers_race_to_generate_the_same_goldens(project, backend):
    project.add_suite("{'raced': Meeting(100_000), 'small': Double(5)}", code=MEETING)
    arguments = ("--goldenkit", f"--goldenkit-backend={backend}", "-n2", "--dist=each")
    outcome = run_pytest(project, *arguments, plugins=["xdist.plugin"])
    assert (outcome.code, len(met(project))) == (0, 2), outcome.text
    assert "4 passed" in outcome.text
    assert sorted(path.name for path in project.golden.iterdir()) == ["Demo.raced", "Demo.small"]
    assert project("gen", "--all", "--check").code == 0


def test_names_marks_paths_and_shards_select_cases(project):
    project.add_suite("{'a': Double(1), 'b': Tagged(2), 'c': Tagged(3)}", code=KINDS).add_suite(name="Build")
    project.write("tests/test_plain.py", PLAIN_TEST)
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\n")
    # `build` is among the folders that pytest leaves out by default.
    assert collected(project) == ["Build.small", "Demo.a", "Demo.b", "Demo.c", "test_plain"]
    assert collected(project, "-k", "not Demo.b", "-m", "slow and tag_xfail and needs__care") == ["Demo.c"]
    assert collected(project, "cases/demo/suite.py::Demo.b", "cases/build") == ["Build.small", "Demo.b"]
    assert collected(project, "-m", "goldenkit", "--goldenkit-shard=2/2") == ["Demo.a", "Demo.c"]


def test_a_suite_behind_a_link_is_collected_once(project):
    project.add_suite()
    (project.root / "cases").rename(project.root / "kernels")
    (project.root / "cases").symlink_to("kernels")
    assert collected(project) == ["Demo.small"]


def test_rule_and_folders_can_be_given(project, tmp_path_factory):
    project.add_suite("{'wrong': Wrong(9)}", code=KINDS)
    away = (project.root / "cases").rename(tmp_path_factory.mktemp("away") / "kernels")
    options = (f"--goldenkit-cases={away}", "--goldenkit-golden=data", "--goldenkit-rule=close:atol=0.1,rtol=0")
    outcome = run_pytest(project, "--goldenkit", "-q", *options)
    assert outcome.code == 0, outcome.text
    assert re.search("1 case on .*, every rule replaced by close", outcome.text)
    assert (project.root / "data/Demo.wrong/output.bin").exists()


def test_a_broken_suite_is_an_error_that_no_selection_hides(project):
    project.add_suite().add_suite("oops", name="Broken")
    outcome = run_pytest(project, "--goldenkit", "-k", "small")
    assert outcome.code == 1
    assert re.search(r"cases/broken/suite.py:\d+: import raised NameError", outcome.text)
    assert "1 passed, 1 error" in outcome.text


def test_nothing_but_skips_is_no_success(project):
    project.add_suite("{'skip': Elsewhere(1)}", code=KINDS)
    outcome = run_pytest(project, "--goldenkit")
    assert outcome.code == 5
    assert "no case was judged" in outcome.text


def test_a_case_that_is_cut_short_does_not_answer_for_the_next(project):
    """conftest.py does what pytest-timeout does. The first case would then pass, and the second is wrong."""
    code = """
    import signal

    class Interrupting(Double):
        def inputs(self, rng):
            os.kill(os.getppid(), signal.SIGALRM)
            return super().inputs(rng)
    """
    project.add_suite("{'first': Interrupting(9), 'second': Wrong(9)}", code=KINDS + code)
    project.write("conftest.py", "import pytest, signal\nsignal.signal(signal.SIGALRM, lambda *_: pytest.fail('late'))")
    assert "1 failed, 1 error" in run_pytest(project, "--goldenkit", "--tb=line").text


def test_a_hanging_kernel_times_out(project):
    project.add_suite(kernel=DOUBLE_KERNEL.replace("if (i < n)", "while (*(volatile const float*)in < 2);"))
    outcome = run_pytest(project, "--goldenkit", "--goldenkit-backend=sim", "--goldenkit-timeout=0.2")
    assert outcome.code == 1
    assert "--backend sim --timeout 0.2" in outcome.text


@pytest.mark.parametrize(
    ("option", "cause"),
    [("rule=exat", "exact"), ("shard=3/2", "give I/N"), ("cases=nowhere", "no cases folder"), ("timeout=0", "above 0")],
)
def test_a_bad_option_is_a_usage_error(project, option, cause):
    outcome = run_pytest(project.add_suite(), "--goldenkit", f"--goldenkit-{option}")
    assert outcome.code == 4
    assert cause in outcome.text


def test_without_the_flag_it_collects_and_imports_nothing(project):
    project.add_suite().write(
        "test_light.py",
        """
        import sys

        def test_light():
            assert not {"numpy", "click", "rich", "ml_dtypes", "goldenkit.core.errors"} & sys.modules.keys()
        """,
    )
    before = snapshot(project.root / "cases")
    outcome = run_pytest(project)
    assert outcome.code == 0, outcome.text
    assert "collected 1 item" in outcome.text
    assert snapshot(project.root / "cases") == before


def test_skips_beside_other_tests_are_named_and_a_broken_suite_marks_the_tree(project):
    project.add_suite().write("test_plain.py", PLAIN_TEST)
    flags = "--goldenkit", "--goldenkit-backend=sim"
    assert (run_pytest(project, *flags).code, project("diff", "golden").code) == (0, 0)
    project.write("cases/other/suite.py", "import nothing_here")
    assert (run_pytest(project, *flags).code, project("diff", "golden").code) == (1, 2)
    project.add_suite(code="Double.requires = 'cuda'")
    assert "no case was judged" in run_pytest(project, *flags).text


def test_any_of_its_options_collects_the_cases(project):
    project.add_suite("{'a': Wrong(8)}", code=KINDS).write("test_plain.py", PLAIN_TEST)
    assert run_pytest(project).code == 0
    assert "1 failed, 1 passed" in run_pytest(project, "--goldenkit-timeout=30").text
    assert "Give --goldenkit-probe too" in run_pytest(project, "--goldenkit-seconds=1").text
