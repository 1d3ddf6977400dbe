"""The runtime's calls on streams and events, and its last error."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import cast

from msgspec import Struct, field

from goldenkit.core.kinds import Kind
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.device.conditions import Order
from goldenkit.device.host import HostMapping
from goldenkit.device.launchers.runtime import PER_THREAD_STREAM, SUCCESS, Runtime, fault, int_of, serves
from goldenkit.device.session import Session
from goldenkit.sim.runtime.overlaps import Overlaps
from goldenkit.sim.runtime.statuses import Status
from goldenkit.sim.runtime.streams import Action, Clock, Streams, Work

_NON_BLOCKING = 1  # a flag of a stream
_WITHOUT_TIMING = 2  # and one of an event
_GREATEST_PRIORITY = -5
FIRST_HANDLE = 1 << 62  # no address is this high
_FIRST_OF_A_LIBRARY = 3 << 61  # PyTorch's device makes its own handles, which outlive a session


class Event(Struct):
    flags: int
    clock: Clock = field(default_factory=dict)
    seconds: float | None = None  # when it was last recorded


class QueueingRuntime(Runtime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.streams = Streams(session.conditions.stream_order or session.conditions.order, self._perform)
        self.handles = count(FIRST_HANDLE, 8)
        self.stream = next(self.handles)
        self.streams.add(self.stream, "dev.stream", blocking=False)
        self.streams.add(PER_THREAD_STREAM, "the thread's own stream", blocking=True)
        self.host_visible: dict[int, str] = {}  # "pinned" or "managed", by the address of such an allocation
        self.overlaps = Overlaps(self.streams)
        self.watches_streams = False  # which takes a footprint of all work
        self.races_fail = False  # with no witness, where the work cannot be made again in another order
        self.events: dict[int, Event] = {}
        self._made: dict[int, tuple[int, int]] = {}  # the flags and the priority of each stream that host code made
        self._destroyed: set[int] = set()
        self._in_host_code = False
        self._queried: list[Clock] = []  # what the host has been told is not ready

    def serve(self, name: str, words: Sequence[int]) -> int:
        status = super().serve(name, words)
        # Some calls return a handle or a text.
        if 0 < status < 1000 and status != Status.NOT_READY and "LastError" not in name and "Init" not in name:
            self.last_error = status
        return status

    def call(self, function: Callable[[], None], *, on_stream: bool) -> None:
        """A caller that gives a stream waits for that alone, so work that has not been joined to it may never run."""
        self.watches_streams |= bool(self.library and self.library.overlaps)
        if not on_stream:
            self.settle()
        # PyTorch's operators reach device memory from the host.
        with self.device_memory(hidden=not self.races_fail):
            function()
        if on_stream:
            self.wait_for_stream(self.stream)
        else:
            self.settle()
        if self.library:
            self.library.overlaps |= self.streams.overlapped
        for work in self.streams.waiting:
            words = (
                f"a call of {work.name} on {self.streams.names[work.stream]} had yet to run when dev.stream was done"
            )
            advice = "Missing: dev.stream in its place, or an event for dev.stream to wait on"
            self.session.clues.append(Clue(ClueKind.STREAMS, "", partial(str, f"{words}. {advice}")))

    def serve_a_library(self) -> None:
        """Goes along with PyTorch, whose own work cannot be put off."""
        if not self.races_fail or self.streams.order is not Order.FORWARD:
            self.settle()
            self.streams.order, self.races_fail = Order.FORWARD, True

    def settle(self) -> None:
        self.streams.wait_for_all()
        self.overlaps.forget_finished()

    def abandon(self) -> None:
        self.streams.abandon()

    @serves("gk_idle")
    def _run_what_waits(self) -> None:
        self.streams.run_all()

    def wait(self, clock: Clock) -> None:
        self.streams.wait(clock)
        self.overlaps.forget_finished()

    def enqueue(
        self, stream: int, name: str, action: Action, *, is_lifetime: bool = False, is_library: bool = False
    ) -> None:
        self.streams.enqueue(self.known_stream(stream), name, action, is_lifetime=is_lifetime, is_library=is_library)

    @contextmanager
    def device_memory(self, *, hidden: bool) -> Iterator[None]:
        """Host code must crash when it touches device memory, as it would beside a GPU."""
        before = self._in_host_code
        self._protect(hidden=hidden)
        try:
            yield
        finally:
            self._protect(hidden=before)

    def _protect(self, *, hidden: bool) -> None:
        if hidden == self._in_host_code:
            return
        self._in_host_code = hidden
        for allocation in self.session.allocations:
            if allocation.span.address not in self.host_visible:
                cast(HostMapping, allocation.mapping).protect(accessible=not hidden)

    def _perform(self, work: Work) -> None:
        with self.device_memory(hidden=False):
            work.run(work.footprint if self.watches_streams else None)
        for clue in self.overlaps.add(work):
            if self.races_fail:
                raise fault(Kind.RACE, clue.describe())
            self.session.add_clues([clue])

    def known_stream(self, handle: int) -> int:
        if self.races_fail and handle >= _FIRST_OF_A_LIBRARY and handle not in self.streams.names:
            self.streams.add(handle, "a side stream", blocking=False)
        if (stream := self.stream_meant(handle)) in self._destroyed or stream not in self.streams.names:
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} a stream that is destroyed or was never made")
        return stream

    def known_event(self, handle: int) -> Event:
        if self.races_fail and handle >= _FIRST_OF_A_LIBRARY:
            self.events.setdefault(handle, Event(0))
        if handle not in self.events:
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} an event that is destroyed or was never made")
        return self.events[handle]

    def new_stream(self, flags: int = _NON_BLOCKING, priority: int = 0, name: str = "") -> int:
        handle, self.watches_streams = next(self.handles), True
        self._made[handle] = flags, min(max(priority, _GREATEST_PRIORITY), 0)
        self.streams.add(handle, name or f"its own stream {len(self._made)}", blocking=not flags & _NON_BLOCKING)
        return handle

    @serves("cudaGetLastError", "cudaPeekAtLastError")
    def _get_last_error(self) -> int:
        status = self.last_error
        if self.called == "cudaGetLastError":
            self.last_error = SUCCESS
        return status

    @serves("cudaStreamCreate")
    def _create_blocking_stream(self, out: int) -> int:
        return self._create_with_priority(out, 0, 0)

    @serves("cudaStreamCreateWithFlags")
    def _create_stream(self, out: int, flags: int) -> int:
        return self._create_with_priority(out, flags, 0)

    @serves("cudaStreamCreateWithPriority")
    def _create_with_priority(self, out: int, flags: int, priority: int) -> int:
        if int_of(flags) & ~_NON_BLOCKING:
            return Status.INVALID_VALUE
        self.host.store(out, "Q", self.new_stream(int_of(flags), int_of(priority)))
        return SUCCESS

    @serves("cudaStreamGetFlags", "cudaStreamGetPriority")
    def _describe_stream(self, handle: int, out: int) -> None:
        stream = self.known_stream(handle)
        flags, priority = self._made.get(stream, (int(stream == self.stream), 0))
        self.host.store(out, "i", flags if self.called == "cudaStreamGetFlags" else priority)

    @serves("cudaStreamGetId")
    def _stream_id(self, stream: int, out: int) -> None:
        self.host.store(out, "Q", self.known_stream(stream))

    @serves("cudaStreamGetDevice")
    def _device_of_stream(self, stream: int, out: int) -> None:
        self.known_stream(stream)
        self.host.store(out, "i", 0)

    @serves("cudaDeviceGetStreamPriorityRange")
    def _priorities(self, least: int, greatest: int) -> None:
        for out, priority in ((least, 0), (greatest, _GREATEST_PRIORITY)):
            if out:
                self.host.store(out, "i", priority)

    @serves("cudaStreamDestroy")
    def _destroy_stream(self, handle: int) -> int:
        if (stream := self.known_stream(handle)) < FIRST_HANDLE:
            return Status.INVALID_HANDLE
        self._destroyed.add(stream)
        return SUCCESS

    @serves("cudaStreamSynchronize")
    def wait_for_stream(self, stream: int) -> None:
        self.wait(self.streams.position(self.known_stream(stream)))

    @serves("cudaStreamQuery")
    def query_stream(self, stream: int) -> int:
        return self._query(self.streams.position(self.known_stream(stream)))

    @serves("cudaEventQuery")
    def query_event(self, event: int) -> int:
        return self._query(self.known_event(event).clock)

    def _query(self, clock: Clock) -> int:
        """A query is no wait, so work that has not run is not ready. At the second query it is, which ends a poll."""
        if not self.streams.is_done(clock) and clock not in self._queried:
            self._queried = [*self._queried[-64:], clock]
            return Status.NOT_READY
        self.wait(clock)
        return SUCCESS

    @serves("cudaDeviceSynchronize", "cudaThreadSynchronize")
    def _wait_for_device(self) -> None:
        self.settle()

    @serves("cudaLaunchHostFunc")
    def _call_in_turn(self, stream: int, function: int, argument: int) -> None:
        self.enqueue(stream, "a host function", lambda _: self.host.call(function, argument))

    @serves("cudaStreamAddCallback")
    def _add_callback(self, stream: int, function: int, argument: int) -> None:
        self.enqueue(stream, "a callback", lambda _: self.host.call(function, stream, SUCCESS, argument))

    @serves("cudaEventCreate")
    def _create_plain_event(self, out: int) -> None:
        self._create_event(out, 0)

    @serves("cudaEventCreateWithFlags")
    def _create_event(self, out: int, flags: int) -> None:
        self.host.store(out, "Q", self.new_event(int_of(flags)))

    def new_event(self, flags: int) -> int:
        self.events[handle := next(self.handles)] = Event(flags)
        return handle

    @serves("cudaEventDestroy")
    def _destroy_event(self, event: int) -> None:
        self.known_event(event)
        del self.events[event]

    @serves("cudaEventRecord", "cudaEventRecordWithFlags")
    def record(self, handle: int, stream: int) -> None:
        event = self.known_event(handle)
        event.clock, event.seconds = self.streams.position(self.known_stream(stream)), time.monotonic()

    @serves("cudaStreamWaitEvent")
    def follow(self, stream: int, event: int) -> None:
        self.streams.follow(self.known_stream(stream), self.known_event(event).clock)

    @serves("cudaEventSynchronize")
    def wait_for_event(self, event: int) -> None:
        self.wait(self.known_event(event).clock)

    @serves("cudaEventElapsedTime", "cudaEventElapsedTime_v2")
    def _elapsed(self, out: int, first: int, second: int) -> int:
        start, end = self.known_event(first), self.known_event(second)
        if start.seconds is None or end.seconds is None or (start.flags | end.flags) & _WITHOUT_TIMING:
            return Status.INVALID_HANDLE
        if not (self.streams.is_done(start.clock) and self.streams.is_done(end.clock)):
            return Status.NOT_READY
        self.host.store(out, "f", 1e3 * (end.seconds - start.seconds))
        return SUCCESS

    def is_capturing(self, stream: int) -> bool:
        return False
