"""Results for a person at a terminal."""

from collections import defaultdict
from collections.abc import Sequence

from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Change, RunResult, Status
from goldenkit.core.words import counted, listed
from goldenkit.report.console import Screen, one_line
from goldenkit.report.coverage import coverage_text
from goldenkit.report.wording import (
    CHANGE_WORDS,
    STATUS_WORDS,
    by_change,
    by_urgency,
    change_text,
    circumstances,
    consent_text,
    kinds_text,
    needs_attention,
    notes_tell_the_change,
    objections_text,
    score_text,
    share_text,
    status_counts,
    timing_cells,
    tolerance_text,
)

_STYLES = {Status.PASS: "green", Status.FAIL: "bold red", Status.ERROR: "bold yellow", Status.SKIP: "cyan"}
_MOST_PRINTED_LINES = 40
_MOST_NAMED = 3
_MOST_LISTED = 20  # passing cases under one kind of change
_WIDEST_NAME = 60


def tally(results: Sequence[CaseResult]) -> list[str | tuple[str, str]]:
    parts = [(f"{count} {STATUS_WORDS[status]}", _STYLES[status]) for status, count in status_counts(results).items()]
    return [piece for part in parts for piece in (", ", part)][1:] or ["no cases"]


class CasePrinter:
    """Prints each case that has something to say. An error that many cases share is printed once."""

    def __init__(self, screen: Screen, *, verbose: bool = False) -> None:
        self._screen, self._verbose = screen, verbose
        self._sharing: dict[str, list[str]] = defaultdict(list)

    def __call__(self, result: CaseResult) -> None:
        quiet = result.status is Status.SKIP or (
            result.status is Status.PASS and not (result.findings or result.printed)
        )
        if (quiet and not self._verbose) or self._is_repeat(result):
            return
        screen = self._screen
        screen.line(*_title(result), _remarks(change_text(result), tolerance_text(result)))
        for finding in result.findings:
            screen.line((f"{one_line(finding.kind)}: ", "bold"), finding.message, indent=2)
            if finding.details:
                screen.line("\n".join(finding.details), indent=4)
        if result.printed:
            lines = result.printed.splitlines()
            hidden = 0 if self._verbose else max(0, len(lines) - _MOST_PRINTED_LINES)
            screen.line(("printed:", "bold"), indent=2)
            screen.line("\n".join(lines[: len(lines) - hidden]), indent=4)
            if hidden:
                screen.line((f"and {counted(hidden, 'more line')}; --verbose shows them", "dim"), indent=4)
        if result.rerun:
            screen.line(("rerun: ", "bold"), result.rerun, indent=2)
        if not quiet:
            screen.line()

    def _is_repeat(self, result: CaseResult) -> bool:
        # An error about a case's files ends in a command of its own.
        if (
            result.status is not Status.ERROR
            or not result.findings
            or result.findings[0].kind in (Kind.FILES, Kind.STALE)
        ):
            return False
        cause = (result.findings[0].subject or result.findings[0].message).replace(result.id, "")
        self._sharing[cause].append(result.id)
        return len(self._sharing[cause]) > 1

    def close(self) -> None:
        for first, *others in self._sharing.values():
            if others:
                self._screen.line(f"The error of {one_line(first)} also stopped {_some(others)}.")


def print_report(screen: Screen, run: RunResult, *, verbose: bool = False) -> None:
    """Prints all of a finished run or diff."""
    for heading, text in circumstances(run).items():
        screen.line((f"{heading}: ", "bold"), one_line(text))
    printer = CasePrinter(screen, verbose=verbose)
    for case in by_urgency(run.cases):
        printer(case)
    printer.close()
    for case in filter(score_text, run.cases):
        screen.line((f"{one_line(case.id)}: ", "bold"), score_text(case))
    print_summary(screen, run, verbose=verbose)


def print_summary(screen: Screen, run: RunResult, *, verbose: bool = False) -> None:
    _print_timings(screen, run)
    print_coverage(screen, run)
    print_notes(screen, run)
    if changes := by_change(run.cases):
        for change, cases in changes.items():
            _print_change(screen, change, cases, verbose)
    else:
        _print_suites(screen, run)
        failed = [case for case in run.cases if case.status is Status.FAIL]
        for case in failed if len(failed) > 1 else ():
            screen.line(*_title(case, style=""), _remarks(kinds_text(case)))
    tightest = max(run.cases, key=lambda case: case.tolerance_used or 0.0, default=None)
    if tightest and tightest.tolerance_used:
        used = share_text(tightest.tolerance_used)
        screen.line((f"Nearest to failing: {one_line(tightest.id)} used {used} of its tolerance", "dim"))
    how = (f" on {run.backend}" if run.backend and run.command != "diff" else "") + (
        " with compute-sanitizer" if run.sanitized else ""
    )
    if second := [case.checked_on_sim for case in run.cases if case.checked_on_sim is not None]:
        how += f"; {sum(second)} also checked on sim" + ("" if all(second) else f", {second.count(False)} not")
    how += f", every rule replaced by {run.rule}" if run.rule else ""
    if consent := consent_text(run):
        screen.line(consent)
    objections: list[str | tuple[str, str]] = (
        [(text, "bold" if run.accepted else "bold red"), "; "] if (text := objections_text(run)) else []
    )
    screen.line(*objections, *tally(run.cases), f" in {run.seconds:.1f} s{one_line(how)}")


def _print_timings(screen: Screen, run: RunResult) -> None:
    timings = {one_line(case.id): case.timing for case in run.cases if case.timing}
    if timings:
        rows = {name: timing_cells(timing) for name, timing in timings.items()}
        headings = list(dict.fromkeys(heading for cells in rows.values() for heading in cells))
        body = [[name, *(cells.get(heading, "") for heading in headings)] for name, cells in rows.items()]
        screen.table([["case", *headings], *body], left=1)
        fastest = max(timing.copy_speed for timing in timings.values())
        screen.line((f"A copy on this device moves {fastest / 1e9:.0f} GB/s, counting reads and writes.", "dim"))


def print_coverage(screen: Screen, run: RunResult) -> None:
    if not run.coverage:
        return
    unreached = [file.quote(lines) for file in run.coverage for lines in file.unreached]
    screen.line(("Coverage: ", "bold"), coverage_text(run.coverage), ". No case reached:" if unreached else "")
    for quote in unreached:
        screen.line(one_line(quote), indent=2)


def print_notes(screen: Screen, run: RunResult) -> None:
    remarks: dict[str, list[str]] = defaultdict(list)
    for case in run.cases:
        for note in () if notes_tell_the_change(case) else case.notes:
            remarks[note].append(case.id)
        for first in case.findings[:1]:
            if case.status is Status.SKIP:
                remarks[f"skipped: {first.message}"].append(case.id)
            elif case.status is Status.ERROR and first.kind == Kind.INTERRUPTED:
                remarks["not judged: the run was interrupted"].append(case.id)
    for remark, ids in remarks.items():
        screen.line((f"{_some(ids)}: {one_line(remark)}", "dim"))
    for note in run.notes:
        screen.line(("note: ", "bold"), one_line(note))


def _print_suites(screen: Screen, run: RunResult) -> None:
    suites: dict[str, list[CaseResult]] = defaultdict(list)
    for case in run.cases:
        suites[one_line(case.id if case.is_broken_suite else case.id.partition(".")[0])].append(case)
    # Paths have no suite, and a line for each would only repeat the cases.
    if len(suites) > 1 and (run.command != "diff" or len(suites) < len(run.cases)):
        width = min(max(map(len, suites)), _WIDEST_NAME)
        for name, cases in suites.items():
            screen.line(name.ljust(width), "  ", *tally(cases))


def _print_change(screen: Screen, change: Change, cases: list[CaseResult], verbose: bool) -> None:
    screen.line((f"{len(cases)} {CHANGE_WORDS[change]}", "bold"))
    most = len(cases) if verbose else 0 if change is Change.IDENTICAL else _MOST_LISTED
    named = [case for place, case in enumerate(cases) if place < most or needs_attention(case)]
    for case in named:
        notes = case.notes if notes_tell_the_change(case) else ()
        screen.line(*_title(case, style=""), _remarks(kinds_text(case), tolerance_text(case), *notes), indent=2)
    if most and len(named) < len(cases):
        screen.line((f"and {len(cases) - len(named)} more; --verbose names them", "dim"), indent=2)


def _title(case: CaseResult, style: str = "bold") -> list[str | tuple[str, str]]:
    return [(f"{case.status.upper():<5}", _STYLES[case.status]), " ", (one_line(case.id), style)]


def _remarks(*texts: str) -> tuple[str, str]:
    return ("  " + one_line("; ".join(filter(None, texts)))).rstrip(), "dim"


def _some(ids: Sequence[str]) -> str:
    return one_line(listed(ids) if len(ids) <= _MOST_NAMED else f"{ids[0]} and {counted(len(ids) - 1, 'other case')}")
