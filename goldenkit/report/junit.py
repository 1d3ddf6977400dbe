"""The JUnit XML report."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, RunResult, Status
from goldenkit.report.console import one_line, printable
from goldenkit.report.wording import STATUS_WORDS, case_lines, change_text, headline, margin_text

# A case with none of these counts as passed.
_TAGS = {Status.FAIL: "failure", Status.ERROR: "error", Status.SKIP: "skipped"}


def junit_report(run: RunResult) -> bytes:
    totals = {
        "tests": str(len(run.cases)),
        "failures": str(run.count(Status.FAIL)),
        "errors": str(run.count(Status.ERROR)),
        "time": f"{run.seconds:.3f}",
    }
    root = Element("testsuites", totals)
    title = (
        "goldenkit"
        + (f" {run.command}" if run.command != "run" else "")
        + (f" on {run.backend}" if run.backend else "")
    )
    suite = SubElement(root, "testsuite", totals, name=one_line(title), skipped=str(run.count(Status.SKIP)))
    given = {"rule": run.rule, "headline": headline(run) if run.objections else None}
    if properties := {name: value for name, value in given.items() if value}:
        SubElement(suite, "properties").extend(
            Element("property", name=name, value=one_line(value)) for name, value in properties.items()
        )
    suite.extend([_test_case(case) for case in run.cases])
    if remarks := "\n".join(filter(None, [given["headline"], *run.notes])):
        SubElement(suite, "system-out").text = printable(remarks)
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _test_case(case: CaseResult) -> Element:
    suite, _, name = one_line(case.id).partition(".")
    if not (suite and name) or "/" in suite or case.is_broken_suite:
        suite, name = "goldenkit", one_line(case.id)
    element = Element("testcase", classname=suite, name=name, time=f"{case.seconds:.3f}")
    lines = case_lines(case)
    if case.change or case.mutation:
        lines.insert(0, "; ".join(filter(None, [change_text(case), margin_text(case)])))
    if case.status in _TAGS:
        first = case.findings[0] if case.findings else Finding(Kind(case.status), STATUS_WORDS[case.status])
        outcome = SubElement(element, _TAGS[case.status], type=one_line(first.kind), message=printable(first.message))
        # GitLab shows this element's body and nothing else.
        outcome.text = printable("\n".join(lines))
        lines = []
    if remarks := "\n".join(filter(None, [*lines, *case.notes, case.printed])):
        SubElement(element, "system-out").text = printable(remarks)
    return element
