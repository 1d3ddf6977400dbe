"""Words for what the engine saw: which thread touched which buffer, at which line."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from goldenkit.core.dtypes import Array
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.device.clues import Clue, ClueKind, KernelFaultError
from goldenkit.device.geometry import index_text
from goldenkit.device.launch import Launch
from goldenkit.device.spans import FAR_AWAY, NEAR, Span, Spans
from goldenkit.sim.engine.abi import LOCAL_WINDOW, SHARED_WINDOW, Event, Request, Stop
from goldenkit.sim.lines import Lines

VERBS = ("read", "wrote", "atomically updated")
_KINDS = {
    Stop.BAD_INDEX: Kind.OUT_OF_BOUNDS,
    Stop.BARRIER: Kind.BARRIER,
    Stop.CRASH: Kind.CRASH,
    Stop.TIMEOUT: Kind.TIMEOUT,
}


class Narrator(Struct, frozen=True):
    lines: Lines
    call: Launch
    launch: Request
    spans: Spans
    regions: Array  # the launch's, in the same order

    @property
    def written(self) -> dict[Span, int]:
        """The buffers that the launch wrote, each with the instruction that did so first."""
        firsts = self.regions["first_write"]
        return {self.spans[number]: int(firsts[number]) - 1 for number in np.flatnonzero(firsts)}

    def fault(self) -> KernelFaultError:
        launch, text = self.launch, self.launch.text.decode(errors="replace")
        if launch.stop in _KINDS:
            return KernelFaultError(self._finding(_KINDS[launch.stop], text))
        if known := self._bad_access(text):
            return KernelFaultError(self._finding(*known))

        def worded(place: str) -> Finding:
            return self._finding(Kind.OUT_OF_BOUNDS, f"{VERBS[launch.fault.action]} {place}")

        return KernelFaultError(
            worded(FAR_AWAY), reworded=worded, address=launch.fault.address, buffers=self.call.buffers
        )

    def _finding(self, kind: Kind, deed: str) -> Finding:
        launch = self.launch
        message, line = f"{self.lines.source.name}: {self.who(launch.fault)} {deed}", self.lines.of(launch.fault)
        details = [": ".join(line)] if line else []
        # Poison that serves as an index or a loop bound is a common way to get here.
        details += [f"earlier, {self._unset_read()}"] if launch.unset_shared.happened else []
        if launch.unoptimised and kind is Kind.OUT_OF_BOUNDS:
            details.append("this was seen without optimisation, which may hide it on a GPU")
        return Finding(kind, f"{message}, at {line[0]}" if line else message, tuple(details))

    def clues(self) -> Iterator[Clue]:
        launch = self.launch
        if launch.unset_shared.happened:
            yield Clue(ClueKind.UNSET_SHARED, "", self._unset_read, lines=partial(self.lines.at, launch.unset_shared))
        if launch.unwaited_store.happened:
            yield Clue(ClueKind.CONFLICT, f"{self.lines.source.name} exits", self._unwaited_store, is_race=True)
        if launch.absent_lane.happened:
            yield Clue(ClueKind.ABSENT_LANE, "", self._absent_read, lines=partial(self.lines.at, launch.absent_lane))
        for span, instruction in self.written.items():
            if span.is_input:
                yield Clue(ClueKind.INPUT_WRITE, span.name, partial(self._input_write, instruction))

    def unnamed_lane(self) -> str:
        at = self.lines.at(self.launch.unnamed_lane)
        return f"a shuffle{at} reads a lane outside its mask. That is undefined; it gave 0, as an H100 does"

    def unset_local(self) -> str:
        store = self.launch.unset_local
        return f"{self.who(store)} stored a value that depends on an unset local variable{self.lines.at(store)}"

    def _bad_access(self, size: str) -> tuple[Kind, str] | None:
        """Returns the kind of the fault and what the thread did, unless the address is near nothing known."""
        address, verb = self.launch.fault.address, VERBS[self.launch.fault.action]
        if 0 <= address - SHARED_WINDOW < 2**32:
            address -= 2**32 if address - SHARED_WINDOW >= 2**31 else 0
        span = self.nearest(address)
        if self.launch.stop == Stop.MISALIGNED:
            place = f", byte {address - span.address} of {span.name}" if not span.distance(address) else ""
            return Kind.MISALIGNED, f"used a misaligned {size}-byte pointer{place}"
        if freed := self.call.freed.near(address):
            return Kind.OUT_OF_BOUNDS, f"{verb} {freed.element(address)}, after it was freed"
        if address < NEAR:
            return Kind.CRASH, f"{verb} through a null pointer"
        if -(2**32) < address - LOCAL_WINDOW < 2**60:
            return Kind.OUT_OF_BOUNDS, f"{verb} outside a local array"
        if 0 <= address - span.address <= span.size - int(size):
            return Kind.OUT_OF_BOUNDS, f"{verb} {span.element(address)} as if it were global memory"
        is_near = span.distance(address) < (2**32 if span.address >= SHARED_WINDOW else NEAR)
        return (Kind.OUT_OF_BOUNDS, f"{verb} {span.describe(address)}") if is_near else None

    def _unset_read(self) -> str:
        read = self.launch.unset_shared
        return f"{self.who(read)} read {self.place(read)}{self.lines.at(read)} before anything wrote it"

    def _unwaited_store(self) -> str:
        store = self.launch.unwaited_store
        began = f"{self.who(store)} began a bulk store{self.lines.at(store)}"
        return f"{began}, and its block exited with that in flight. Missing: cp.async.bulk.wait_group"

    def _absent_read(self) -> str:
        read = self.launch.absent_lane
        lane = f"lane {read.address}{self.lines.at(read)}"
        return f"{self.who(read)} shuffled from {lane}, which had exited or was never launched"

    def _input_write(self, instruction: int) -> str:
        return f"by {self.lines.source.name}{self.lines.at(Event(instruction=instruction))}"

    def nearest(self, address: int) -> Span:
        return min(self.spans, key=lambda span: (span.distance(address), not span.size))

    def place(self, event: Event) -> str:
        return self.nearest(event.address).element(event.address)

    def who(self, event: Event) -> str:
        return f"thread {index_text(event.thread, self.call.block)} of block {index_text(event.block, self.call.grid)}"
