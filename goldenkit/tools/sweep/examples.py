"""Runs the examples of one space."""

import time

from goldenkit.core.digests import digest
from goldenkit.core.hangs import seconds_until_hang
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Status
from goldenkit.core.structs import replace
from goldenkit.suite.goldens.generate import DEFAULT_SEED
from goldenkit.suite.run.jobs import Job, RunOptions, TaskContext
from goldenkit.suite.run.supervisor import skipped
from goldenkit.suite.run.tasks import FreshData, judge_fully, judge_quickly
from goldenkit.tools.search.edges import Point
from goldenkit.tools.search.hunt import Example, Examples
from goldenkit.tools.search.ranges import RefusedError
from goldenkit.tools.sweep.space import Space, Variant
from goldenkit.workers.messages import Done
from goldenkit.workers.pool import Worker


def judge_fresh(given: TaskContext) -> Done:
    """Judges a case in the worker, from data that never reaches a disk. It answers with the names of its snapshots."""
    runner = FreshData(DEFAULT_SEED)(given)
    return replace(judge_quickly(runner), answer=runner.tensors.snapshots)


class SpaceExamples(Examples):
    """A point's last place is the number of the case that gives the fields without a range."""

    def __init__(self, space: Space, seed: int, options: RunOptions, worker: Worker) -> None:
        super().__init__(self._judge)
        self._space, self._seed, self._options, self._lane = space, seed, options, worker
        self._slowest = 0.0
        self.tightest: CaseResult | None = None  # the passing example that used the most of its tolerance
        self.snapshots: set[str] = set()  # the outputs that had no reference

    def _judge(self, point: Point, attempt: int) -> Example | str:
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
            timeout = min(timeout, seconds_until_hang(self._slowest, spare=0.5))
        started = time.monotonic()
        done = self._lane.perform(replace(job, task=judge_fresh, options=replace(self._options, timeout=timeout)))
        self.snapshots.update(done.answer or ())
        if done.result.status is Status.PASS:
            self._slowest = max(self._slowest, time.monotonic() - started)
            self.tightest = max(self.tightest or done.result, done.result, key=lambda each: each.tolerance_used or 0.0)
        return Example(point, job, done.result)
