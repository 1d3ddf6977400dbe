"""Results for a person at a terminal."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from goldenkit.errors import WHILE_COMPILING
from goldenkit.report.console import Screen
from goldenkit.results import CaseResult, RunResult, Status
from goldenkit.words import counted, listed

_STYLES = {Status.PASS: "green", Status.FAIL: "bold red", Status.ERROR: "bold yellow", Status.SKIP: "cyan"}
_PAST = {Status.FAIL: "failed", Status.ERROR: "not judged", Status.PASS: "passed", Status.SKIP: "skipped"}
_MOST_PRINTED_LINES = 40
_MOST_NAMED = 3


def tally(results: Sequence[CaseResult]) -> list[str | tuple[str, str]]:
    counts = Counter(result.status for result in results)
    parts = [(f"{counts[status]} {word}", _STYLES[status]) for status, word in _PAST.items() if counts[status]]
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
        screen, used = self._screen, result.tolerance_used
        extra = f"  used {used:.0%} of its tolerance" if used else ""
        screen.line((f"{result.status.upper():<5}", _STYLES[result.status]), " ", (result.id, "bold"), (extra, "dim"))
        for finding in result.findings:
            screen.line((f"{finding.kind}: ", "bold"), finding.message, indent=2)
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
        if result.status is not Status.ERROR or result.findings[0].kind in ("files", "stale"):
            return False
        cause = result.findings[0].message.partition(WHILE_COMPILING)[0].replace(result.id, "")
        self._sharing[cause].append(result.id)
        return len(self._sharing[cause]) > 1

    def close(self) -> None:
        for first, *others in self._sharing.values():
            if others:
                self._screen.line(f"The error of {first} also stopped {_some(others)}.")


def print_summary(screen: Screen, run: RunResult) -> None:
    remarks: dict[str, list[str]] = defaultdict(list)
    suites: dict[str, list[CaseResult]] = defaultdict(list)
    for case in run.cases:
        suites[case.id if case.id.endswith("suite.py") else case.id.partition(".")[0]].append(case)
        for note in case.notes:
            remarks[note].append(case.id)
        if case.status is Status.SKIP:
            remarks[f"skipped: {case.findings[0].message}"].append(case.id)
        elif case.status is Status.ERROR and case.findings[0].kind == "interrupted":
            remarks["not judged: the run was interrupted"].append(case.id)
    for remark, ids in remarks.items():
        screen.line((f"{_some(ids)}: {remark}", "dim"))
    if len(suites) > 1:
        width = max(map(len, suites))
        for name, cases in suites.items():
            screen.line(name.ljust(width + 2), *tally(cases))
    failed = [case for case in run.cases if case.status is Status.FAIL]
    for case in failed if len(failed) > 1 else ():
        kinds = ", ".join(dict.fromkeys(finding.kind for finding in case.findings))
        screen.line(("FAIL ", _STYLES[Status.FAIL]), f" {case.id}  ", (kinds, "dim"))
    tightest = max(run.cases, key=lambda case: case.tolerance_used or 0.0, default=None)
    if tightest and tightest.tolerance_used:
        screen.line((f"Nearest to failing: {tightest.id} used {tightest.tolerance_used:.0%} of its tolerance", "dim"))
    how = (" with compute-sanitizer" if run.sanitized else "") + (
        f", every rule replaced by {run.rule}" if run.rule else ""
    )
    screen.line(*tally(run.cases), f" in {run.seconds:.1f} s on {run.backend}{how}")


def _some(ids: Sequence[str]) -> str:
    return listed(ids) if len(ids) <= _MOST_NAMED else f"{ids[0]} and {counted(len(ids) - 1, 'other case')}"
