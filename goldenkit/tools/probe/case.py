"""Probes one case, and words what was found as its result."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Probe, Status, Tried
from goldenkit.core.structs import replace
from goldenkit.core.words import listed
from goldenkit.store.directory import CaseDirectory
from goldenkit.suite.case import Case
from goldenkit.suite.goldens.generate import stored_seed
from goldenkit.suite.run.jobs import Job
from goldenkit.suite.run.supervisor import located, skipped
from goldenkit.tools.probe.attempts import Attempts, ProbeOptions
from goldenkit.tools.probe.overflow import Overflows
from goldenkit.tools.probe.plan import Plan
from goldenkit.tools.probe.tasks import OwnData, Survey, survey_case
from goldenkit.workers.pool import Worker

SEARCH_SECONDS = 10.0

_VARIED = ("sizes", "values", "padding")


def seconds_for_each(cases: Sequence[Case], seconds: float) -> dict[str, float]:
    """Shares an operation's time to search among its cases."""
    counts = Counter((case.suite, type(case.operation)) for case in cases)
    return {case.id: seconds / counts[case.suite, type(case.operation)] for case in cases}


def probe_case(worker: Worker, case: Case, options: ProbeOptions, seconds: float) -> CaseResult:
    if skip := skipped(case, options.run.backend):
        return skip
    started, seed = time.monotonic(), stored_seed(CaseDirectory(options.run.store.root / case.id))
    job = Job(case.module.path, case.id, options.run, survey_case, set_up=OwnData(seed))
    done = worker.perform(job)
    if not isinstance(done.answer, Survey):
        result = located(worker, job, done)
        result = replace(result, notes=(*result.notes, "the case itself does not pass, so no variation was tried"))
    else:
        attempts = Attempts(case, options, worker, done.answer)
        plan = Plan(attempts)
        plan.carry_out(seconds)
        result = _concluded(done.result, attempts, plan, _overflows(attempts, plan))
    return replace(result, seconds=time.monotonic() - started)


def _overflows(attempts: Attempts, plan: Plan) -> Overflows:
    overflows = Overflows(attempts, attempts.options.observer or "", plan.known)
    for field in attempts.survey.fields:
        if field.is_size and attempts.options.observer:
            overflows.look(field)
    return overflows


def _concluded(own: CaseResult, attempts: Attempts, plan: Plan, overflows: Overflows) -> CaseResult:
    findings, notes, outputs, waivers = list[Finding](), [*own.notes, *plan.notes], own.outputs, attempts.survey.waivers
    for number, failure in enumerate(plan.failures, 1):
        diagnosis = attempts.diagnose(failure.smallest)
        lines = (
            "The smallest such case, to add to the suite:",
            *(f"  {line}" for line in attempts.written(failure.smallest.variation)),
        )
        lines += (
            "If the kernel does not promise that, say so on the operation:",
            f"  {waivers.including(failure.waivers)}",
        )
        findings += [Finding(Kind.COUNTEREXAMPLE, failure.what, lines), *diagnosis.findings]
        notes += diagnosis.notes
        outputs = (
            *(outputs if number > 1 else ()),
            *(replace(each, counterexample=number) for each in diagnosis.outputs),
        )
    findings += overflows.findings
    notes += overflows.notes
    entries = [*(failure.waivers for failure in plan.failures), *([entry] for entry in overflows.entries)]
    every = waivers.including(entry for each in entries for entry in each)
    if len(entries) > 1:
        notes.append(f"this would waive all of its failures: {every}")
    for alignment in sorted(set(plan.alignments.values())):
        needy = [name for name, needed in plan.alignments.items() if needed == alignment]
        notes.append(f"{listed(needy)} must be aligned to {alignment} bytes")
    findings += [*own.findings, *_rounding(attempts), *_flaking(plan)]
    tried = tuple(attempts.tried.values())
    status = Status.FAIL if entries else Status.PASS
    if not any(each.held or each.failed for each in tried if each.group in _VARIED) and not entries:
        status, reasons = (
            Status.ERROR,
            dict.fromkeys(each.reason for each in tried if each.reason and each.group in _VARIED),
        )
        message = "no variation applies to it. Make the operation a dataclass of its sizes, or assume less."
        findings.insert(0, Finding(Kind.UNPROBED, message, tuple(reasons)[:5]))
    if status is not Status.PASS:
        outputs = tuple(replace(output, tolerance_used=None) for output in outputs)
    summary = Probe(attempts.options.seed, tried, tuple(plan.tolerance_by_seed), str(every) if entries else None)
    return replace(
        own, status=status, findings=tuple(findings), notes=tuple(dict.fromkeys(notes)), outputs=outputs, probe=summary
    )


def _rounding(attempts: Attempts) -> Iterator[Finding]:
    waivers = attempts.survey.waivers
    for name, error in attempts.survey.errors.items():
        if (share := error.one_step) is None:
            continue
        assumed, many = waivers.cover("rounding"), error.rounds_elsewhere
        attempts.tried["rounding", name] = Tried(
            "rounding", name, int(not (assumed or many)), int(many and not assumed), int(assumed)
        )
        if many and not assumed:
            message = (
                f"{name}: {share:.0%} of its elements are one step from the golden, so the kernel and the reference "
                "round at different places. If that is meant, round there in golden() too, or say so on the operation:"
            )
            yield Finding(Kind.WEAK, message, (str(waivers.including(["rounding"])),), name)


def _flaking(plan: Plan) -> Iterator[Finding]:
    broken = plan.tolerance_by_seed.count(None)
    if broken and not any("seeds" in failure.waivers for failure in plan.failures):
        seeds = f"{broken} of {len(plan.tolerance_by_seed)} other seeds"
        yield Finding(
            Kind.WEAK,
            f"it passes by luck: {seeds} break its rule, though only by rounding. Name no rule, or add an atol.",
        )
