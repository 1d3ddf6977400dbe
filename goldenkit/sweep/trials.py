"""Runs the examples of one space, and remembers how they went."""

import time
from collections import Counter
from dataclasses import dataclass, replace

from goldenkit.core.files import digest
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Status
from goldenkit.goldens.generate import DEFAULT_SEED
from goldenkit.run.supervisor import skipped
from goldenkit.run.tasks import judge_fully, judge_quickly, rig_for
from goldenkit.suite.case import Case
from goldenkit.sweep.space import Point, RefusedError, Space, Variant
from goldenkit.workers.lanes import Lane
from goldenkit.workers.messages import Assignment, Done, Job, RunOptions

# While shrinking a hang, a launch gets this many seconds, plus this many times the slowest passing example's.
_PATIENCE, _SLOWDOWN = 0.5, 3
_REPEATS = 8


def judge_fresh(given: Assignment) -> Done:
    """Judges a case in the worker, from data that never reaches a disk."""
    return judge_quickly(rig_for(given, given.case.reference(given.case.draw_inputs(DEFAULT_SEED))))


@dataclass(frozen=True)
class Example:
    point: Point
    case: Case
    job: Job
    result: CaseResult


class Trials:
    def __init__(self, space: Space, seed: int, options: RunOptions, lane: Lane) -> None:
        self._space, self._seed, self._options, self._lane = space, seed, options, lane
        self._slowest = 0.0
        self._attempts: Counter[Point] = Counter()
        self.failures: dict[Point, Example] = {}  # in the order found
        self.errors: list[Example] = []
        self.refusals: Counter[str] = Counter()  # by reason
        self._dead_ends: set[Point] = set()

    def try_once(self, point: Point) -> Example | None:
        """Runs a point on data that it has not had yet. Returns None if it makes no case for this backend."""
        base = self._space.bases[point[-1]]
        self._attempts[point] += 1
        variant = Variant(point[:-1], f"sweep_{digest(repr((self._seed, base.id, point, self._attempts[point])))[:8]}")
        try:
            case = variant(base)
        except RefusedError as error:
            self.refusals[str(error)] += 1
            return None
        if skip := skipped(case, self._options.backend):
            self.refusals[f"it {skip.findings[0].message}"] += 1
            return None
        job = Job(base.module.path, base.id, self._options, judge_fully, variant)
        timeout = self._options.timeout
        if any(failure.result.findings[-1].kind == Kind.TIMEOUT for failure in self.failures.values()):
            timeout = min(timeout, _PATIENCE + _SLOWDOWN * self._slowest)
        started = time.monotonic()
        done = self._lane.perform(replace(job, task=judge_fresh, options=replace(self._options, timeout=timeout)))
        example = Example(point, case, job, done.result)
        if done.result.status is Status.PASS:
            self._slowest = max(self._slowest, time.monotonic() - started)
        elif done.result.status is Status.FAIL:
            self.failures.setdefault(point, example)
        else:
            self.errors.append(example)
        return example

    def depends_on_data(self, point: Point) -> bool:
        """Tells whether a failing point passes on another seed."""
        # Repeating these costs seconds each time.
        if self.failures[point].result.findings[-1].kind in (Kind.TIMEOUT, Kind.CRASH):
            return False
        repeats = (self.try_once(point) for _ in range(_REPEATS))
        return any(example and example.result.status is Status.PASS for example in repeats)

    def fails(self, point: Point, seeds: int) -> bool:
        """Tells whether a point fails on any of that many seeds."""
        while point not in self.failures and point not in self._dead_ends and self._attempts[point] < seeds:
            example = self.try_once(point)
            if example is None or example.result.status is Status.ERROR:
                self._dead_ends.add(point)
        return point in self.failures
