"""The HTML report: one file that loads nothing else, and runs no script or style but its own."""

import base64
import hashlib
import re
from collections import Counter
from importlib.resources import files
from itertools import pairwise
from textwrap import dedent
from typing import Any

from jinja2 import Environment, StrictUndefined
from msgspec.structs import asdict

from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Change, Finding, OutputResult, Picture, Revision, RunResult
from goldenkit.core.words import shape_text
from goldenkit.report.console import one_line, printable
from goldenkit.report.coverage import coverage_text, marked_lines
from goldenkit.report.wording import (
    CHANGE_WORDS,
    STATUS_WORDS,
    by_change,
    by_urgency,
    change_text,
    circumstances,
    consent_text,
    headline,
    margin_text,
    needs_attention,
    objections_text,
    status_counts,
)
from goldenkit.store.formats.report import with_maps_that_fit
from goldenkit.store.names import golden_name

_SCRIPTS = ("dom.js", "heatmap.js", "histogram.js", "detail.js", "page.js")
_MOST_WITHOUT_SCRIPT = 100  # cases, for servers such as Jenkins that forbid a page's scripts
_OF_VALUES = (Kind.MISMATCH, Kind.UNWRITTEN, Kind.OVERWRITTEN)
_CLAUSE = re.compile(r"(?<=\.) (Where|Among them|Looks like): ")


def html_report(run: RunResult) -> bytes:
    cases = by_urgency(with_maps_that_fit(run.cases))
    described = [_case(case) for case in cases]
    notable = [each for case, each in zip(cases, described, strict=True) if _is_notable(case)]
    style, script = _asset("report.css"), "\n".join(map(_asset, _SCRIPTS))
    versions = {"goldenkit": run.goldenkit, **run.versions}
    facts = circumstances(run) | {
        "Time": f"{run.seconds:.1f} s",
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items() if version),
    }
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False, "default": asdict}
    environment.filters.update(one_line=one_line, printable=printable)
    page = environment.from_string(_asset("report.html")).render(
        run=run,
        headline=headline(run),
        objections=objections_text(run),
        consent=consent_text(run),
        facts={heading: text for heading, text in facts.items() if text},
        statuses=[(status, count, STATUS_WORDS[status]) for status, count in status_counts(cases).items()],
        changes=[(change, len(group), CHANGE_WORDS[change]) for change, group in by_change(cases).items()],
        kinds=Counter(kind for case in cases for kind in _kinds(case)).most_common(),
        cases=described,
        plain=notable[:_MOST_WITHOUT_SCRIPT],
        left_out=len(notable[_MOST_WITHOUT_SCRIPT:]),
        coverage=coverage_text(run.coverage),
        files=[(file, coverage_text([file]), marked_lines(file)) for file in run.coverage],
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
    )
    return (page + "\n").encode()


def _asset(name: str) -> str:
    return (files("goldenkit.report") / "assets" / name).read_text(encoding="utf-8")


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


def _is_notable(case: CaseResult) -> bool:
    return needs_attention(case) or case.change not in (None, Change.IDENTICAL)


def _kinds(case: CaseResult) -> list[str]:
    return list(dict.fromkeys(one_line(finding.kind) for finding in case.findings))


def _case(case: CaseResult) -> dict[str, Any]:
    findings = [_finding(finding) for finding in case.findings]
    outputs = [_output(output, bool(case.change)) for output in case.outputs]
    if case.probe and case.has(Kind.COUNTEREXAMPLE):
        _place_under_counterexamples(case, findings, outputs)
        outputs = []
    return {
        "id": one_line(case.id),
        "status": case.status,
        "statusText": STATUS_WORDS[case.status],
        "change": case.change,
        "changeText": change_text(case),
        "marginText": margin_text(case),
        "kinds": _kinds(case),
        "findings": findings,
        "kernels": one_line(", ".join(case.kernels)),
        "notes": [printable(note) for note in case.notes],
        "outputs": [*map(_revision, case.revisions), *outputs],
        "printed": printable(case.printed),
        "rerun": printable(case.rerun or ""),
    }


def _place_under_counterexamples(
    case: CaseResult, findings: list[dict[str, Any]], outputs: list[dict[str, Any]]
) -> None:
    """Numbers the counterexamples, and puts each map after the last finding that tells of its values."""
    starts = [place for place, finding in enumerate(case.findings) if finding.kind is Kind.COUNTEREXAMPLE]
    for number, (start, end) in enumerate(pairwise([*starts, len(findings)]), 1):
        title = f"counterexample {number}" if len(starts) > 1 else "counterexample"
        findings[start]["kind"] = title
        last = max((place for place in range(start, end) if case.findings[place].kind in _OF_VALUES), default=start)
        findings[last]["outputs"] = [
            described | {"name": f"{described['name']} of {title}"}
            for output, described in zip(case.outputs, outputs, strict=True)
            # Earlier releases kept the first one's alone.
            if (output.counterexample or 1) == number and output.wrong
        ]


def _to_paste(finding: Finding) -> list[tuple[str, str]]:
    """Returns each piece of code that a finding of probe or sweep offers, after the line that leads to it."""
    if not (finding.kind in (Kind.COUNTEREXAMPLE, Kind.WEAK) and finding.details):
        return []
    lines = printable("\n".join(finding.details)).split("\n")
    if finding.message.endswith(":"):
        return [("", "\n".join(lines))]
    pieces = re.findall(r"(?m)^(\S.*:)\n((?:  .*\n)+)", text := "".join(f"{line}\n" for line in lines))
    is_all_code = "".join(f"{lead}\n{code}" for lead, code in pieces) == text
    return [(lead, dedent(code).removesuffix("\n")) for lead, code in pieces if is_all_code]


def _finding(finding: Finding) -> dict[str, Any]:
    lead, *clauses = _CLAUSE.split(printable(finding.message))
    return {
        "kind": one_line(finding.kind),
        "lead": lead,
        "clauses": list(zip(clauses[::2], clauses[1::2], strict=True)),
        "details": printable("\n".join(finding.details)),
        "code": _to_paste(finding),
        "outputs": [],
        "hasTextMap": any(line.startswith("map (") for line in finding.details),
    }


def _output(output: OutputResult, of_two_trees: bool) -> dict[str, Any]:
    rule = output.rule
    rule = rule if isinstance(rule, str) else ", ".join(f"{key}: {text}" for key, text in rule.items())
    axes = [*map(one_line, output.axes or ())]
    facts = [f"{output.dtype} {shape_text(output.shape)}", ", ".join(axes), f"rule {rule}"]
    counts = {"golden": f"{output.wrong:,} of {output.compared:,} wrong{' against its golden' if of_two_trees else ''}"}
    pictures = {"golden": output.pictures}
    if drift := output.drift:
        counts["drift"] = f"{drift.changed:,} of {drift.compared:,} changed from the first tree"
        pictures["drift"] = drift.pictures
        # What changed is the only news about an output that is still right.
        if not output.wrong and (drift.pictures or not output.pictures):
            del counts["golden"]
            facts[-1] = f"matches its golden under rule {rule}"
    return {
        "name": one_line(output.name),
        "facts": one_line(" · ".join(filter(None, facts))),
        "axes": axes,
        "counts": counts,
        "rules": [],
        "pictures": [_picture(picture, against) for against in counts for picture in pictures[against]],
    }


def _revision(revision: Revision) -> dict[str, Any]:
    moved = f"{revision.moved:,} of {revision.compared:,} moved, {revision.beyond:,} beyond the old rule"
    same_rule = revision.rule == revision.rule_before
    return {
        "name": one_line(golden_name(revision.name)),
        "facts": one_line(f"rule {revision.rule}") if same_rule else "",
        "axes": [*map(one_line, revision.axes or ())],
        "counts": {"old": moved} if revision.compared else {},
        "rules": []
        if same_rule
        else [("Old rule", one_line(revision.rule_before)), ("New rule", one_line(revision.rule))],
        "pictures": [_picture(picture, "old") for picture in revision.pictures],
    }


def _picture(picture: Picture, against: str) -> dict[str, Any]:
    return asdict(picture) | {"field": one_line(picture.field), "against": against}
