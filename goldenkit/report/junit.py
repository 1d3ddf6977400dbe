"""The JUnit XML report."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from goldenkit.report.console import printable
from goldenkit.results import CaseResult, RunResult, Status

# A case with none of these counts as passed.
_TAGS = {Status.FAIL: "failure", Status.ERROR: "error", Status.SKIP: "skipped"}


def junit_report(run: RunResult) -> bytes:
    totals = {
        "tests": str(len(run.cases)),
        "failures": str(run.count(Status.FAIL)),
        "errors": str(run.count(Status.ERROR)),
        "skipped": str(run.count(Status.SKIP)),
        "time": f"{run.seconds:.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=f"goldenkit on {run.backend}")
    if run.rule:
        SubElement(SubElement(suite, "properties"), "property", name="rule", value=run.rule)
    suite.extend([_test_case(case) for case in run.cases])
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _test_case(case: CaseResult) -> Element:
    suite, _, name = printable(case.id).partition(".")
    element = Element("testcase", classname=suite, name=name, time=f"{case.seconds:.3f}")
    lines = [f"{finding.kind}: {finding}" for finding in case.findings]
    if case.status in _TAGS:
        first = case.findings[0]
        outcome = SubElement(element, _TAGS[case.status], type=first.kind, message=printable(first.message))
        # GitLab shows this element's body and nothing else.
        outcome.text = printable("\n".join([*lines, *([f"rerun: {case.rerun}"] if case.rerun else [])]))
        lines = []
    if remarks := "\n".join(filter(None, [*lines, *case.notes, case.printed])):
        SubElement(element, "system-out").text = printable(remarks)
    return element
