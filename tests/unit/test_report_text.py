"""The terminal, JUnit and Markdown."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from reported import CONTROLS, CONTROLS_SHOWN, MARKUP, everywhere, failed, one_of_each_change, passed, run_of

from goldenkit.core.results import CaseResult, Change, Finding, Mutation, Status
from goldenkit.report.console import Screen
from goldenkit.report.html import html_report
from goldenkit.report.junit import junit_report
from goldenkit.report.markdown import markdown_report
from goldenkit.report.terminal import print_report


class Rendered(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.tags, self.code, self.prose, self._in_code = set(), "", "", False
        self.feed(MarkdownIt("commonmark").enable("table").render(markdown_report(run).decode()))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._in_code |= tag == "code"

    def handle_endtag(self, tag):
        self._in_code &= tag != "code"

    def handle_data(self, data):
        if self._in_code:
            self.code += data + "\n"
        else:
            self.prose += data


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def print_it(run, **options):
        print_report(Screen(), run, **options)
        return capsys.readouterr().out

    return print_it


def test_the_terminal_gives_an_account_of_every_change(printed):
    text = printed(one_of_each_change())
    assert text.startswith("Compared: base.zip with new.zip\nBackend: cpu (x86_64)\nFAIL  S.broke  newly failing;")
    assert text.partition("note: the device changed\n")[2].splitlines() == [
        "1 newly failing",
        "  FAIL  S.broke  mismatch; used 25% of its tolerance before",
        "1 removed",
        "  ERROR S.gone  missing",
        "1 still failing",
        "  FAIL  S.old  race",
        "1 golden or inputs changed",
        "  PASS  S.regenerated  src0.bin changed",
        "1 drifted",
        "  PASS  S.moved  used 0.2% of its tolerance before, 40% now",
        "1 fixed",
        "  PASS  S.mended",
        "1 added",
        "  PASS  S.new",
        "1 identical",
        "Nearest to failing: S.moved used 40% of its tolerance",
        "2 failed, 1 not judged, 5 passed in 1.5 s",
    ]


def test_a_long_list_of_drift_starts_with_the_nearest_to_failing(printed):
    run = run_of(*(passed(f"S.c{n}", n / 100, change=Change.DRIFTED) for n in range(50)), command="diff")
    assert re.findall(r"PASS  S\.c(\d+)", printed(run)) == [str(n) for n in range(49, 29, -1)]
    assert "and 30 more" in printed(run)
    assert "  PASS  S.c0\n" in printed(run, verbose=True)


def test_junit_gives_each_case_one_outcome_and_says_what_changed():
    root = ElementTree.fromstring(junit_report(one_of_each_change()))
    cases = {case.get("name"): [(child.tag, child.text) for child in case] for case in root.iter("testcase")}
    assert [root[0].get(count) for count in ("tests", "failures", "errors", "skipped")] == ["8", "2", "1", "0"]
    assert set(root.attrib) <= {"name", "tests", "failures", "errors", "time"}  # all that the schema allows there
    assert cases["old"] == [("failure", "still failing\nrace: output: 1 of 4 elements is wrong")]
    assert cases["gone"] == [("error", "removed\nmissing: only the base has it")]
    assert cases["moved"] == [("system-out", "drifted; used 0.2% of its tolerance before, 40% now")]
    assert cases["regenerated"] == [("system-out", "golden or inputs changed; failed before\nsrc0.bin changed")]


def test_junit_names_a_case_that_has_no_suite_and_fails_one_that_has_no_finding():
    (case,) = ElementTree.fromstring(junit_report(run_of(CaseResult("st/out.bin", Status.FAIL)))).iter("testcase")
    assert (case.get("classname"), case.get("name"), case[0].tag) == ("goldenkit", "st/out.bin", "failure")


def test_markdown_puts_failures_first_and_names_every_change():
    text = markdown_report(one_of_each_change()).decode()
    assert text.startswith("## goldenkit diff: 2 failed, 1 not judged, 5 passed\n")
    assert re.findall(r"S\.(\w+)", text) == ["broke", "old", "gone", "regenerated", "moved", "mended", "new"]
    assert "- `S.moved` used 0.2% of its tolerance before, 40% now" in text
    assert "- `S.regenerated` `src0.bin changed`" in text
    assert all(f"| {change} | 1 |" in text for change in ("newly failing", "removed", "identical"))


@pytest.mark.parametrize("text", ["wrong", "€<" * 3000], ids=["short", "long"])
def test_markdown_fits_a_comment_and_counts_what_it_leaves_out(text):
    failures = [failed(f"S.bad{n}{text}", text, text) for n in range(2000)]
    changes = [None, *Change]
    others = [
        CaseResult(f"S.{status}{n}{text}", status, (Finding("weak", text),), change=changes[n % len(changes)])
        for status in (Status.PASS, Status.SKIP)
        for n in range(500)
    ]
    report = markdown_report(run_of(*failures, *others, notes=(text,) * 99, compared=(text,), rule=text)).decode()
    assert len(report.encode()) <= 65_536
    assert report.count("S.bad") + int(re.search(r"and (\d+) more", report.partition("Needs attention")[2])[1]) == 2000


def test_every_format_gives_a_mutation_score(printed):
    run = run_of(CaseResult("S", Status.PASS, mutation=Mutation(4, 0, 100.0, ())), command="audit")
    for text in (printed(run), *(render(run).decode() for render in (junit_report, markdown_report, html_report))):
        assert "4 of 4 mutants killed (100%)" in text


def test_text_stays_text_in_the_terminal(printed):
    text = printed(everywhere(MARKUP + CONTROLS), verbose=True)
    assert f"FAIL  fail{MARKUP}{CONTROLS_SHOWN}" in text
    assert text.replace("\n", "").isprintable()


def test_a_name_or_message_cannot_forge_a_line_of_the_terminal(printed):
    lines = printed(everywhere("\n9 passed"), verbose=True).splitlines()
    assert not any(line.startswith("9 passed") for line in lines)


def test_text_stays_text_in_junit():
    root = ElementTree.fromstring(junit_report(everywhere(MARKUP + CONTROLS)))
    assert root.find(".//failure").get("message") == MARKUP + CONTROLS_SHOWN
    assert len(root.findall(".//testcase")) == 4


@pytest.mark.parametrize(
    "text", [MARKUP, "`@name", "@name`", "\n\n```\n# @name\n~~~\n</details>@name", "@name\r\r@name"]
)
def test_text_stays_text_in_markdown(text):
    page = Rendered(everywhere(text))
    assert page.tags == {"h2", "h3", "ul", "li", "code", "pre", "details", "summary", "b"}
    assert "@name" not in page.prose
    assert "fail" + text.replace("\n", r"\n").replace("\r", r"\r") in page.code
