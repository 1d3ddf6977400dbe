"""Runs the examples of one space."""

import time

from msgspec.structs import replace

from goldenkit.core.files import digest
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Status
from goldenkit.goldens.generate import DEFAULT_SEED
from goldenkit.run.supervisor import skipped
from goldenkit.run.tasks import FreshData, judge_fully, judge_quickly
from goldenkit.search.ranges import RefusedError
from goldenkit.search.trials import Example, Point, Trials
from goldenkit.sweep.space import Space, Variant
from goldenkit.workers.lanes import Lane
from goldenkit.workers.messages import Assignment, Done, Job, RunOptions

# While shrinking a hang, a launch gets this many seconds, plus this many times the slowest passing example's.
_PATIENCE, _SLOWDOWN = 0.5, 3


def judge_fresh(given: Assignment) -> Done:
    """Judges a case in the worker, from data that never reaches a disk. It answers with the names of its snapshots."""
    rig = FreshData(DEFAULT_SEED)(given)
    return replace(judge_quickly(rig), answer=rig.tensors.snapshots)


class SpaceTrials(Trials):
    """A point's last place is the number of the case that gives the fields without a range."""

    def __init__(self, space: Space, seed: int, options: RunOptions, lane: Lane) -> None:
        super().__init__()
        self._space, self._seed, self._options, self._lane = space, seed, options, lane
        self._slowest = 0.0
        self.tightest: CaseResult | None = None  # the passing example that used the most of its tolerance
        self.snapshots: set[str] = set()  # the outputs that had no reference

    def run(self, point: Point, attempt: int) -> Example | str:
        base = self._space.bases[point[-1]]
        variant = Variant(point[:-1], f"sweep_{digest(repr((self._seed, base.id, point, attempt)))[:8]}")
        try:
            case = variant(base)
        except RefusedError as error:
            return str(error)
        if skip := skipped(case, self._options.backend):
            return f"it {skip.findings[0].message}"
        job = Job(base.module.path, base.id, self._options, judge_fully, variant)
        timeout = self._options.timeout
        if any(failure.result.has(Kind.TIMEOUT) for failure in self.failures.values()):
            timeout = min(timeout, _PATIENCE + _SLOWDOWN * self._slowest)
        started = time.monotonic()
        done = self._lane.perform(replace(job, task=judge_fresh, options=replace(self._options, timeout=timeout)))
        self.snapshots.update(done.answer or ())
        if done.result.status is Status.PASS:
            self._slowest = max(self._slowest, time.monotonic() - started)
            self.tightest = max(self.tightest or done.result, done.result, key=lambda each: each.tolerance_used or 0.0)
        return Example(point, job, done.result)
