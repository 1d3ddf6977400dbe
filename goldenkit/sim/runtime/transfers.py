"""The runtime's calls that allocate, free, fill and copy memory."""

import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np

from goldenkit.core.dtypes import Array
from goldenkit.core.kinds import Kind
from goldenkit.device.launchers.runtime import fault, int_of, serves, store
from goldenkit.device.session import Session
from goldenkit.device.spans import NEAR, Span, Spans
from goldenkit.sim.engine.abi import Action
from goldenkit.sim.runtime.queues import QueueingRuntime
from goldenkit.sim.runtime.streams import DEFAULT, Footprint

# The values of cudaMemcpyKind for which each side must be device memory.
_TO_DEVICE, _FROM_DEVICE, _BY_ADDRESS = (1, 3), (2, 3), 4
_CARD_BYTES = 80 << 30


class TransferringRuntime(QueueingRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.symbols: dict[int, Callable[[], Span | None]] = {}  # by the address of the host's stand-in
        self._variables: list[Span] = []  # those that host code has asked for

    @serves("cudaMalloc", "cudaMallocAsync")
    def _allocate(self, out: int, size: int) -> int:
        with self.device_memory(hidden=False):
            return self.allocate(out, size)

    @serves("cudaMallocPitch")
    def _allocate_rows(self, out: int, pitch_out: int, width: int, height: int) -> int:
        with self.device_memory(hidden=False):
            return self.allocate_rows(out, pitch_out, width, height)

    @serves("cudaMallocHost", "cudaHostAlloc", "cudaMallocManaged")
    def _allocate_for_both(self, out: int, size: int) -> int:
        with self.device_memory(hidden=False):
            status = self.allocate(out, size)
            self.host_visible.add(ctypes.c_uint64.from_address(out).value)
        return status

    @serves("cudaHostGetDevicePointer")
    def _device_pointer(self, out: int, address: int) -> None:
        store(out, address)

    @serves("cudaFree", "cudaFreeHost")
    def _free(self, address: int) -> None:
        self.settle()
        with self.device_memory(hidden=False):
            self._release(address, None)

    @serves("cudaFreeAsync")
    def _free_in_turn(self, address: int, stream: int) -> None:
        self.streams.enqueue(self.known_stream(stream), "cudaFreeAsync", partial(self._release, address))

    def _release(self, address: int, footprint: Footprint | None) -> None:
        if not self.release(address):
            raise fault(Kind.CRASH, f"{self.caller} freed an address that no allocation starts at")

    @serves("cudaMemGetInfo")
    def _memory_left(self, free: int, total: int) -> None:
        store(free, _CARD_BYTES - sum(span.size for span in self.session.spans))
        store(total, _CARD_BYTES)

    @serves("cudaMemset")
    def _fill(self, address: int, byte: int, size: int) -> None:
        self._fill_rows_in_turn(address, size, byte, size, 1, DEFAULT)

    @serves("cudaMemsetAsync")
    def _fill_in_turn(self, address: int, byte: int, size: int, stream: int) -> None:
        self._fill_rows_in_turn(address, size, byte, size, 1, stream)

    @serves("cudaMemset2D")
    def _fill_rows(self, address: int, pitch: int, byte: int, width: int, height: int) -> None:
        self._fill_rows_in_turn(address, pitch, byte, width, height, DEFAULT)

    @serves("cudaMemset2DAsync")
    def _fill_rows_in_turn(self, address: int, pitch: int, byte: int, width: int, height: int, stream: int) -> None:
        name = self.called

        def fill(footprint: Footprint | None) -> None:
            self._rows(name, address, pitch, width, height, Action.WRITE, footprint)[...] = byte % 256

        if width and height and not self.session.conditions.dry_run:
            self.streams.enqueue(self.known_stream(stream), name, fill)

    @serves("cudaMemcpy")
    def _copy(self, target: int, source: int, size: int, kind: int) -> None:
        self._copy_rows(target, size, source, size, size, 1, kind)

    @serves("cudaMemcpyAsync")
    def _copy_in_turn(self, target: int, source: int, size: int, kind: int, stream: int) -> None:
        self._copy_rows_in_turn(target, size, source, size, size, 1, kind, stream)

    @serves("cudaMemcpy2D")
    def _copy_rows(self, target: int, to: int, source: int, of: int, width: int, height: int, kind: int) -> None:
        self._copy_rows_in_turn(target, to, source, of, width, height, kind, DEFAULT)
        # Only a copy within the device returns before it is done.
        if not all(self._span_near(each) and not self._is_host_visible(each) for each in (target, source)):
            self.wait_for_stream(DEFAULT)

    @serves("cudaMemcpy2DAsync")
    def _copy_rows_in_turn(
        self, target: int, to: int, source: int, of: int, width: int, height: int, kind: int, stream: int
    ) -> None:
        """`to` and `of` are the pitches. Pageable memory has been read or written by the time that the call returns."""
        if not (width and height) or self.session.conditions.dry_run:
            return
        name, to_pageable = self.called, not (self._span_near(target) or int_of(kind) in _TO_DEVICE)
        from_pageable = not (self._span_near(source) or int_of(kind) in _FROM_DEVICE)
        staged = _view(source, of, width, height).copy() if from_pageable else None

        def copy(footprint: Footprint | None) -> None:
            data = self._rows(name, source, of, width, height, Action.READ, footprint) if staged is None else staged
            if to_pageable:
                _view(target, to, width, height)[...] = data
            else:
                self._rows(name, target, to, width, height, Action.WRITE, footprint)[...] = data

        self.streams.enqueue(self.known_stream(stream), name, copy)
        if to_pageable:
            self.wait_for_stream(stream)

    @serves("cudaMemcpyToSymbol")
    def _copy_to_symbol(self, symbol: int, source: int, size: int, offset: int) -> None:
        self._copy(self._symbol(symbol).address + offset, source, size, _BY_ADDRESS)

    @serves("cudaMemcpyToSymbolAsync")
    def _copy_to_symbol_in_turn(self, symbol: int, source: int, size: int, offset: int, _: int, stream: int) -> None:
        self._copy_in_turn(self._symbol(symbol).address + offset, source, size, _BY_ADDRESS, stream)

    @serves("cudaMemcpyFromSymbol")
    def _copy_from_symbol(self, target: int, symbol: int, size: int, offset: int) -> None:
        self._copy(target, self._symbol(symbol).address + offset, size, _BY_ADDRESS)

    @serves("cudaMemcpyFromSymbolAsync")
    def _copy_from_symbol_in_turn(self, target: int, symbol: int, size: int, offset: int, _: int, stream: int) -> None:
        self._copy_in_turn(target, self._symbol(symbol).address + offset, size, _BY_ADDRESS, stream)

    @serves("cudaGetSymbolAddress")
    def _symbol_address(self, out: int, symbol: int) -> None:
        store(out, self._symbol(symbol).address)

    @serves("cudaGetSymbolSize")
    def _symbol_size(self, out: int, symbol: int) -> None:
        store(out, self._symbol(symbol).size)

    @serves("cudaPointerGetAttributes")
    def _describe_pointer(self, out: int, address: int) -> None:
        is_known, is_on_host = bool(self.span_at(address)), self._is_host_visible(address)
        store(out, is_known * (1 if is_on_host else 2))  # its type, and device 0
        store(out + 8, address * is_known)
        store(out + 16, address * is_on_host)

    def _symbol(self, address: int) -> Span:
        if not (span := self.symbols.get(address, lambda: None)()):
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} something that is no __device__ variable")
        if span not in self._variables:
            self._variables.append(span)
        return span

    def _is_host_visible(self, address: int) -> bool:
        return (span := self.span_at(address)) is not None and span.address in self.host_visible

    def _span_near(self, address: int) -> Span | None:
        """Guards keep any other memory further away than NEAR."""
        return (self.session.spans + Spans(self._variables) + self.freed).near(address, NEAR - 1)

    def _rows(
        self, name: str, address: int, pitch: int, width: int, height: int, action: Action, footprint: Footprint | None
    ) -> Array:
        """Returns a view of device memory, if all of it lies in one buffer."""
        span, deed = self._span_near(address), f"{name} in {self.caller} {'wrote' if action else 'read'}"
        if not span:
            raise fault(Kind.OUT_OF_BOUNDS, f"{deed} an address that is no device memory")
        if self.is_freed(span):
            raise fault(Kind.OUT_OF_BOUNDS, f"{deed} {span.element(address)}, after it was freed")
        if address < span.address or address + pitch * (height - 1) + width > span.address + span.size:
            outside = address if address < span.address else max(address, span.address + span.size)
            raise fault(Kind.OUT_OF_BOUNDS, f"{deed} {span.describe(outside)}")
        if footprint is not None:
            marks = footprint.setdefault(span, np.zeros(span.size, np.uint8))
            _view(marks.ctypes.data + address - span.address, pitch, width, height)[...] |= 1 << action
        return _view(address, pitch, width, height)


def _view(address: int, pitch: int, width: int, height: int) -> Array:
    memory = (ctypes.c_uint8 * (pitch * (height - 1) + width)).from_address(address)
    return np.ndarray((height, width), np.uint8, np.ctypeslib.as_array(memory), strides=(pitch, 1))
