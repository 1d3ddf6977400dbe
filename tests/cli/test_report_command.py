import json

import pytest
from harness import Project
from msgspec.structs import replace
from reported import failed, passed, run_of

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.results import CaseResult, Finding, Shard, Status
from goldenkit.report.merge import merge
from goldenkit.store.formats.report import report_bytes

SUITE = """
class Wrong(Double):
    def golden(self, src0):
        return np.where(np.arange(self.n) == 7, np.float32(9), 2 * src0)
"""
IDS = ["A.a", "A.b"]
FIRST, SECOND = (run_of(passed(case_id), shard=Shard.of(n, 2, IDS)) for n, case_id in enumerate(IDS, 1))


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sharded"))
    project.add_suite('{"a": Double(10), "b": Wrong(10), "c": Double(20)}', code=SUITE)
    outcomes = [project("run", "--all", "--backend", "sim", "--shard", f"{n}/2", "--json", f"{n}.json") for n in (1, 2)]
    assert [outcome.code for outcome in outcomes] == [0, 1]
    return project


def test_shards_merge_into_every_format(sharded):
    formats = ["--json", "all.json", "--junit", "all.xml", "--markdown", "all.md", "--html", "all.html"]
    outcome = sharded("report", "2.json", "1.json", *formats)
    assert outcome.code == 1
    assert "1 failed, 2 passed" in outcome.text
    merged = json.loads((sharded.root / "all.json").read_text())
    assert {case["id"]: case["status"] for case in merged["cases"]} == {
        "Demo.a": "pass",
        "Demo.b": "fail",
        "Demo.c": "pass",
    }
    assert merged["cases"][-1]["outputs"][0]["pictures"][0]["planes"][0]["rows"][0].split(";")[7].endswith(" 9.0")
    assert all("1 of 10 elements is wrong" in (sharded.root / name).read_text() for name in formats[1::2])


def test_a_missing_shard_is_refused_and_leaves_no_old_report(sharded):
    assert sharded("report", "1.json", "2.json", "--junit", "old.xml").code != 2
    outcome = sharded("report", "1.json", "--junit", "old.xml")
    assert (outcome.code, "shard 2 of 2 is missing" in outcome.text) == (2, True)
    assert not (sharded.root / "old.xml").exists()


def test_the_rest_can_be_shown_but_is_no_success(sharded):
    outcome = sharded("report", "1.json", "--allow-missing")
    assert (outcome.code, "1 not judged, 2 passed" in outcome.text) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.json", "--html", "./a.json"], "is a file that this command reads"),
        (["a.json", "--html", "x", "--junit", "x"], "is also given to --junit"),
        (["--html", "a.json", "b.json"], "would replace a.json"),
        (["a.json", "./a.json"], "given twice"),
        (["a.json", "absent.json"], "absent.json is missing"),
    ],
)
def test_a_wrong_call_loses_nothing(project, arguments, cause):
    data = report_bytes(run_of(passed("A.a")))
    (project.root / "a.json").write_bytes(data)
    outcome = project("report", *arguments)
    assert (outcome.code, cause in outcome.text) == (2, True)
    assert (project.root / "a.json").read_bytes() == data


def test_a_step_summary_is_added_to(project):
    (project.root / "a.json").write_bytes(report_bytes(run_of(passed("A.a"))))
    project.write("summary", "earlier\n")
    project.environment["GITHUB_STEP_SUMMARY"] = str(project.root / "summary")
    assert project("report", "a.json", "--markdown", project.root / "summary").code == 0
    assert (project.root / "summary").read_text().startswith("earlier\n## goldenkit run: 1 passed\n")


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (FIRST, "both shard 1 of 2"),
        (replace(SECOND, shard=Shard.of(2, 3, IDS)), "number of shards: 2 and 3"),
        (replace(SECOND, shard=None), "number of shards: 2 and none"),
        (replace(SECOND, shard=Shard.of(2, 2, [*IDS, "A.c"])), "different sets of cases"),
        (replace(SECOND, backend="cuda"), "backend: cpu and cuda"),
        (replace(SECOND, rule="bits"), "--rule: none and bits"),
        (replace(SECOND, sanitized=True), "--sanitize: off and on"),
        (replace(SECOND, command="audit"), "command: run and audit"),
        (replace(SECOND, cases=()), "not those that were shared out"),
        (replace(SECOND, cases=(failed("A.a"), passed("A.b"))), "both hold 'A.a'"),
    ],
)
def test_reports_that_are_not_one_whole_run_are_refused(second, cause):
    with pytest.raises(GoldenkitError, match=r"one\.json and two\.json") as raised:
        merge({"one.json": FIRST, "two.json": second})
    assert cause in str(raised.value)


def test_a_broken_suite_counts_once_and_other_versions_are_noted():
    broken = CaseResult("cases/b/suite.py", Status.ERROR, (Finding("suite", "SyntaxError"),))
    runs = {
        version: replace(run, cases=(broken, *run.cases), versions={"numpy": version})
        for run, version in ((FIRST, "2.1"), (SECOND, "2.4"))
    }
    merged = merge(runs)
    assert [case.id for case in merged.cases] == [broken.id, *IDS]
    assert merged.notes == ("the merged reports were made with different versions of numpy: 2.1 and 2.4",)


def test_reports_of_separate_suites_merge_without_shards():
    assert [case.id for case in merge({"a": run_of(passed("A.a")), "b": run_of(failed("B.b"))}).cases] == ["A.a", "B.b"]
