"""The time that probing may take. Compiling does not count, since a cache spares it the next time."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from goldenkit.core.errors import UnstoppableError
from goldenkit.core.words import listed

Stage: TypeAlias = tuple[str, Callable[[], object]]  # words for some variations, and what tries them

_FEWEST_SHARES = 4


class BudgetSpentError(UnstoppableError):
    pass


class Budget:
    def __init__(self, seconds: float, compiling: Callable[[], float]) -> None:
        """`compiling` returns the seconds that compilers have taken so far."""
        self.seconds, self._compiling = seconds, compiling
        self._start = time.monotonic() - compiling()

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._compiling() - self._start)

    def require_some(self) -> None:
        if self.left <= 0:
            raise BudgetSpentError

    def spend_on(self, stages: Sequence[Stage]) -> list[str]:
        """Goes through the stages while it lasts. Returns a note on those that it did not finish, if there are any."""
        for number, (_, stage) in enumerate(stages):
            try:
                stage()
            except BudgetSpentError:
                return [f"not reached within --budget: {listed(dict.fromkeys(name for name, _ in stages[number:]))}"]
        return []


class Shares:
    """Shares the seconds of each operation among its cases. What one leaves goes to the later ones."""

    def __init__(self, operations: Iterable[Hashable], seconds: float) -> None:
        """`operations` has that of each case."""
        self._seconds, self._waiting, self._lock = seconds, Counter(operations), threading.Lock()
        self._left = dict.fromkeys(self._waiting, seconds)

    @contextmanager
    def taken(self, operation: Hashable, compiling: Callable[[], float]) -> Iterator[Budget]:
        """Among very many cases, it is better to probe a few well than to give each the same first variations."""
        with self._lock:
            left, waiting = max(self._left[operation], 0.0), max(self._waiting[operation], 1)
            share = min(left, max(left / waiting, self._seconds / _FEWEST_SHARES))
            self._left[operation] -= share
            self._waiting[operation] -= 1
        budget = Budget(share, compiling)
        try:
            yield budget
        finally:
            with self._lock:
                self._left[operation] += budget.left
