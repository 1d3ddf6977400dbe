"""Runs the examples of one search, and remembers how they went."""

from abc import ABC, abstractmethod
from collections import Counter
from typing import TypeAlias

from msgspec import Struct

from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Status
from goldenkit.workers.messages import Job

# A place along each axis of a search. Less is simpler.
Point: TypeAlias = tuple[int, ...]

_REPEATS = 8


class Example(Struct, frozen=True):
    point: Point
    job: Job
    result: CaseResult


class Trials(ABC):
    def __init__(self) -> None:
        self._attempts: Counter[Point] = Counter()
        self.failures: dict[Point, Example] = {}  # in the order found
        self.errors: list[Example] = []
        self.refusals: Counter[str] = Counter()  # by reason
        self._dead_ends: set[Point] = set()

    @abstractmethod
    def run(self, point: Point, attempt: int) -> Example | str:
        """Judges a point on the data of that attempt, or returns the reason why it makes no case."""

    def try_once(self, point: Point) -> Example | None:
        """Runs a point on data that it has not had yet. Returns None if it makes no case."""
        self._attempts[point] += 1
        if isinstance(example := self.run(point, self._attempts[point]), str):
            self.refusals[example] += 1
            return None
        if example.result.status is Status.FAIL:
            self.failures.setdefault(point, example)
        elif example.result.status is not Status.PASS:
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
