"""Measures the coverage of a case, in a launch of its own that has no part in the verdict."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from goldenkit.backends.conditions import STANDARD_LAUNCHES, Watch
from goldenkit.backends.interface import KernelFaultError
from goldenkit.core.coverage import FileCoverage, merged
from goldenkit.core.results import CaseResult, Status
from goldenkit.run.rig import Rig
from goldenkit.run.tasks import rig_for
from goldenkit.suite.case import Case
from goldenkit.workers.lanes import Lane
from goldenkit.workers.messages import Assignment, Done, Job, RunOptions

_SLOWDOWN = 20  # of code that is not optimised


def lines_reached(rig: Rig, watch: Watch) -> tuple[FileCoverage, ...]:
    parts = list[FileCoverage]()
    for conditions in rig.in_each_configuration(replace(STANDARD_LAUNCHES[0], watch=watch)):
        rig.launch(conditions)
        parts += rig.readings.coverage
    return merged(parts)


class _Cover(Struct, frozen=True):
    watch: Watch

    def __call__(self, given: Assignment) -> Done:
        rig = rig_for(given)
        with suppress(KernelFaultError):
            return Done(CaseResult(given.case.id, Status.PASS), answer=lines_reached(rig, self.watch))
        notes = ("its coverage ends where its kernel faulted",)
        return Done(CaseResult(given.case.id, Status.FAIL, notes=notes), answer=merged(rig.readings.coverage))


def cover_case(lane: Lane, case: Case, options: RunOptions, watch: Watch) -> tuple[Sequence[FileCoverage], list[str]]:
    """Returns its coverage, and a note if that is not whole."""
    patient = replace(options, timeout=_SLOWDOWN * options.timeout)
    done = lane.perform(Job(case.module.path, case.id, patient, _Cover(watch)))
    causes = [finding.message.partition("\n")[0] for finding in done.result.findings]
    return done.answer or (), [*done.result.notes, *(f"its coverage was not measured: {cause}" for cause in causes)]
