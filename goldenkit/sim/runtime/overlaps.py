"""Finds the bytes that two pieces of work both touch, with nothing to order their streams."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from goldenkit.device.clues import Clue, ClueKind
from goldenkit.sim.engine.abi import Action
from goldenkit.sim.narration import VERBS
from goldenkit.sim.runtime.streams import Streams, Work

_MOST_REMEMBERED = 64
_READ, _ATOMIC = 1 << Action.READ, 1 << Action.ATOMIC


class Overlaps:
    def __init__(self, streams: Streams) -> None:
        self._streams, self._done = streams, list[Work]()

    def add(self, work: Work) -> Iterator[Clue]:
        """Takes work that has just run, and yields a clue for each earlier one that it races with."""
        work.footprint = {span: marks for span, marks in work.footprint.items() if marks.any()}
        for other in self._done:
            if not other.is_before(work.clock):
                yield from self._race(other, work)
        clocks = [self._streams.host, *(each.clock for each in self._streams.waiting)]
        self._done = [each for each in (*self._done, work) if not all(map(each.is_before, clocks))]
        if len(self._done) > _MOST_REMEMBERED:
            del self._done[0]
            note = f"more than {_MOST_REMEMBERED} pieces of work were in flight, so not all were checked for races"
            yield Clue(ClueKind.UNCHECKED, "", partial(str, note))

    def _race(self, first: Work, second: Work) -> Iterator[Clue]:
        for span in (span for span in first.footprint if span in second.footprint):
            a, b = first.footprint[span], second.footprint[span]
            both = a | b
            if (clashing := np.flatnonzero((a != 0) & (b != 0) & (both != _READ) & (both != _ATOMIC))).size:
                at = int(clashing[0])
                one, other = (
                    f"{work.name} on {self._streams.names[work.stream]} {_verb(int(marks[at]))}"
                    for work, marks in ((first, a), (second, b))
                )
                words = (
                    f"a call of {one} {span.element(span.address + at)}, and {other} it, with nothing to order "
                    "the two. Missing: one stream for both, or an event between them"
                )
                subject = " and ".join(sorted((first.name, second.name)))
                yield Clue(ClueKind.STREAMS, subject, partial(str, words), is_race=True)
                return


def _verb(marks: int) -> str:
    return next(VERBS[action] for action in (Action.WRITE, Action.ATOMIC, Action.READ) if marks >> action & 1)
