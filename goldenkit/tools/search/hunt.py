"""Looks for a failing point with Hypothesis, and shrinks it. Both `probe` and `sweep` search this way."""

import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import hypothesis
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import Flaky
from msgspec import Struct

from goldenkit.core.cache import entry_folder
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Status
from goldenkit.suite.run.jobs import Job
from goldenkit.tools.search.edges import Point

_REPEATS = 8


class Example(Struct, frozen=True):
    point: Point
    job: Job
    result: CaseResult


class Examples:
    """`run` judges a point on the data of a numbered attempt, or returns the reason why it makes no case."""

    def __init__(self, run: Callable[[Point, int], Example | str]) -> None:
        self._run = run
        self._attempts: Counter[Point] = Counter()
        self.failures: dict[Point, Example] = {}  # in the order found
        self.errors: list[Example] = []
        self.refusals: Counter[str] = Counter()  # by reason
        self._dead_ends: set[Point] = set()

    def try_once(self, point: Point) -> Example | None:
        """Runs a point on data that it has not had yet. Returns None if it makes no case."""
        self._attempts[point] += 1
        if isinstance(example := self._run(point, self._attempts[point]), str):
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


_MOST_ERRORS = 10
_MOST_REFUSALS_IN_A_ROW = 500
_LOWEST_PLACES = 4


class Budget(Struct, frozen=True):
    examples: int | None
    seconds: float | None
    seconds_to_shrink: int = 120
    seeds_to_polish: int = 32  # a fault that depends on the data, such as a tie, shows less often in a small case


class _Over(BaseException):
    """Ends the search. It is no Exception, which Hypothesis would take for a failing example."""


class _FailedError(Exception):
    pass


class Search:
    def __init__(self, examples: Examples, budget: Budget, advance: Callable[[str], object] = len) -> None:
        self._examples, self._budget, self._advance = examples, budget, advance
        self._deadline = time.monotonic() + (budget.seconds or math.inf)
        self._refusals_in_a_row = 0
        self.examples = 0  # before any shrinking
        self.cut_short = ""  # why it ended early, if it did

    def run(self, points: st.SearchStrategy[Point], seed: int) -> None:
        """Searches and shrinks, and leaves what it finds in the Examples."""
        set_hypothesis_home_dir(entry_folder(["hypothesis"]))

        @hypothesis.seed(seed)
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=10**9,
            database=None,
            deadline=None,
            phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
            suppress_health_check=list(hypothesis.HealthCheck),
            report_multiple_bugs=False,
            verbosity=hypothesis.Verbosity.quiet,
        )
        # Hypothesis never repeats an example. The second argument lets it come back to a point, for fresh data.
        @hypothesis.given(points, st.integers(0, 2**32))
        def never_fails(point: Point, _: int) -> None:
            if self._shrink(point, 1) if self._examples.failures else self._explore(point):
                raise _FailedError

        with suppress(_Over):
            # A point that passed on one seed may fail on the next.
            with suppress(_FailedError, Flaky):
                never_fails()
            self._polish()

    def shrink(self) -> None:
        """Looks only for failures that are smaller than those which the Examples hold."""
        self._deadline = time.monotonic() + self._budget.seconds_to_shrink
        with suppress(_Over):
            self._polish()

    def _explore(self, point: Point) -> bool:
        if self.examples == self._budget.examples or (self.examples and time.monotonic() > self._deadline):
            raise _Over
        if len(self._examples.errors) == _MOST_ERRORS:
            self._stop(f"stopped after {_MOST_ERRORS} examples with no verdict")
        if self._examples.try_once(point):
            self.examples += 1
            self._refusals_in_a_row = 0
            self._advance("")
        else:
            self._refusals_in_a_row += 1
            if self._refusals_in_a_row == _MOST_REFUSALS_IN_A_ROW:
                self._stop(f"stopped after {_MOST_REFUSALS_IN_A_ROW} combinations in a row were refused")
        if self._examples.failures:
            self._deadline = time.monotonic() + self._budget.seconds_to_shrink
        return bool(self._examples.failures)

    def _shrink(self, point: Point, seeds: int) -> bool:
        if time.monotonic() > self._deadline:
            self._stop(f"shrinking stopped after {self._budget.seconds_to_shrink} s, so a smaller case may fail too")
        return self._examples.fails(point, seeds)

    def _polish(self) -> None:
        """Hypothesis takes a point that passed once for passing. This tries the next smaller ones on many seeds."""
        seeds = 1
        while self._examples.failures:
            best = min(self._examples.failures)
            if seeds < self._budget.seeds_to_polish and self._examples.depends_on_data(best):
                seeds = self._budget.seeds_to_polish
            smaller = [
                (*best[:axis], lower, *best[axis + 1 :])
                for axis, place in enumerate(best)
                for lower in sorted({*range(_LOWEST_PLACES), place // 2, place - 1})
                if 0 <= lower < place
            ]
            if not any(self._shrink(point, seeds) for point in smaller):
                return

    def _stop(self, why: str) -> None:
        self.cut_short = why
        raise _Over
