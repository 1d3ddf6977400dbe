"""Probes the cases of suites, and words what was found as their results."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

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
from goldenkit.tools.probe.budget import Budget, Shares
from goldenkit.tools.probe.plan import Plan
from goldenkit.tools.probe.tasks import OwnData, Survey, survey_case
from goldenkit.workers.pool import Worker

SEARCH_SECONDS = 10.0

_VARIED = ("sizes", "choices", "values", "padding")
_LEAST_BUDGET = 0.05  # of an operation's, below which another of its cases is not begun


class Prober:
    def __init__(
        self,
        cases: Sequence[Case],
        options: ProbeOptions,
        seconds: float,
        tell: Callable[[str, Finding], None] = lambda *_: None,
    ) -> None:
        """`seconds` are for the search of each operation. `tell` hears of each failure at once, with its case's id."""
        self.options, self._seconds, self._tell = options, seconds, tell
        self._counts = Counter(map(_operation_of, cases))
        self._shares = Shares(self._counts.elements(), options.budget)
        self._begun: dict[str, tuple[CaseResult, Attempts, Plan]] = {}  # by id

    def so_far(self, case_id: str) -> CaseResult | None:
        """Returns the result of a case that was interrupted, if it had failed by then."""
        if case_id not in self._begun or not self._begun[case_id][2].failures:
            return None
        result = _concluded(*self._begun[case_id])
        return replace(result, notes=(*result.notes, "it was interrupted, so other variations may fail too"))

    def seconds_for(self, case: Case) -> float:
        return self._seconds / self._counts[_operation_of(case)]

    def probe(self, worker: Worker, case: Case) -> CaseResult:
        started = time.monotonic()
        with self._shares.taken(_operation_of(case), lambda: worker.compiling_seconds) as budget:
            result = skipped(case, self.options.run.backend) or self._probe(worker, case, budget)
        return replace(result, seconds=time.monotonic() - started)

    def _probe(self, worker: Worker, case: Case, budget: Budget) -> CaseResult:
        options = self.options
        if budget.left < _LEAST_BUDGET * options.budget:
            reason = "not reached, since other cases of its operation had spent --budget"
            return CaseResult(case.id, Status.SKIP, (Finding(Kind.SKIPPED, reason),))
        seed = stored_seed(CaseDirectory(options.run.store.root / case.id))
        done = worker.perform(job := Job(case.module.path, case.id, options.run, survey_case, set_up=OwnData(seed)))
        if not isinstance(done.answer, Survey):
            result = located(worker, job, done)
            return replace(result, notes=(*result.notes, "the case itself does not pass, so no variation was tried"))
        plan = Plan(attempts := Attempts(case, options, worker, done.answer, budget), partial(self._tell, case.id))
        self._begun[case.id] = done.result, attempts, plan
        plan.carry_out(self.seconds_for(case))
        return _concluded(done.result, attempts, plan)


def _operation_of(case: Case) -> tuple[str, type]:
    return case.suite, type(case.operation)


def _concluded(own: CaseResult, attempts: Attempts, plan: Plan) -> CaseResult:
    findings, notes, survey = list[Finding](), [*own.notes, *plan.notes], attempts.survey
    failures = plan.failures.in_order
    examples = enumerate((each for each in failures if each.headline.kind is Kind.COUNTEREXAMPLE), 1)
    outputs = tuple(replace(output, counterexample=number) for number, each in examples for output in each.outputs)
    outputs = outputs or own.outputs
    for failure in failures:
        remedy = "Compute it in 64 bits. " if failure.headline.kind is Kind.OVERFLOW else ""
        advice = f"{remedy}If the kernel does not promise that, say so on the operation:"
        lines = (*failure.headline.details, advice, f"  {survey.waivers.including(_joined(failure.waivers, survey))}")
        findings += [replace(failure.headline, message=failure.message, details=lines), *failure.diagnosis]
    every = survey.waivers.including(_joined(plan.failures.waivers, survey))
    if len(failures) > 1:
        notes.append(f"this would waive all of its failures: {every}")
    if not any(failure.headline.kind is Kind.OVERFLOW for failure in failures):
        notes += [note for _, note in sorted(plan.excuses)[:1]]
    for alignment in sorted(set(plan.alignments.values())):
        needy = [name for name, needed in plan.alignments.items() if needed == alignment]
        notes.append(f"{listed(needy)} must be aligned to {alignment} bytes")
    findings += [*own.findings, *_rounding(attempts), *_flaking(plan), *_views(attempts, plan)]
    tried, status = tuple(attempts.tried.values()), Status.FAIL if failures else Status.PASS
    if not any(each.held or each.failed for each in tried if each.group in _VARIED) and not failures:
        reasons = dict.fromkeys(each.reason for each in tried if each.reason and each.group in _VARIED)
        message = "no variation applies to it. Make the operation a dataclass of its sizes, or assume less."
        if attempts.budget.left <= 0:
            message = "no variation was reached. Make the case smaller, or give a larger --budget."
        status, findings[:0] = Status.ERROR, [Finding(Kind.UNPROBED, message, tuple(reasons)[:5])]
    if status is not Status.PASS:
        outputs = tuple(replace(output, tolerance_used=None) for output in outputs)
    summary = Probe(attempts.options.seed, tried, tuple(plan.tolerance_by_seed), str(every) if failures else None)
    return replace(
        own, status=status, findings=tuple(findings), notes=tuple(dict.fromkeys(notes)), outputs=outputs, probe=summary
    )


def _joined(entries: Sequence[str], survey: Survey) -> Iterable[str]:
    """Writes "nan" in place of "nan in x" and so on, where every input that can hold one has such an entry."""
    names: dict[str, set[str]] = defaultdict(set)
    for change in survey.changes:
        names[change.kind].update(f"{change.kind} in {name}" for name in change.inputs)
    whole = {each: kind for kind, own in names.items() if kind in entries or own.issubset(entries) for each in own}
    return (whole.get(entry, entry) for entry in entries)


def _rounding(attempts: Attempts) -> Iterator[Finding]:
    waivers = attempts.survey.waivers
    for name, error in attempts.survey.errors.items():
        if not error.compared:
            continue
        assumed, many = waivers.cover("rounding"), error.rounds_elsewhere
        attempts.tried["rounding", name] = Tried(
            "rounding", name, int(not (assumed or many)), int(many and not assumed), int(assumed)
        )
        if many and not assumed:
            message = (
                f"{name}: {error.one_step / error.compared:.0%} of its elements are one step from the golden, so the "
                "kernel and the reference round at different places. If that is meant, round there in golden() too, "
                "or say so on the operation:"
            )
            yield Finding(Kind.WEAK, message, (str(waivers.including(["rounding"])),), name)


def _flaking(plan: Plan) -> Iterator[Finding]:
    broken = plan.tolerance_by_seed.count(None)
    if broken and "seeds" not in plan.failures.waivers:
        seeds = f"{broken} of {len(plan.tolerance_by_seed)} other seeds"
        yield Finding(
            Kind.WEAK,
            f"it passes by luck: {seeds} break its rule, though only by rounding. Name no rule, or add an atol.",
        )


def _views(attempts: Attempts, plan: Plan) -> Iterator[Finding]:
    if names := [*dict.fromkeys(plan.need_dense)]:
        message = (
            f"it is wrong, with no error, if {listed(names, 'or')} is a slice or a transpose. Have the wrapper refuse "
            "or copy such a tensor, or say so on the operation:"
        )
        waivers = attempts.survey.waivers.including(f"layouts in {name}" for name in names)
        yield Finding(Kind.WEAK, message, (str(waivers),))
