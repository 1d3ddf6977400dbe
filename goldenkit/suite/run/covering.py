"""Measures the coverage of a case, in a launch of its own that has no part in the verdict."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from goldenkit.check.runner import Runner
from goldenkit.core.coverage import FileCoverage, merged
from goldenkit.core.results import CaseResult, Status
from goldenkit.core.structs import replace
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import STANDARD_LAUNCHES, Watch
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import Job, RunOptions, TaskContext
from goldenkit.suite.run.tasks import runner_for
from goldenkit.workers.messages import Done
from goldenkit.workers.pool import Worker

_SLOWDOWN = 20  # of code that is not optimised


def lines_reached(runner: Runner, watch: Watch) -> tuple[FileCoverage, ...]:
    parts = list[FileCoverage]()
    for conditions in runner.in_each_configuration(replace(STANDARD_LAUNCHES[0], watch=watch)):
        runner.launch(conditions)
        parts += runner.readings.coverage
    return merged(parts)


class _Cover(Struct, frozen=True):
    watch: Watch

    def __call__(self, given: TaskContext) -> Done:
        runner = runner_for(given)
        with suppress(KernelFaultError):
            return Done(CaseResult(given.case.id, Status.PASS), answer=lines_reached(runner, self.watch))
        notes = ("its coverage ends where its kernel faulted",)
        return Done(CaseResult(given.case.id, Status.FAIL, notes=notes), answer=merged(runner.readings.coverage))


def cover_case(
    worker: Worker, case: Case, options: RunOptions, watch: Watch
) -> tuple[Sequence[FileCoverage], list[str]]:
    """Returns its coverage, and a note if that is not whole."""
    patient = replace(options, timeout=_SLOWDOWN * options.timeout)
    done = worker.perform(Job(case.module.path, case.id, patient, _Cover(watch)))
    causes = [finding.message.partition("\n")[0] for finding in done.result.findings]
    return done.answer or (), [*done.result.notes, *(f"its coverage was not measured: {cause}" for cause in causes)]
