"""One run of the engine, and words for what it saw: which thread touched which buffer, at which line."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self

import numpy as np
from msgspec.structs import astuple

from goldenkit.core.dtypes import Array
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.device.clues import Clue, ClueKind, KernelFaultError
from goldenkit.device.geometry import index_text
from goldenkit.device.launch import Launch
from goldenkit.device.spans import FAR_AWAY, NEAR, Span, Spans
from goldenkit.sim.engine.abi import (
    LOCAL_WINDOW,
    SHARED_WINDOW,
    Conflict,
    Event,
    Instruction,
    Outcome,
    Request,
    Space,
    Stop,
)
from goldenkit.sim.engine.library import Journal, load_engine
from goldenkit.sim.lines import Lines

VERBS = ("read", "wrote", "atomically updated")
_KINDS = {
    Stop.BAD_INDEX: Kind.OUT_OF_BOUNDS,
    Stop.BARRIER: Kind.BARRIER,
    Stop.CRASH: Kind.CRASH,
    Stop.MISALIGNED_STRIDE: Kind.MISALIGNED,
    Stop.RACE: Kind.RACE,
    Stop.TIMEOUT: Kind.TIMEOUT,
    Stop.OUT_OF_SECONDS: Kind.TIMEOUT,
}


class Run:
    """A request to the engine. Once it has been made, this holds the outcome."""

    outcome: Outcome
    conflicts: Sequence[Conflict]
    printed: bytes
    journal: Journal

    def __init__(self, lines: Lines, call: Launch, request: Request, spans: Spans, regions: Array) -> None:
        """`regions` are the request's, and `spans` are the same in the same order."""
        self.lines, self.call, self.request, self.spans, self.regions = lines, call, request, spans, regions
        self.code: ctypes.Array[Instruction] | None = None  # if it is not the executable's own

    def make(self, *, rehearsal: bool = False) -> Self:
        self.outcome, self.conflicts, self.printed, self.journal = astuple(
            load_engine().run(self.request, rehearsal=rehearsal)
        )
        return self

    def touched(self, field: str) -> dict[Span, int]:
        """Returns the regions outside shared memory with a field such as first_write, and its instruction."""
        firsts = np.where(self.regions["space"] == Space.SHARED, 0, self.regions[field])
        return {self.spans[number]: int(firsts[number]) - 1 for number in np.flatnonzero(firsts)}

    @property
    def written(self) -> dict[Span, int]:
        return self.touched("first_write")

    def fault(self) -> KernelFaultError:
        outcome, text = self.outcome, self.outcome.text.decode(errors="replace")
        if outcome.stop in _KINDS:
            return KernelFaultError(self._finding(_KINDS[outcome.stop], text))
        if outcome.stop == Stop.UNWRITTEN:
            deed = f"{text} {self.place(outcome.fault)}, which nothing had written"
            return KernelFaultError(self._finding(Kind.UNINITIALISED, deed))
        if known := self._bad_access(text):
            return KernelFaultError(self._finding(*known))

        def worded(place: str) -> Finding:
            return self._finding(Kind.OUT_OF_BOUNDS, f"{VERBS[outcome.fault.action]} {place}")

        return KernelFaultError(
            worded(FAR_AWAY), reworded=worded, address=outcome.fault.address, buffers=self.call.buffers
        )

    def _finding(self, kind: Kind, deed: str) -> Finding:
        outcome = self.outcome
        message, line = f"{self.lines.source.name}: {self.who(outcome.fault)} {deed}", self.lines.of(outcome.fault)
        details = [": ".join(line)] if line else []
        # Poison that serves as an index or a loop bound is a common way to get here.
        if kind is not Kind.UNINITIALISED:
            reads = (read for read in (outcome.unset_shared, outcome.unwritten_read) if read.happened)
            details += (f"earlier, {self._unset_read(read)}" for read in reads if self._is_sure(read))
        if self.request.unoptimised and kind is Kind.OUT_OF_BOUNDS:
            details.append("this was seen without optimisation, which may hide it on a GPU")
        return Finding(kind, f"{message}, at {line[0]}" if line else message, tuple(details))

    def clues(self, *, swaps: bool) -> Iterator[Clue]:
        """`swaps` tells whether the kernel has an atomic exchange or compare-and-swap."""
        outcome = self.outcome
        for kind, read in (
            (ClueKind.UNSET_SHARED, outcome.unset_shared),
            (ClueKind.UNSET_GLOBAL, outcome.unwritten_read),
        ):
            if read.happened:
                yield Clue(kind, "", partial(self._unset_read, read), lines=partial(self.lines.at, read))
        if outcome.atomics_met or outcome.used_heap or self.conflicts or (outcome.shared_atomics_met and swaps):
            yield Clue(ClueKind.OTHER_LAUNCHES_MAY_DIFFER, "", str)
        elif outcome.shared_atomics_met:
            yield Clue(ClueKind.REVERSE_MAY_DIFFER, "", str)
        if outcome.unwaited_store.happened:
            yield Clue(ClueKind.CONFLICT, f"{self.lines.source.name} exits", self._unwaited_store, is_race=True)
        if outcome.absent_lane.happened:
            yield Clue(ClueKind.ABSENT_LANE, "", self._absent_read, lines=partial(self.lines.at, outcome.absent_lane))
        for span, instruction in self.written.items():
            if span.is_input:
                yield Clue(ClueKind.INPUT_WRITE, span.name, partial(self._input_write, instruction))

    def unnamed_lane(self) -> str:
        at = self.lines.at(self.outcome.unnamed_lane)
        return f"a shuffle{at} reads a lane outside its mask. That is undefined; it gave what an H100 gives"

    def unset_local(self) -> str:
        store = self.outcome.unset_local
        return f"{self.who(store)} stored a value that depends on an unset local variable{self.lines.at(store)}"

    def _bad_access(self, size: str) -> tuple[Kind, str] | None:
        """Returns the kind of the fault and what the thread did, unless the address is near nothing known."""
        address, verb = self.outcome.fault.address, VERBS[self.outcome.fault.action]
        if 0 <= address - SHARED_WINDOW < 2**32:
            address -= 2**32 if address - SHARED_WINDOW >= 2**31 else 0
        span = self.nearest(address)
        if self.outcome.stop == Stop.MISALIGNED:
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

    def _is_sure(self, read: Event) -> bool:
        """Programs do write all ones, so a read of that poison need not be of unwritten memory."""
        return self.nearest(read.address).poison != 0xFFFF

    def _unset_read(self, read: Event) -> str:
        return f"{self.who(read)} read {self.place(read)}{self.lines.at(read)} before anything wrote it"

    def _unwaited_store(self) -> str:
        store = self.outcome.unwaited_store
        began = f"{self.who(store)} began a bulk store{self.lines.at(store)}"
        return f"{began}, and its block exited with that in flight. Missing: cp.async.bulk.wait_group"

    def _absent_read(self) -> str:
        read = self.outcome.absent_lane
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
