"""Progress and summaries of `audit`, `sweep` and `probe` for a terminal."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from goldenkit.core.results import GROUPS, Fate, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.report.console import Screen, one_line
from goldenkit.report.coverage import coverage_text
from goldenkit.report.terminal import print_notes, tally
from goldenkit.report.wording import probe_cells

_SECONDS_BETWEEN_LINES = 30
_UNCOUNTED = {Fate.NOT_COMPILING: "do not compile", Fate.SAME_CODE: "same code", Fate.NOT_JUDGED: "not judged"}


@contextmanager
def long_progress(screen: Screen, total: int | None, title: str) -> Iterator[Callable[[str], None]]:
    """Shows a bar on a terminal. A log gets a line now and then, so that a long job does not look stuck."""
    steps, last_line = 0, time.monotonic()
    with screen.progress(total, title) as advance_bar:

        def advance(news: str) -> None:
            nonlocal steps, last_line
            steps += 1
            advance_bar(f"{title} {news}")
            if not sys.stdout.isatty() and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                screen.line((f"{title} {steps}/{total or '?'} {news}".rstrip(), "dim"))

        yield advance


def print_audit_summary(screen: Screen, run: RunResult) -> None:
    if run.coverage:
        screen.line(("Coverage: ", "bold"), coverage_text(run.coverage))
    files = {file.path for file in run.coverage}
    run = replace(run, cases=tuple(case for case in run.cases if case.id not in files))
    acknowledged = sum(case.status is Status.PASS and bool(case.findings) for case in run.cases)
    counts = {
        "weak": run.count(Status.FAIL),
        "weak but acknowledged": acknowledged,
        "not judged": run.count(Status.ERROR),
        "sound": run.count(Status.PASS) - acknowledged,
    }
    print_notes(screen, run)
    if run.count(Status.FAIL):
        screen.line(('To keep a weak case, give its reason: gk.Suite(name, cases, weak={"case": "reason"})', "dim"))
    tally = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    screen.line(f"{counted(len(run.cases), 'case')}: {tally}", f", under rule {run.rule}" if run.rule else "")


def print_scores(screen: Screen, run: RunResult) -> None:
    print_notes(screen, run)
    for result in run.cases:
        if result.mutation and result.mutation.score is not None:
            fates = Counter(mutant.fate for mutant in result.mutation.mutants)
            others = ", ".join(f"{fates[fate]} {words}" for fate, words in _UNCOUNTED.items() if fates[fate])
            screen.line((f"{result.id}: ", "bold"), str(result.mutation), f"; not counted: {others}" if others else "")
    print_tally(screen, run)


def print_examples(screen: Screen, run: RunResult) -> None:
    print_notes(screen, run)
    for result in run.cases:
        if result.sweep and result.status is Status.PASS:
            refused = f" ({counted(result.sweep.refused, 'combination')} refused)" if result.sweep.refused else ""
            screen.line(
                (f"{result.id}: ", "bold"), f"no failure in {counted(result.sweep.examples, 'example')}", refused
            )

    print_tally(screen, run)


def print_tally(screen: Screen, run: RunResult) -> None:
    screen.line(*tally(run.cases), f" in {run.seconds:.1f} s on {run.backend}")


def print_probes(screen: Screen, run: RunResult, *, verbose: bool = False) -> None:
    probes = {one_line(case.id): case.probe for case in run.cases if case.probe}
    for name, probe in probes.items() if verbose else ():
        screen.line((name, "bold"))
        counts = (
            [each.group, each.name, *map(str, (each.held, each.failed, each.assumed, each.inapplicable)), each.reason]
            for each in probe.variations
        )
        rows = [["group", "variation", "held", "failed", "assumed", "n/a", "why not"], *counts]
        screen.table(rows, left=len(rows[0]), indent=2)
    if cells := {name: probe_cells(probe) for name, probe in probes.items()}:
        headings = [each for each in (*GROUPS, "tolerance used") if any(each in row for row in cells.values())]
        rows = [[name, *(row.get(heading, "-") for heading in headings)] for name, row in cells.items()]
        screen.table([["case", *headings], *rows], left=len(headings) + 1)
        screen.line(("n/a: did not apply" + ("; --verbose says why" if not verbose else ""), "dim"))
    print_notes(screen, run)
    print_tally(screen, run)
