"""What every format says about results, so that they all say the same."""

from collections import Counter
from collections.abc import Iterable

from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Change, Probe, RunResult, Status, Timing
from goldenkit.core.words import duration, listed

# The most urgent first.
STATUS_WORDS = {Status.FAIL: "failed", Status.ERROR: "not judged", Status.PASS: "passed", Status.SKIP: "skipped"}
CHANGE_WORDS = {
    Change.NEWLY_FAILING: "newly failing",
    Change.REMOVED: "removed",
    Change.STILL_FAILING: "still failing",
    Change.GOLDEN_CHANGED: "golden or inputs changed",
    Change.DRIFTED: "drifted",
    Change.FIXED: "fixed",
    Change.ADDED: "added",
    Change.IDENTICAL: "identical",
}
_OBJECTIONS = {
    Kind.GOLDEN_MOVED: ("1 golden moved beyond its old rule", "{} goldens moved beyond their old rules"),
    Kind.RULE_LOOSENED: ("1 rule got looser", "{} rules got looser"),
    Kind.UNMEASURED: ("1 change could not be measured", "{} changes could not be measured"),
}


def status_counts(cases: Iterable[CaseResult]) -> dict[Status, int]:
    counts = Counter(case.status for case in cases)
    return {status: counts[status] for status in STATUS_WORDS if counts[status]}


def objections_text(run: RunResult) -> str:
    """Says what happened to goldens and rules that a reviewer must know of, or nothing."""
    parts = [_OBJECTIONS[kind][count > 1].format(count) for kind, count in run.objections.items()]
    return listed(parts) + (" (accepted)" if run.accepted else "") if parts else ""


def headline(run: RunResult) -> str:
    counts = ", ".join(f"{count} {STATUS_WORDS[status]}" for status, count in status_counts(run.cases).items())
    return "; ".join(filter(None, [objections_text(run), counts or "no cases"]))


def consent_text(run: RunResult) -> str:
    return "If these changes to goldens and rules are meant, give diff --accept." * bool(
        run.objections and not run.accepted
    )


def needs_attention(case: CaseResult) -> bool:
    return case.status in (Status.FAIL, Status.ERROR)


def by_urgency(cases: Iterable[CaseResult]) -> list[CaseResult]:
    """Sorts failures first. Among passes, those with a warning, then those nearest to failing."""
    statuses, changes = list(STATUS_WORDS), [*CHANGE_WORDS, None]

    def urgency(case: CaseResult) -> tuple[int, int, bool, float]:
        return statuses.index(case.status), changes.index(case.change), not case.findings, -(case.tolerance_used or 0)

    return sorted(cases, key=urgency)


def by_change(cases: Iterable[CaseResult]) -> dict[Change, list[CaseResult]]:
    """Groups the cases by what became of them, which is known only if two trees were compared."""
    ordered = by_urgency(case for case in cases if case.change)
    return {change: group for change in CHANGE_WORDS if (group := [case for case in ordered if case.change is change])}


def kinds_text(case: CaseResult) -> str:
    return ", ".join(dict.fromkeys(finding.kind for finding in case.findings))


def share_text(share: float) -> str:
    """Words a share with enough digits that a small drift shows."""
    return f"{share:.0%}" if share >= 0.1 or not share else f"{share * 100:.2g}%"


def tolerance_text(case: CaseResult) -> str:
    before, now = case.tolerance_before, case.tolerance_used
    if before is not None and now is not None and before != now:
        return f"used {share_text(before)} of its tolerance before, {share_text(now)} now"
    if before and now is None:
        return f"used {share_text(before)} of its tolerance before"
    if now and before and case.change is Change.DRIFTED:
        return f"used {share_text(now)} of its tolerance, before and now"
    return f"used {share_text(now)} of its tolerance" if now else ""


def probe_cells(probe: Probe) -> dict[str, str]:
    """Says, for each group of variations, how many held, failed, were assumed or did not apply."""
    cells = {}
    for group in dict.fromkeys(each.group for each in probe.variations):
        own = [each for each in probe.variations if each.group == group]
        failed = "weak" if group == "rounding" else "failed"
        words = {"failed": failed, "held": "held", "assumed": "assumed", "inapplicable": "n/a"}
        counts = {word: sum(getattr(each, column) for each in own) for column, word in words.items()}
        cells[group] = ", ".join(f"{count} {word}" for word, count in counts.items() if count) or "-"
    if used := [share for share in probe.tolerance_by_seed if share is not None]:
        most = "over 100%" if None in probe.tolerance_by_seed else share_text(max(used))
        cells["tolerance used"] = f"{share_text(min(used))} to {most}" if most != share_text(min(used)) else most
    return cells


def score_text(case: CaseResult) -> str:
    if case.probe:
        return "; ".join(f"{heading}: {cell}" for heading, cell in probe_cells(case.probe).items())
    return str(case.mutation) if case.mutation and case.mutation.score is not None else ""


def timing_cells(timing: Timing) -> dict[str, str]:
    cells = {
        "median": duration(timing.median),
        "spread": share_text(timing.spread / timing.median if timing.median else 0),
        "GB/s": f"{timing.speed / 1e9:.{0 if timing.speed >= 1e10 else 2}f}",
        "of copy": share_text(timing.speed / timing.copy_speed if timing.copy_speed else 0),
    }
    return cells | ({"vs baseline": f"{timing.median / timing.baseline - 1:+.1%}"} if timing.baseline else {})


def timing_text(case: CaseResult) -> str:
    return ", ".join(f"{heading} {cell}" for heading, cell in timing_cells(case.timing).items()) if case.timing else ""


def margin_text(case: CaseResult) -> str:
    """Says how well a case or suite did, beyond its status."""
    return score_text(case) or timing_text(case) or tolerance_text(case)


def change_text(case: CaseResult) -> str:
    if case.change is Change.GOLDEN_CHANGED and case.status_before and case.status_before is not case.status:
        return f"{CHANGE_WORDS[case.change]}; {STATUS_WORDS[case.status_before]} before"
    return CHANGE_WORDS[case.change] if case.change else ""


def notes_tell_the_change(case: CaseResult) -> bool:
    return case.change in (Change.DRIFTED, Change.GOLDEN_CHANGED)


def case_lines(case: CaseResult) -> list[str]:
    """Returns the findings, and the command that shows them again."""
    return [
        *(f"{finding.kind}: {finding}" for finding in case.findings),
        *([f"rerun: {case.rerun}"] if case.rerun else []),
    ]


def circumstances(run: RunResult) -> dict[str, str]:
    """Says what was run or compared, where and how, by heading."""
    facts = {
        "Compared": " with ".join(run.compared) + (" (goldens and rules only; no output)" if run.goldens_only else ""),
        "Backend": run.backend + (f" ({run.device})" if run.backend and run.device else ""),
        "Shard": f"{run.shard.index} of {run.shard.count}" if run.shard else "",
        "Every rule replaced by": run.rule or "",
        "Checked with": ("compute-sanitizer" if run.sanitized else ""),
    }
    return {heading: text for heading, text in facts.items() if text}
