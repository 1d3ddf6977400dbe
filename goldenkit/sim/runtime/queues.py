"""The runtime's calls on streams and events."""

import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import cast

from goldenkit.core.kinds import Kind
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.device.host import HostMapping
from goldenkit.device.launchers.runtime import PER_THREAD_STREAM, Runtime, fault, serves, store
from goldenkit.device.session import Session
from goldenkit.sim.runtime.library import SimLibrary
from goldenkit.sim.runtime.overlaps import Overlaps
from goldenkit.sim.runtime.streams import Clock, Streams, Work

_NON_BLOCKING = 1
_FIRST_HANDLE = 1 << 62  # no address is this high


class QueueingRuntime(Runtime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.streams = Streams(session.conditions.stream_order or session.conditions.order, self._perform)
        self.handles = count(_FIRST_HANDLE, 8)
        self.stream = next(self.handles)
        self.streams.add(self.stream, "dev.stream", blocking=False)
        self.streams.add(PER_THREAD_STREAM, "the thread's own stream", blocking=True)
        self.host_visible: set[int] = set()  # the addresses of pinned and managed allocations
        self._overlaps = Overlaps(self.streams)
        self._destroyed: set[int] = set()
        self._events: dict[int, tuple[Clock, float]] = {}
        self._in_host_code = False

    @property
    def current(self) -> SimLibrary:
        return cast(SimLibrary, self.library)

    def call(self, function: Callable[[], None], *, on_stream: bool) -> None:
        """A caller that gives a stream waits for that alone, so work that has not been joined to it may never run."""
        if not on_stream:
            self.settle()
        with self.device_memory(hidden=True):
            function()
        if on_stream:
            self.wait_for_stream(self.stream)
        else:
            self.settle()
        self.current.overlaps |= self.streams.overlapped
        for work in self.streams.waiting:
            words = (
                f"a call of {work.name} on {self.streams.names[work.stream]} had yet to run when dev.stream was done"
            )
            advice = "Missing: dev.stream in its place, or an event for dev.stream to wait on"
            self.session.clues.append(Clue(ClueKind.STREAMS, "", partial(str, f"{words}. {advice}")))

    def settle(self) -> None:
        self.streams.wait_for_all()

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
        self._in_host_code = hidden
        for allocation in self.session.allocations:
            if allocation.span.address not in self.host_visible:
                cast(HostMapping, allocation.mapping).protect(accessible=not hidden)

    def _perform(self, work: Work) -> None:
        with self.device_memory(hidden=False):
            work.run(work.footprint if self.current.overlaps else None)
        for clue in self._overlaps.add(work) if self.current.overlaps else ():
            self.session.clues.append(clue)
            if clue.kind == ClueKind.UNCHECKED:
                self.session.notes.append(clue.describe())

    def known_stream(self, handle: int) -> int:
        if (stream := self.stream_meant(handle)) in self._destroyed or stream not in self.streams.names:
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} a stream that is destroyed or was never made")
        return stream

    def _known_event(self, handle: int) -> tuple[Clock, float]:
        if handle not in self._events:
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} an event that is destroyed or was never made")
        return self._events[handle]

    @serves("cudaStreamCreate")
    def _create_blocking_stream(self, out: int) -> None:
        self._create_stream(out, 0)

    @serves("cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority")
    def _create_stream(self, out: int, flags: int) -> None:
        store(out, handle := next(self.handles))
        self.streams.add(handle, f"its own stream {len(self.streams.names) - 2}", blocking=not flags & _NON_BLOCKING)

    @serves("cudaStreamDestroy")
    def _destroy_stream(self, stream: int) -> None:
        self._destroyed.add(self.known_stream(stream))

    # A query that never says "not yet" ends any loop that polls.
    @serves("cudaStreamSynchronize", "cudaStreamQuery")
    def wait_for_stream(self, stream: int) -> None:
        self.streams.wait(self.streams.position(self.known_stream(stream)))

    @serves("cudaDeviceSynchronize")
    def _wait_for_device(self) -> None:
        self.settle()

    @serves("cudaEventCreate", "cudaEventCreateWithFlags")
    def _create_event(self, out: int) -> None:
        store(out, handle := next(self.handles))
        self._events[handle] = {}, 0.0

    @serves("cudaEventDestroy")
    def _destroy_event(self, event: int) -> None:
        self._known_event(event)
        del self._events[event]

    @serves("cudaEventRecord", "cudaEventRecordWithFlags")
    def _record(self, event: int, stream: int) -> None:
        self._known_event(event)
        self._events[event] = self.streams.position(self.known_stream(stream)), time.monotonic()

    @serves("cudaStreamWaitEvent")
    def _follow(self, stream: int, event: int) -> None:
        self.streams.follow(self.known_stream(stream), self._known_event(event)[0])

    @serves("cudaEventSynchronize", "cudaEventQuery")
    def _wait_for_event(self, event: int) -> None:
        self.streams.wait(self._known_event(event)[0])

    @serves("cudaEventElapsedTime")
    def _elapsed(self, out: int, start: int, end: int) -> None:
        store(out, 1e3 * (self._known_event(end)[1] - self._known_event(start)[1]), ctypes.c_float)

    @serves("cudaStreamIsCapturing", "cudaStreamGetDevice")
    def _zero_for_a_stream(self, stream: int, out: int) -> None:
        store(out, 0, ctypes.c_int32)
