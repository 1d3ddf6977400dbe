"""The runtime's calls that fill and copy memory. Which of them wait for what follows the runtime's own header."""

import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from goldenkit.core.dtypes import Array
from goldenkit.core.kinds import Kind
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.device.launch import Footprint
from goldenkit.device.launchers.runtime import SUCCESS, fault, int_of, serves
from goldenkit.device.session import Session
from goldenkit.sim.engine.abi import Action, Event
from goldenkit.sim.runtime import streams
from goldenkit.sim.runtime.allocations import PINNED, AllocatingRuntime
from goldenkit.sim.runtime.statuses import Status
from goldenkit.sim.runtime.streams import DEFAULT

# The values of cudaMemcpyKind for which each side must be device memory.
_TO_DEVICE, _FROM_DEVICE, BY_ADDRESS = (1, 3), (2, 3), 4


class Rows(Struct, frozen=True):
    """One side of a copy or a fill."""

    address: int
    pitch: int
    width: int
    height: int

    @property
    def size(self) -> int:
        return self.pitch * (self.height - 1) + self.width

    def within(self, memory: Array | bytes | bytearray, offset: int = 0) -> Array:
        return np.ndarray((self.height, self.width), np.uint8, memory, offset, (self.pitch, 1))


class TransferringRuntime(AllocatingRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._writers: dict[int, tuple[str, Callable[[], str]]] = {}  # the latest kernel and line, by a block's address

    @serves("cudaMemset")
    def _fill(self, address: int, byte: int, size: int) -> int:
        return self._fill_rows(address, size, byte, size, 1)

    @serves("cudaMemsetAsync")
    def _fill_in_turn(self, address: int, byte: int, size: int, stream: int) -> int:
        return self._fill_rows_in_turn(address, size, byte, size, 1, stream)

    @serves("cudaMemset2D")
    def _fill_rows(self, address: int, pitch: int, byte: int, width: int, height: int) -> int:
        status = self._fill_rows_in_turn(address, pitch, byte, width, height, DEFAULT)
        if self.kind_of(address):
            self.wait_for_stream(DEFAULT)
        return status

    @serves("cudaMemset2DAsync")
    def _fill_rows_in_turn(self, address: int, pitch: int, byte: int, width: int, height: int, stream: int) -> int:
        if width > pitch and height > 1:
            return Status.INVALID_VALUE
        if width and height and not self.session.conditions.dry_run:
            self.enqueue(stream, self.called, self.filling(Rows(address, pitch, width, height), bytes([byte % 256])))
        return SUCCESS

    def filling(self, rows: Rows, element: bytes) -> streams.Action:
        name = self.called

        def fill(footprint: Footprint | None) -> None:
            self._on_device(name, rows, Action.WRITE, footprint)[...] = np.resize(
                np.frombuffer(element, np.uint8), rows.width
            )

        return fill

    @serves("cudaMemcpy")
    def _copy(self, target: int, source: int, size: int, kind: int) -> int:
        return self.copy_rows(target, size, source, size, size, 1, kind)

    @serves("cudaMemcpyAsync")
    def _copy_in_turn(self, target: int, source: int, size: int, kind: int, stream: int) -> int:
        return self.copy_rows_in_turn(target, size, source, size, size, 1, kind, stream)

    @serves("cudaMemcpy2D")
    def copy_rows(self, target: int, to: int, source: int, of: int, width: int, height: int, kind: int) -> int:
        """A copy within the device returns at once, and one from pageable memory once its bytes are staged."""
        to_device = self.span_near(target) and not self.kind_of(target)
        if self._is_pageable(source, int_of(kind) in _FROM_DEVICE):
            self.wait_for_stream(DEFAULT)
        status = self.copy_rows_in_turn(target, to, source, of, width, height, kind, DEFAULT)
        if not to_device or self.kind_of(source) or self.is_registered(source):
            self.wait_for_stream(DEFAULT)
        return status

    @serves("cudaMemcpy2DAsync")
    def copy_rows_in_turn(
        self, target: int, to: int, source: int, of: int, width: int, height: int, kind: int, stream: int
    ) -> int:
        """`to` and `of` are the pitches. Pageable memory has been read or written by the time that the call returns."""
        if not 0 <= (kind := int_of(kind)) <= BY_ADDRESS:
            return Status.INVALID_DIRECTION
        if width > min(to, of):
            return Status.INVALID_PITCH
        if not (width and height) or self.session.conditions.dry_run:
            return SUCCESS
        is_captured = self.is_capturing(stream)
        is_staged = self._is_pageable(source, kind in _FROM_DEVICE) and not is_captured
        between_hosts = all(self._is_pageable(each, False) or self.kind_of(each) == PINNED for each in (source, target))
        if is_staged and between_hosts:
            self.wait_for_stream(stream)
        copy = self.copying(Rows(target, to, width, height), Rows(source, of, width, height), kind, is_staged=is_staged)
        self.enqueue(stream, self.called, copy)
        if not is_captured and (self._is_pageable(target, kind in _TO_DEVICE) or (between_hosts and not kind)):
            self.wait_for_stream(stream)
        return SUCCESS

    def copying(self, target: Rows, source: Rows, kind: int, *, is_staged: bool = False) -> streams.Action:
        name = self.called
        from_host = not (self.span_near(source.address) or kind in _FROM_DEVICE)
        to_host = not (self.span_near(target.address) or kind in _TO_DEVICE)
        staged = self._from_host(source) if is_staged else None
        if not (from_host or to_host) and target.address != source.address and _overlap(target, source):
            raise fault(
                Kind.RACE, f"{name} in {self.caller} has a source and a target that overlap, which is undefined"
            )

        def copy(footprint: Footprint | None) -> None:
            if from_host:
                data = self._from_host(source) if staged is None else staged
            else:
                data = self._on_device(name, source, Action.READ, footprint)
            if not to_host:
                self._on_device(name, target, Action.WRITE, footprint)[...] = data
                return
            if not from_host:
                self._note_poison(name, source, data)
            for number, row in enumerate([data] if target.pitch == target.width else data):
                self.host.write(target.address + number * target.pitch, row.tobytes())

        return copy

    @serves("cudaMemcpyToSymbol")
    def _copy_to_symbol(self, symbol: int, source: int, size: int, offset: int) -> int:
        return self._copy(self.symbol(symbol).address + offset, source, size, BY_ADDRESS)

    @serves("cudaMemcpyToSymbolAsync")
    def _copy_to_symbol_in_turn(self, symbol: int, source: int, size: int, offset: int, _: int, stream: int) -> int:
        return self._copy_in_turn(self.symbol(symbol).address + offset, source, size, BY_ADDRESS, stream)

    @serves("cudaMemcpyFromSymbol")
    def _copy_from_symbol(self, target: int, symbol: int, size: int, offset: int) -> int:
        return self._copy(target, self.symbol(symbol).address + offset, size, BY_ADDRESS)

    @serves("cudaMemcpyFromSymbolAsync")
    def _copy_from_symbol_in_turn(self, target: int, symbol: int, size: int, offset: int, _: int, stream: int) -> int:
        return self._copy_in_turn(target, self.symbol(symbol).address + offset, size, BY_ADDRESS, stream)

    def note_writes(self, kernel: str) -> None:
        """Takes a kernel that has just run."""
        if latest := self.session.readings.latest:
            run = latest[1]
            for span, instruction in run.written.items():
                self._writers[span.address] = kernel, partial(run.lines.at, Event(instruction=instruction))

    def _note_poison(self, name: str, rows: Rows, data: Array) -> None:
        """This explains a program's own failure. Only a poison of two different bytes is unlike any data."""
        span = self.span_near(rows.address)
        if not span or span.poison % 0x101 == 0 or (rows.address - span.address) % 4:
            return
        words = data[0, : rows.width // 4 * 4].view(np.uint32) == span.poison * 0x10001
        if words.any():
            kernel, place = self._writers.get(span.address, ("", str))
            element = span.element(rows.address + 4 * int(words.argmax()))
            deed = f"{kernel}{place()} left {element} unwritten" if kernel else f"nothing wrote {element}"
            clue = Clue(
                ClueKind.LEFT_UNWRITTEN,
                "",
                partial(str, f"{deed}, and {name} then read that"),
                lines=partial(str, kernel),
            )
            self.session.add_clues([clue])

    def _is_pageable(self, address: int, is_said_to_be_device: bool) -> bool:
        return not (is_said_to_be_device or self.span_near(address) or self.is_registered(address))

    def _from_host(self, rows: Rows) -> Array:
        return rows.within(self.host.read(rows.address, rows.size))

    def _on_device(self, name: str, rows: Rows, action: Action, footprint: Footprint | None) -> Array:
        """Returns a view of device memory, if all of it lies in one buffer."""
        address, deed = rows.address, f"{name} in {self.caller} {'wrote' if action else 'read'}"
        if not (span := self.span_near(address)):
            raise fault(Kind.OUT_OF_BOUNDS, f"{deed} an address that is no device memory")
        if self.is_freed(span):
            raise fault(Kind.OUT_OF_BOUNDS, f"{deed} {span.element(address)}, after it was freed")
        if address < span.address or address + rows.size > span.address + span.size:
            outside = address if address < span.address else max(address, span.address + span.size)
            raise fault(Kind.OUT_OF_BOUNDS, f"{deed} {span.describe(outside)}")
        if footprint:
            rows.within(footprint.of(span), address - span.address)[...] |= 1 << action
        return rows.within(np.ctypeslib.as_array((ctypes.c_uint8 * rows.size).from_address(address)))


def _overlap(one: Rows, other: Rows) -> bool:
    start, end = min(one.address, other.address), max(one.address + one.size, other.address + other.size)
    if end - start >= one.size + other.size:
        return False
    taken = np.zeros(end - start, np.uint8)
    one.within(taken, one.address - start)[...] = 1
    return bool(other.within(taken, other.address - start).any())
