"""The HTML report: one file that loads nothing else, and runs no script or style but its own."""

import base64
import hashlib
import re
from collections import Counter
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from msgspec.structs import asdict

from goldenkit.core.results import CaseResult, Change, Finding, OutputResult, RunResult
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
    headline,
    margin_text,
    needs_attention,
    status_counts,
)
from goldenkit.store.formats.report import with_maps_that_fit

_SCRIPTS = ("dom.js", "heatmap.js", "histogram.js", "detail.js", "page.js")
_MOST_WITHOUT_SCRIPT = 100  # cases, for servers such as Jenkins that forbid a page's scripts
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
    return {
        "id": one_line(case.id),
        "status": case.status,
        "statusText": STATUS_WORDS[case.status],
        "change": case.change,
        "changeText": change_text(case),
        "marginText": margin_text(case),
        "kinds": _kinds(case),
        "findings": [_finding(finding) for finding in case.findings],
        "notes": [printable(note) for note in case.notes],
        "outputs": [_output(output, bool(case.change)) for output in case.outputs],
        "printed": printable(case.printed),
        "rerun": printable(case.rerun or ""),
    }


def _finding(finding: Finding) -> dict[str, Any]:
    lead, *clauses = _CLAUSE.split(printable(finding.message))
    return {
        "kind": one_line(finding.kind),
        "lead": lead,
        "clauses": list(zip(clauses[::2], clauses[1::2], strict=True)),
        "details": printable("\n".join(finding.details)),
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
        "pictures": [
            asdict(picture) | {"field": one_line(picture.field), "against": against}
            for against in counts
            for picture in pictures[against]
        ],
    }
