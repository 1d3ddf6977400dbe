"""Shares out the configurations of autotuned kernels among the tests that reach them. Compiling them is the main cost.

Each test's own assertions judge the next configuration in turn. The first few tests of a function also hold to that
one those which no process has tried yet. A short list is tried afresh by each function.
"""

from collections.abc import Callable, Sequence

from goldenkit.attach.command.exchange import marker

_SPREAD = 4  # tests of a function
_SHORT_LIST = 6


class Sharing:
    def __init__(self, known: Callable[[], dict[str, bool]]) -> None:
        """`known` returns the present run's configurations, with whether each was tried."""
        self._known = known
        self._keys: dict[str, tuple[str, ...]] = {}
        self.function, self.place, self.siblings = "", 0, 1  # of the present test
        self.holds_others = True

    def share(self, kernel: str, choices: Sequence[str]) -> tuple[int, Sequence[int]]:
        """`kernel` tells it from others of its name."""
        spread, known = min(self.siblings, _SPREAD), self._known()
        for choice in choices:
            known.setdefault(choice, False)
            self._keys[choice] = (kernel, choice, self.function if len(choices) <= _SHORT_LIST else "")
        due = (number for number in range(len(choices)) if self.holds_others and number % spread <= self.place)
        return self.place % len(choices), [each for each in due if not marker(*self._keys[choices[each]]).exists()]

    def note_tried(self, choice: str) -> None:
        self._known()[choice] = True
        if key := self._keys.pop(choice, None):
            marker(*key).touch()
