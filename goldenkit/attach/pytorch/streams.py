"""PyTorch's streams and events, as those of sim's runtime. All work runs at once, and is then checked for its order."""

import ctypes
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

from goldenkit.attach.pytorch.library import Device, Touch
from goldenkit.device.launch import Footprint
from goldenkit.device.launchers.function import launchers_of
from goldenkit.device.session import Session
from goldenkit.device.spans import Span
from goldenkit.sim.engine.abi import Action

if TYPE_CHECKING:
    from goldenkit.sim.runtime.runtime import SimRuntime

_DEFAULT = 0
_ORDERING = re.compile(r"Stream|Event|Synchronize|Graph|Free|^cudaMemcpy|_ptsz$")


class TensorStreams:
    _process_has_streams = False

    def __init__(self, session: Session, device: Device, span_at: Callable[[int], Span | None]) -> None:
        self._session, self._device, self._state, self._span_at = session, device, device.state, span_at
        self._replaying: list[Footprint | None] = []

    @property
    def runtime(self) -> "SimRuntime":
        runtime = cast("SimRuntime", launchers_of(self._session).runtime)
        runtime.serve_a_library()
        return runtime

    def begin(self) -> None:
        self._device.library.gk_set_stream(_DEFAULT)
        self._state.is_capturing = False
        self._state.watches_streams, self._state.synchronised_at = False, self._state.ticks

    def finish(self) -> None:
        if self._state.watches_streams:
            self.runtime.settle()
            self.runtime.watches_streams = False
        self.begin()

    def run(self, stream: int, name: str, action: Callable[[Footprint | None], None]) -> None:
        """Runs a kernel on a stream."""
        if stream:
            self.watch()
        if self._state.watches_streams or self._state.is_capturing:
            self.runtime.enqueue(stream, name, action)
        else:
            if self._session.host_code:
                self._session.host_code.settle()
            action(None)

    def before(self, call: str) -> None:
        """Takes the name of a call that C++ is about to make to the runtime."""
        self.runtime.serve_a_library()
        if _ORDERING.search(call):
            self.watch()

    def watch(self) -> None:
        """Starts to take the footprints of all work, which is slow, and so waits until there is a second stream."""
        TensorStreams._process_has_streams = True
        if self._state.watches_streams:
            return
        self._state.watches_streams = self.runtime.watches_streams = True
        recent = [each.address for each in self._device.blocks() if each.written_at > self._state.synchronised_at]

        def mark(footprint: Footprint | None) -> None:
            for span in filter(None, map(self._span_at, recent)) if footprint else ():
                cast(Footprint, footprint).of(span)[:] = 1 << Action.WRITE

        self.runtime.enqueue(_DEFAULT, "earlier work", mark, is_library=True)

    def hear(self, name: str, words: Sequence[int]) -> None:
        if name == "use_stream" or (name == "record" and self._process_has_streams):
            self.watch()
        if name.startswith("wait") and not self._state.watches_streams:
            self._state.synchronised_at = self._state.ticks
        elif name == "wait_for_all":
            self.runtime.settle()
        elif name == "operator":
            self._note_operator(*words[:5])
        elif name == "captured":
            self.runtime.enqueue(
                words[2], ctypes.string_at(words[0]).decode(), partial(self._replay, words[1]), is_library=True
            )
        elif name in ("wait_for_stream", "wait_for_event"):
            getattr(self.runtime, name)(words[0])
        elif name in ("record", "follow") and self._state.watches_streams:
            getattr(self.runtime, name)(*words[:2])

    def _replay(self, operator: int, footprint: Footprint | None) -> None:
        self._replaying.append(footprint)
        try:
            if self._device.library.gk_replay(operator):
                raise RuntimeError(self._state.refusal.decode(errors="replace"))
        finally:
            self._replaying.pop()

    def _note_operator(self, name: int, touches: int, count: int, stream: int, waits: int) -> None:
        def mark(footprint: Footprint | None) -> None:
            for touch in (Touch * count).from_address(touches) if footprint and count else ():
                if span := self._span_at(touch.address):
                    marks = touch.within(cast(Footprint, footprint).of(span), span.address)
                    marks |= 1 << (Action.WRITE if touch.writes else Action.READ)

        if self._replaying:
            mark(self._replaying[-1])
            return
        self.runtime.enqueue(stream, ctypes.string_at(name).decode(), mark, is_library=True)
        if waits:
            self.runtime.wait_for_stream(stream)
