"""The Markdown summary, short enough for a GitHub job's page or a pull request's comment.

Names and messages go only into code spans and fenced blocks. Anywhere else, GitHub makes links, mentions and emoji of
text even when it is escaped.
"""

import html
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

from goldenkit.core.results import CaseResult, Change, RunResult, Status
from goldenkit.report.console import one_line, printable
from goldenkit.report.wording import (
    CHANGE_WORDS,
    STATUS_WORDS,
    by_change,
    by_urgency,
    case_lines,
    change_text,
    circumstances,
    consent_text,
    headline,
    kinds_text,
    margin_text,
    needs_attention,
    notes_tell_the_change,
)

# In bytes. A comment holds 65,536; the rest is for the heading and a line or two in each section.
_ROOM_FOR_DETAILS, _ROOM_FOR_FAILURES, _ROOM_FOR_OTHERS = 22_000, 7_000, 2_600
_LONGEST_NAME, _LONGEST_CASE = 200, 4_000
_MOST_OPEN, _MOST_NOTES, _MOST_NEAREST, _MOST_SAID = 3, 5, 5, 4
_WIDTH = 120


def markdown_report(run: RunResult) -> bytes:
    cases = by_urgency(run.cases)
    blocks = [*_heading(run), *_failures([case for case in cases if needs_attention(case)])]
    for title, group in _other_groups([case for case in cases if not needs_attention(case)]):
        blocks += [f"### {title}", _list(group, _ROOM_FOR_OTHERS)] if group else []
    return ("\n\n".join(filter(None, blocks)) + "\n\n").encode()


def _heading(run: RunResult) -> Iterator[str]:
    command = run.command if re.fullmatch("[a-z]{1,20}", run.command) else _code(run.command)
    yield f"## goldenkit {command}: {headline(run)}"
    facts = [f"- {heading}: {_code(text)}" for heading, text in circumstances(run).items()]
    facts += [f"- Note: {_code(note)}" for note in run.notes[:_MOST_NOTES]]
    yield "\n".join([*facts, *_remainder(len(run.notes) - _MOST_NOTES)])
    yield consent_text(run)
    if changes := by_change(run.cases):
        rows = [f"| {CHANGE_WORDS[change]} | {len(cases)} |" for change, cases in changes.items()]
        yield "\n".join(["| Change | Cases |", "|---|--:|", *rows])


def _failures(cases: list[CaseResult]) -> Iterator[str]:
    if not cases:
        return
    yield "### Needs attention"
    details = _as_many_as_fit(cases, _details, _ROOM_FOR_DETAILS)
    for place, block in enumerate(details):
        yield block.replace("<details>", "<details open>", 1) if place < _MOST_OPEN else block
    yield _list(cases[len(details) :], _ROOM_FOR_FAILURES)


def _other_groups(cases: list[CaseResult]) -> Iterator[tuple[str, list[CaseResult]]]:
    for change, group in by_change(cases).items():
        if change is not Change.IDENTICAL:
            yield CHANGE_WORDS[change].capitalize(), group
    rest = [case for case in cases if case.change in (None, Change.IDENTICAL)]
    yield "Passed with a warning", [case for case in rest if case.status is Status.PASS and case.findings]
    yield "Nearest to failing", [case for case in rest if case.tolerance_used and not case.findings][:_MOST_NEAREST]
    yield "No mutant survived", [case for case in rest if case.mutation and not case.findings]
    yield "Timings", [case for case in rest if case.timing]
    yield "Skipped", [case for case in rest if case.status is Status.SKIP]


def _details(case: CaseResult) -> str:
    kinds = f" (<code>{html.escape(_name(kinds_text(case)))}</code>)" if case.findings else ""
    title = f"<code>{html.escape(_name(case.id))}</code> {_outcome(case)}{kinds}"
    lines = [*case_lines(case), *(f"note: {note}" for note in case.notes)]
    text = "\n".join(map(_wrapped, _cut(printable("\n".join(lines)), _LONGEST_CASE).split("\n")))
    fence = _backticks(text, at_least=3)
    return f"<details><summary>{title}</summary>\n\n{fence}text\n{text}\n{fence}\n\n</details>"


def _outcome(case: CaseResult) -> str:
    words = [f"<b>{STATUS_WORDS[case.status]}</b>", change_text(case), margin_text(case)]
    return "; ".join(filter(None, words))


def _wrapped(line: str) -> str:
    """Tables, maps and commands keep their lines."""
    if line.startswith((" ", "rerun: ")):
        return line
    return textwrap.fill(line, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def _list(cases: list[CaseResult], room: int) -> str:
    lines = _as_many_as_fit(cases, _item, room)
    return "\n".join([*lines, *_remainder(len(cases) - len(lines))])


def _remainder(count: int) -> list[str]:
    return [f"- and {count} more, which the HTML and JSON reports list"] if count > 0 else []


def _item(case: CaseResult) -> str:
    if needs_attention(case):
        return f"- {_code(case.id)} {_outcome(case)}" + (f" ({_code(kinds_text(case))})" if case.findings else "")
    said = [*(finding.message for finding in case.findings), *(case.notes if notes_tell_the_change(case) else ())]
    remarks = [margin_text(case), *map(_code, said[:_MOST_SAID])]
    if len(said) > _MOST_SAID:
        remarks.append(f"and {len(said) - _MOST_SAID} more")
    return f"- {_code(case.id)} {'; '.join(filter(None, remarks))}".rstrip()


def _as_many_as_fit(cases: Sequence[CaseResult], render: Callable[[CaseResult], str], room: int) -> list[str]:
    blocks = []
    for block in map(render, cases):
        room -= len(block.encode()) + 2
        if room < 0:
            break
        blocks.append(block)
    return blocks


def _code(text: str) -> str:
    text = _name(text)
    ticks = _backticks(text, at_least=1)
    padding = " " if not text or {text[0], text[-1]} & {"`", " "} else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def _backticks(text: str, at_least: int) -> str:
    """More than any run of them in the text, which therefore cannot close its own span or block."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _name(text: str) -> str:
    return _cut(one_line(text), _LONGEST_NAME)


def _cut(text: str, most_bytes: int) -> str:
    data = text.encode()
    return text if len(data) <= most_bytes else data[:most_bytes].decode(errors="ignore") + "…"
