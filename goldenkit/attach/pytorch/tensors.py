"""PyTorch's memory in one session on sim: which tensors a kernel may touch, and what it left unwritten in them."""

import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from goldenkit.attach.pytorch.library import MANY_WRITERS, Block, Device, Touch
from goldenkit.attach.pytorch.streams import TensorStreams
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import TooLargeError
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.device.clues import Clue, ClueKind, KernelFaultError
from goldenkit.device.launch import Launch
from goldenkit.device.session import Session
from goldenkit.device.spans import Span, Spans
from goldenkit.sim.engine.abi import Event
from goldenkit.sim.narration import Run

_HALF_A_GAP = 128 << 20  # between two allocations
_UNNAMED = "a tensor"


class SimTensors:
    def __init__(self, session: Session, device: Device) -> None:
        self._session, self.device, self._state = session, device, device.state
        self.streams = TensorStreams(session, device, self.span_at)
        self.fault: BaseException | None = None
        self.updated_in_place = False  # the latest kernel read a tensor that it wrote
        self._first_serial = self._ticks = 0
        self._left: dict[
            int, tuple[str, str, tuple[str, ...]]
        ] = {}  # by serial: the kernel, the tensor's name, and details
        self._met: set[int] = set()  # the serials of the tensors that kernels have been given
        self.begin()

    def begin(self) -> None:
        self._state.poison, self._first_serial = self._session.conditions.tensor_poison, self._state.serial
        self._left.clear()
        self._met.clear()
        self.streams.begin()

    def finish(self) -> None:
        self.streams.finish()
        self._session.made_tensors = self._state.serial != self._first_serial
        if self.fault:
            raise self.fault

    def over(self, raw: Array) -> Any:
        torch = sys.modules["torch"]
        storage = torch.from_numpy(raw).untyped_storage()
        self.device.library.gk_claim(storage._cdata)
        return torch.empty(0, dtype=torch.uint8, device="cuda").set_(storage)

    def quietly(self) -> AbstractContextManager[None]:
        return self.device.quietly()

    def meet_host_code(self) -> None:
        self.streams.watch()

    def is_kept(self, address: int, kernel: str) -> bool:
        block = self.device.block_at(address)
        return bool(block and block.writer == _number_of(kernel))

    def poison(self, address: int) -> None:
        if block := self.device.block_at(address):
            writer = block.writer
            block.fill_with(block.poison)
            block.writer = writer

    def check_guards(self, kernel: str, tensors: Mapping[int, str]) -> None:
        """sim has checked each access."""

    def hear(self, name: str, words: Sequence[int]) -> None:
        """Takes what the device's C++ side tells."""
        if name == "out_of_seconds":
            raise TooLargeError("PyTorch's operators would not end in time")
        if name == "out_of_memory":
            raise TooLargeError(f"there is no memory for another tensor of {words[0] >> 20:,} MiB")
        if name == "read":
            self._look_for_poison(Touch.from_address(words[0]))
        else:
            self.streams.hear(name, words)

    def span_at(self, address: int) -> Span | None:
        block = self.device.block_at(address)
        return _span(block, _UNNAMED) if block else self._session.spans.near(address)

    def reachable(self, words: Iterable[int]) -> Spans:
        return Spans(_span(block, _UNNAMED) for block in map(self.device.block_at, words) if block)

    def launch(self, call: Launch, make: Callable[[Launch], None]) -> None:
        """A kernel may touch the tensors that its arguments point into, or any once it has followed a pointer."""
        names = dict(reversed([*self._named_blocks(call)]))
        for address in names:
            self._restore_if_kept(address, call.name)
        if self._ticks != self._state.ticks:
            self._session.readings.latest = None  # it is no longer the work before this
        try:
            make(self._with_blocks(call, names))
        except KernelFaultError as fault:
            if not (self.device.block_at(fault.address) and fault.reworded):
                raise _with_nearest(fault) from None
            names = {block.address: _UNNAMED for block in self.device.blocks()} | names
            make(self._with_blocks(call, names))
        self._state.ticks = self._ticks = self._state.ticks + 1
        if latest := self._session.readings.latest:
            self._note_writes(call.name, latest[1], names)

    def _named_blocks(self, call: Launch) -> Iterator[tuple[int, str]]:
        for number, data in enumerate(call.arguments):
            name = call.argument_names[number] if call.argument_names else f"argument {number + 1}"
            for (word,) in struct.iter_unpack("Q", data[: len(data) // 8 * 8]):
                if word >> 44 and (block := self.device.block_at(word)):
                    yield block.address, name if len(data) == 8 else f"{_UNNAMED} in {name}"

    def _with_blocks(self, call: Launch, names: dict[int, str]) -> Launch:
        blocks = filter(None, map(self.device.block_at, names))
        return replace(call, buffers=call.buffers + Spans(_span(block, names[block.address]) for block in blocks))

    def _restore_if_kept(self, address: int, kernel: str) -> None:
        """An output that a wrapper keeps would still hold the answer of the last execution, and hide a gap in this."""
        block, usage = self.device.block_at(address), self._session.triton
        if block and usage and block.serial not in self._met:
            self._met.add(block.serial)
            if block.serial in usage.outputs and block.writer == _number_of(kernel):
                block.fill_with(self._state.poison)

    def _note_writes(self, kernel: str, run: Run, names: dict[int, str]) -> None:
        written, read = (
            {span.address: instruction for span, instruction in run.touched(field).items()}
            for field in ("first_write", "first_read")
        )
        self.updated_in_place = not written.keys().isdisjoint(read) or bool(run.touched("first_float_atomic"))
        for address, name in names.items():
            if not (block := self.device.block_at(address)):
                continue
            is_first = not block.writer and name != _UNNAMED and address not in read
            if is_first or (address in written and (block.serial in self._left or not block.writer)):
                # A kernel that wrote none of it is named by its first write to anything.
                instruction = written.get(address, next(iter(written.values()), 0))
                self._left[block.serial] = (
                    kernel + run.lines.at(Event(instruction=instruction)),
                    name,
                    self._session.circumstances(),
                )
                block.is_watched = bool(block.poison)
            if address in written:
                is_own = block.writer in (0, _number_of(kernel)) and address not in read
                block.writer, block.written_at = _number_of(kernel) if is_own else MANY_WRITERS, self._state.ticks
                if self._session.triton:
                    self._session.triton.outputs.add(block.serial)

    def _look_for_poison(self, read: Touch) -> None:
        block = self.device.block_at(read.address)
        assert block
        poisoned = _poisoned_bytes(block, read.element_size) if block.serial in self._left else None
        if poisoned is None:
            block.is_watched = False
            return
        if not (seen := read.within(poisoned, block.address)).any():
            return
        block.is_watched = False
        kernel, name, details = self._left[block.serial]
        offset = int(np.dot(np.unravel_index(seen.argmax(), seen.shape), seen.strides))
        first = replace(_span(block, name), element_bits=8 * read.element_size).element(read.address + offset)
        others = int(seen[..., 0].sum()) - 1
        places = f"{first} and {counted(others, 'other element')}" if others else first
        words = f"{kernel} left {places} unwritten, and PyTorch then read that"
        self._session.add_clues(
            [Clue(ClueKind.LEFT_UNWRITTEN, "", partial(str, words), lines=partial(str, kernel), details=details)]
        )


def _poisoned_bytes(block: Block, element_size: int) -> Array | None:
    """Returns a mask of the bytes that hold poison, if any do. A few bytes of data may look like it by chance."""
    unit = 2 if element_size == 2 else 4
    whole = block.size // unit * unit
    matches = block.bytes[:whole].view(f"u{unit}") == block.poison * 0x10001 % 256**unit
    return np.pad(matches.repeat(unit), (0, block.size - whole)) if matches.any() else None


def _span(block: Block, name: str) -> Span:
    unit = (2 if block.element_size == 2 else 4) if block.poison else 0
    return Span(name, block.address, block.size, 8 * (block.element_size or 1), poison=block.poison, poison_unit=unit)


def _number_of(kernel: str) -> int:
    return hash(kernel) % 2**63 + MANY_WRITERS + 1


def _with_nearest(fault: KernelFaultError) -> KernelFaultError:
    """Allocations lie so far apart that an address can only have come from the nearest."""
    if fault.reworded and (span := Spans(fault.buffers).near(fault.address, _HALF_A_GAP)):
        fault.finding = replace(fault.reworded(span.describe(fault.address)), details=fault.finding.details)
        fault.reworded = None
    return fault
