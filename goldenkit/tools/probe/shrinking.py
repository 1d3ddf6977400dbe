"""Lets the search of `sweep` combine the variations of a case, and shrink one that fails."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from goldenkit.core.structs import replace
from goldenkit.tools.probe.attempts import Attempt, Attempts
from goldenkit.tools.probe.budget import BudgetSpentError
from goldenkit.tools.probe.fields import FieldPath, Number
from goldenkit.tools.probe.tasks import Try
from goldenkit.tools.probe.values import ValueChange
from goldenkit.tools.search.edges import Point, points
from goldenkit.tools.search.hunt import Budget, Example, Examples, Search

_MOST_SECONDS_TO_SHRINK, _SHARE_TO_SHRINK = 15, 0.1


class Combinations(Examples):
    """A point has a place among the values of each field, and then one among the changes."""

    def __init__(
        self, attempts: Attempts, axes: Mapping[FieldPath, Sequence[Number]], changes: Sequence[ValueChange | None]
    ) -> None:
        super().__init__(self._judge)
        self._sender, self._axes, self._changes = attempts, axes, changes
        self._failed: dict[Point, Attempt] = {}
        self._seconds_to_shrink = math.ceil(min(_MOST_SECONDS_TO_SHRINK, _SHARE_TO_SHRINK * attempts.budget.left))
        self.judged = 0

    def _judge(self, point: Point, attempt: int) -> Example | str:
        numbers = {place: values[at] for (place, values), at in zip(self._axes.items(), point, strict=False)}
        made = self._sender.make(numbers, self._changes[point[-1]], attempt)
        self.judged += made.held or made.failed
        return self._example(point, made) if made.held or made.failed else made.result.findings[0].message

    def search(self, seconds: float, seed: int) -> tuple[Attempt, ValueChange | None] | None:
        """Returns the smallest failure that it finds, with its change of values."""
        search = Search(self, Budget(None, seconds, self._seconds_to_shrink, seeds_to_polish=1))
        with suppress(BudgetSpentError):
            search.run(points(list(self._axes.values()), len(self._changes)), seed)
        return (self._failed[min(self.failures)], self._changes[min(self.failures)[-1]]) if self.failures else None

    def shrunk(self, failure: Attempt) -> Attempt:
        """Shrinks a failure that has the first change, and whose numbers are all on the axes."""
        numbers = {field.place: field.value for field in self._sender.survey.fields} | dict(failure.variation.numbers)
        point = (*(values.index(numbers[place]) for place, values in self._axes.items()), 0)
        self.failures[point] = self._example(point, failure)
        with suppress(BudgetSpentError):
            Search(self, Budget(None, None, self._seconds_to_shrink, seeds_to_polish=1)).shrink()
        return self._failed[min(self.failures)]

    def _example(self, point: Point, made: Attempt) -> Example:
        if made.failed:
            self._failed.setdefault(point, made)
        return Example(point, self._sender.job(made.variation, Try()), made.result)


def with_fewest_edits(attempts: Attempts, failure: Attempt) -> Attempt:
    while len(edits := failure.variation.edits) > 1 and attempts.budget.left > attempts.longest:
        halves = (edits[: len(edits) // 2], edits[len(edits) // 2 :])
        tries = (attempts.judge(replace(failure.variation, edits=half)) for half in halves)
        if not (smaller := next((attempt for attempt in tries if attempt.failed), None)):
            break
        failure = smaller
    return failure
