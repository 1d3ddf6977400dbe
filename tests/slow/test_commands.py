"""Choosing cases, the flags of `run`, exit codes, and mistakes in a call or a suite."""

import re
import shlex
from xml.etree import ElementTree

import pytest
from harness import DOUBLE_KERNEL, gpu_missing, kinds, messages

WRONG_PAST_64 = DOUBLE_KERNEL.replace("2 * in[i]", "(i < 64 ? 2.0f : 2.01f) * in[i]")
TAGGED = """
@dataclass(frozen=True)
class Large(Double):
    tags = ("large",)
"""


@pytest.fixture
def two_suites(project):
    project.add_suite('{"small": Double(9), "medium": Double(99), "big": Large(999)}', code=TAGGED)
    return project.add_suite('{"small": Double(9), "odd[1]": Double(7)}', name="Other")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "Demo.small Demo.medium Demo.big Other.small Other.odd[1]"),
        (["Other"], "Other.small Other.odd[1]"),
        (["medium", "Other.small", "medium"], "Demo.medium Other.small"),
        (["*.sm*"], "Demo.small Other.small"),
        (["odd[1]"], "Other.odd[1]"),
        (["--tag", "large"], "Demo.big"),
        (["Demo", "--skip-tag", "large"], "Demo.small Demo.medium"),
    ],
)
def test_choosing(two_suites, arguments, expected):
    lines = two_suites("list", *arguments).text.splitlines()
    assert [line.split()[0] for line in lines if "." in line.split()[0]] == expected.split()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["gen", "mediun"], ["'mediun'", "Did you mean", "medium"]),
        (["gen", "small"], ["Demo.small", "Other.small"]),
        (["run", "--tag", "larg"], ["large"]),
        (["run"], ["--all"]),
        (["rnu"], ["Did you mean run"]),
        (["run", "--all", "--cases", "nowhere"], ["nowhere"]),
        (["run", "--all", "--rule", "clos:atol=1"], ["Did you mean close"]),
        (["run", "--all", "--shard", "3/2"], ["I/N"]),
        (["run", "--all", "--timeout", "nan"], ["--timeout"]),
        (["run", "--all", "--sanitize", "--backend", "cpu"], ["needs the cuda backend"]),
        (["run", "--all", "--json", "cases/demo/suite.py/report.json"], ["cannot write"]),
        (["run", "--failed"], ["nothing to rerun"]),
    ],
)
def test_a_wrong_call_does_nothing(two_suites, arguments, words):
    outcome = two_suites(*arguments)
    assert outcome.code == 2
    for word in words:
        assert word in outcome.text
    assert not two_suites.golden.exists()


def test_folders_come_from_the_nearest_pyproject(project):
    project.add_suite().write("pyproject.toml", '[tool.goldenkit]\ngolden = "data"\n')
    (project.root / "deep/down").mkdir(parents=True)
    root, project.root = project.root, project.root / "deep/down"
    assert project("gen", "--all").code == 0
    assert (root / "data/Demo.small/golden.bin").exists()


@pytest.mark.parametrize("text", ["import no_such_module", "def (", "raise SystemExit(0)", "suite = 3"])
def test_a_broken_suite_does_not_stop_the_others(project, text):
    project.add_suite().write("cases/broken/suite.py", f"{text}\n")
    outcome = project.run()
    assert outcome.code == 2
    assert [case["status"] for case in outcome.cases.values()] == ["error", "pass"]
    assert "cases/broken/suite.py" in outcome.text
    assert project.run("Demo.small").code == 0


@pytest.mark.parametrize("name", ["../up", "a/b", "a:b", "what?", "line\nbreak", "trailing.", "x" * 300])
def test_an_unsafe_case_name(project, name):
    outcome = project.add_suite(f"{{{name!r}: Double(1)}}")("gen", "--all")
    assert outcome.code == 2
    assert "case name" in outcome.text
    assert not project.golden.exists()


def test_a_compile_error_gives_the_users_line_once(project, backend):
    project.add_suite('{"a": Double(1), "b": Double(2)}', kernel=DOUBLE_KERNEL.replace("in[i]", "inn[i]"))
    outcome = project.run(backend=backend)
    assert outcome.code == 2
    assert [kinds(case) for case in outcome.cases.values()] == [["compile"]] * 2
    assert messages(outcome.cases["Demo.a"]).startswith("cases/demo/kernel.cu:3")
    assert outcome.text.count("compile:") == 1


@pytest.mark.skipif(not gpu_missing(), reason="there is a GPU")
def test_without_a_gpu(project):
    outcome = project.add_suite().run(backend="cuda")
    assert outcome.code == 2
    assert "--backend sim" in outcome.text
    assert project.run(backend="auto").text.startswith("Backend: sim")


def test_without_a_compiler(project):
    project.add_suite().environment.update(PATH=str(project.root), CXX="")
    outcome = project.run()
    assert outcome.code == 2
    assert "install" in outcome.text.lower()
    assert "g++" in outcome.text


def test_a_run_of_nothing_but_skips_is_no_success(project):
    project.add_suite('{"a": Hopper(1)}', code='class Hopper(Double):\n    requires = "sm_90"\n')
    outcome = project.run()
    assert (outcome.code, messages(outcome.only)) == (2, "requires a GPU of sm_90 or later")


def test_a_failure_its_rerun_command_and_failed(project):
    project.add_suite('{"short": Double(64), "it\'s long": Double(100)}', kernel=WRONG_PAST_64)
    outcome = project.run("--all", "--golden", "my data", "--junit", "junit.xml")
    failure = outcome.cases["Demo.it's long"]
    assert outcome.code == 1
    assert "everything from element 64 on. Looks like: the golden scaled by 1.005" in messages(failure)
    assert failure["rerun"] in outcome.text
    assert len(ElementTree.parse(project.root / "junit.xml").findall(".//testcase/failure")) == 1

    again = project(*shlex.split(failure["rerun"])[1:])
    assert again.code == 1
    assert again.text.splitlines()[-1].startswith("1 failed in")
    assert list(project.run("--failed").cases) == [failure["id"]]
    project.write("cases/demo/kernel.cu", DOUBLE_KERNEL)
    assert project.run("--failed").code == 0
    assert "nothing to rerun" in project.run("--failed").text


def test_a_replaced_rule_is_reported_and_a_lenient_preset_is_pointed_out(project):
    project.add_suite(kernel=WRONG_PAST_64)
    outcome = project.run("--all", "--rule", "close:rtol=0.01")
    assert (outcome.code, outcome.report["rule"]) == (0, "close:rtol=0.01")
    assert outcome.only["tolerance_used"] == pytest.approx(0.5, rel=1e-3)
    assert "every rule replaced by close:rtol=0.01" in outcome.text
    outcome = project.run("--all", "--rule", "trtllm")
    assert (outcome.code, kinds(outcome.only)) == (0, ["weak"])
    assert "default would fail" in outcome.text


def test_shards_cover_each_case_once(project):
    project.add_suite("{f'n{i}': Double(i + 1) for i in range(7)}")
    shards = [list(project.run("--all", "--shard", f"{number}/3").cases) for number in (1, 2, 3)]
    assert sorted(name for shard in shards for name in shard) == [f"Demo.n{i}" for i in range(7)]
    assert sorted(map(len, shards)) == [2, 2, 3]


def test_repeat_rules_every_launch(project, backend):
    code = """
    import itertools

    class Flaky(Double):
        launches = itertools.count(1)

        def launch(self, dev, src0, output):
            dev.kernel("kernel.cu", "twice")(2, 64, (src0, output, self.n - (next(self.launches) == 4)))
    """
    project.add_suite('{"a": Flaky(100)}', code=code)
    assert project.run(backend=backend).code == 0
    outcome = project.run("--all", "--repeat", 5, backend=backend)
    assert outcome.code == 1
    assert re.search(r"comes and goes: 1 of \d+ launches failed", messages(outcome.only))


def test_show_puts_golden_and_output_side_by_side(project):
    project.add_suite(kernel=WRONG_PAST_64).run()
    outcome = project("show", "small", "--slice", "62:66")
    assert outcome.code == 0
    assert [line.split()[0] for line in outcome.text.splitlines() if line.endswith("<- wrong")] == ["64", "65"]
    golden = (project.golden / "Demo.small/golden.bin").read_bytes()
    (project.root / "loose.bin").write_bytes(golden)
    assert "[10, 10]" in project("show", "loose.bin", "--dtype", "float", "--shape", "10x10").text
    assert project("show", "loose.bin").code == 2
    assert project("show", "small", "--slice", "1,2").code == 2
