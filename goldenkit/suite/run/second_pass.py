"""Checks on sim the cases that passed on a GPU, since a card shows a missing fence or barrier only by luck.

It writes nothing, and fails a case only for what sim itself finds. Anything else leaves the card's verdict as it is.
"""

from goldenkit.backends import unmet
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Status
from goldenkit.core.structs import replace
from goldenkit.store.directory import CaseDirectory
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import Job, RunOptions
from goldenkit.suite.run.tasks import judge_and_explain
from goldenkit.workers.pool import Worker

_MOST_BYTES = 16 << 20
_MOST_SECONDS = 3.0  # for each launch
_MEMORY_FAULTS_AND_BARRIERS = (Kind.OUT_OF_BOUNDS, Kind.MISALIGNED, Kind.UNINITIALISED, Kind.BARRIER)


def with_second_pass(worker: Worker, case: Case, first: CaseResult, options: RunOptions) -> CaseResult:
    """Adds what sim finds to the result of a case that passed. `worker` must serve nothing else."""
    assert options.second_backend
    if unmet(case.requires, options.second_backend):
        return _unchecked(first, "it requires a GPU")
    if _bytes_of(case, options) > _MOST_BYTES:
        return _unchecked(first, f"its tensors take more than {_MOST_BYTES >> 20} MiB")
    # Memory that a suite took from a GPU by itself would look to sim like a wild pointer.
    there = replace(options, backend=options.second_backend, hides_gpus=True, repeat=1, draw_passes=False)
    there = replace(
        there, store=replace(options.store, checks_freshness=False), timeout=min(options.timeout, _MOST_SECONDS)
    )
    done = worker.perform(Job(case.module.path, case.id, there, judge_and_explain))
    second = done.result
    if second.status is Status.PASS:
        return replace(first, notes=tuple(dict.fromkeys([*first.notes, *second.notes])), checked_on_sim=True)
    if second.has(*_MEMORY_FAULTS_AND_BARRIERS) or (second.has(Kind.RACE) and done.answer):
        notes = (*first.notes, "it passed on the GPU, whose output is the one stored, and failed on sim")
        outputs = tuple(replace(output, tolerance_used=None) for output in first.outputs)
        return replace(
            first, status=Status.FAIL, findings=second.findings, notes=notes, outputs=outputs, checked_on_sim=True
        )
    if second.has(Kind.TIMEOUT):
        return _unchecked(first, f"a launch takes more than {there.timeout:g} s there")
    return _unchecked(first, f"it ends there with a finding of kind {second.findings[0].kind}; --backend sim shows it")


def _bytes_of(case: Case, options: RunOptions) -> int:
    """Returns the size of a case's inputs and goldens, without reading them."""
    directories = (CaseDirectory(root / case.id) for root in (options.store.root, options.out))
    return max(
        sum(path.stat().st_size for path in each.given_files() if path.exists() and ".limits." not in path.name)
        for each in directories
    )


def _unchecked(result: CaseResult, reason: str) -> CaseResult:
    return replace(result, notes=(*result.notes, f"not checked on sim, as {reason}"), checked_on_sim=False)
