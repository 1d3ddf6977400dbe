"""Orders the work of streams by what makes it wait, and runs it as early or as late as a launch's order asks."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeAlias

from msgspec import Struct, field

from goldenkit.device.conditions import Order
from goldenkit.device.launch import Footprint

DEFAULT = 0
_MOST_WAITING = 1000

Clock: TypeAlias = dict[int, int]  # for each stream, the number of its last work that is known to be over
Action: TypeAlias = Callable[[Footprint | None], None]  # some work, which fills in the footprint if it is given one


class Work(Struct, eq=False):
    name: str
    stream: int
    clock: Clock  # it includes this work
    run: Action
    footprint: Footprint = field(default_factory=Footprint)
    is_lifetime: bool = False  # it allocates or frees its footprint, so no result can excuse a race with it
    is_library: bool = False  # it is no kernel or copy of the user's

    def is_before(self, clock: Clock) -> bool:
        return self.clock[self.stream] <= clock.get(self.stream, 0)


def joined(*clocks: Clock) -> Clock:
    return {stream: max(clock.get(stream, 0) for clock in clocks) for each in clocks for stream in each}


class Streams:
    def __init__(self, order: Order, perform: Callable[[Work], None]) -> None:
        self.order, self._perform = order, perform
        self.names = {DEFAULT: "the default stream"}
        self.host: Clock = {}
        self.overlapped = False
        self._clocks: dict[int, Clock] = {DEFAULT: {}}
        self._blocking: set[int] = set()  # these and the default stream wait for each other
        self._waiting: dict[int, deque[Work]] = {}
        self._latest: dict[int, Work] = {}
        self._count = 0

    @property
    def waiting(self) -> Iterator[Work]:
        return (work for queue in self._waiting.values() for work in queue)

    def add(self, stream: int, name: str, *, blocking: bool) -> None:
        self.names[stream], self._clocks[stream] = name, {}
        self._blocking.update([stream] if blocking else [])

    def position(self, stream: int) -> Clock:
        """Returns all that the next work on a stream would wait for."""
        others = self._blocking if stream == DEFAULT else ([DEFAULT] if stream in self._blocking else [])
        self._clocks[stream] = joined(self.host, *(self._clocks[each] for each in (stream, *others)))
        return self._clocks[stream]

    def enqueue(
        self, stream: int, name: str, run: Action, *, is_lifetime: bool = False, is_library: bool = False
    ) -> None:
        self._count += 1
        clock = self._clocks[stream] = self.position(stream) | {stream: self._count}
        self.overlapped |= any(not work.is_before(clock) for work in self._latest.values())
        self._latest[stream] = work = Work(name, stream, clock, run, is_lifetime=is_lifetime, is_library=is_library)
        self._waiting.setdefault(stream, deque()).append(work)
        if self.order is Order.FORWARD or len(self._waiting[stream]) > _MOST_WAITING:
            self._run_until(clock)

    def follow(self, stream: int, clock: Clock) -> None:
        self._clocks[stream] = joined(self._clocks[stream], clock)

    def wait(self, clock: Clock) -> None:
        """Has the host wait. In reverse order only what it waits for runs, and otherwise all that can."""
        self._run_until(clock if self.order is Order.REVERSE else joined(*self._clocks.values()))
        self.host = joined(self.host, clock)

    def is_done(self, clock: Clock) -> bool:
        return not any(queue and queue[0].is_before(clock) for queue in self._waiting.values())

    def is_blocking(self, stream: int) -> bool:
        return stream in self._blocking

    def abandon(self) -> None:
        self._waiting.clear()

    def run_all(self) -> None:
        """Runs all that waits, though the host does not learn of it."""
        self._run_until(joined(*self._clocks.values()))

    def wait_for_all(self) -> None:
        self.wait(joined(*self._clocks.values()))

    def _run_until(self, clock: Clock) -> None:
        """Of the work that is free to go, the last that was asked for goes first."""
        while heads := [queue[0] for queue in self._waiting.values() if queue and queue[0].is_before(clock)]:
            free = (work for work in heads if sum(each.is_before(work.clock) for each in heads) == 1)
            work = max(free, key=lambda each: each.clock[each.stream])
            self._perform(self._waiting[work.stream].popleft())
