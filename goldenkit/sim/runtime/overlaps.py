"""Finds the bytes that two pieces of work both touch, with nothing to order their streams."""

from collections.abc import Iterator
from functools import partial

from goldenkit.core.dtypes import Array
from goldenkit.core.kinds import Kind
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.device.launchers.runtime import fault
from goldenkit.device.spans import Span
from goldenkit.sim.engine.abi import Action
from goldenkit.sim.narration import VERBS
from goldenkit.sim.runtime.streams import Streams, Work

_READ, _ATOMIC = 1 << Action.READ, 1 << Action.ATOMIC
_MOST_OF_ONE_STREAM = 16


class Overlaps:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._users: dict[tuple[int, int], dict[int, list[tuple[Work, Array]]]] = {}  # by address and size

    def add(self, work: Work) -> Iterator[Clue]:
        """Takes work that has just run, and yields a clue for each earlier one that it races with."""
        for span, marks in work.footprint.marks.items():
            by_stream = self._users.setdefault((span.address, span.size), {})
            for other, theirs in (pair for stream, each in by_stream.items() if stream != work.stream for pair in each):
                if other.is_before(work.clock) or (other.is_library and work.is_library):
                    continue
                if (at := _first_clash(theirs, marks)) is not None:
                    yield self._race(span, at, (other, int(theirs[at])), (work, int(marks[at])))
            own = by_stream.setdefault(work.stream, [])
            own.append((work, marks))
            # The oldest two count as the earlier of them, so work that waited for exactly that one is given the benefit
            # of the doubt. Work that waited for neither is still found.
            if len(own) > _MOST_OF_ONE_STREAM:
                own[:2] = [(own[0][0], own[0][1] | own[1][1])]
        work.footprint.marks = {}

    def forget_finished(self) -> None:
        """Drops the work that all that is yet to run comes after."""
        clocks = [self._streams.host, *(each.clock for each in self._streams.waiting)]
        for place, by_stream in [*self._users.items()]:
            for stream, users in by_stream.items():
                by_stream[stream] = [each for each in users if not all(map(each[0].is_before, clocks))]
            if not any(by_stream.values()):
                del self._users[place]

    def _race(self, span: Span, at: int, first: tuple[Work, int], second: tuple[Work, int]) -> Clue:
        def deed(work: Work, marks: int, what: str) -> str:
            action = next(each for each in (Action.WRITE, Action.ATOMIC, Action.READ) if marks >> each & 1)
            verb = ("freed" if "Free" in work.name else "allocated") if work.is_lifetime else VERBS[action]
            places = work.footprint.places.items()
            lines = (line for (at, writes), line in places if (at.address, writes) == (span.address, bool(action)))
            place = next(lines, str)()
            return f"{work.name} on {self._streams.names[work.stream]} {verb} {what}{place}"

        words = (
            f"a call of {deed(*first, span.element(span.address + at))}, and {deed(*second, 'it')}, with nothing to "
            "order the two. Missing: one stream for both, or an event between them"
        )
        if first[0].is_lifetime or second[0].is_lifetime:
            raise fault(Kind.RACE, words)
        subject = " and ".join(sorted((first[0].name, second[0].name)))
        return Clue(ClueKind.STREAMS, subject, partial(str, words), is_race=True)


def _first_clash(one: Array, other: Array) -> int | None:
    both = one | other
    clashing = (one != 0) & (other != 0) & (both != _READ) & (both != _ATOMIC)
    return int(clashing.argmax()) if clashing.any() else None
