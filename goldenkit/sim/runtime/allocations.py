"""The runtime's calls that allocate, free and describe memory."""

from collections.abc import Callable
from functools import partial
from typing import cast

from goldenkit.core.errors import TooLargeError
from goldenkit.core.kinds import Kind
from goldenkit.device.host import HostMapping
from goldenkit.device.launch import Footprint
from goldenkit.device.launchers.runtime import OUT_OF_MEMORY, SUCCESS, fault, int_of, serves
from goldenkit.device.session import Session
from goldenkit.device.spans import NEAR, Span, Spans
from goldenkit.sim.card import MEMORY_BYTES
from goldenkit.sim.engine.abi import Action
from goldenkit.sim.runtime.queues import QueueingRuntime
from goldenkit.sim.runtime.statuses import Status

PINNED, MANAGED = "pinned", "managed"
_MEMORY_TYPES = {PINNED: 1, None: 2, MANAGED: 3}  # values of cudaMemoryType
_NO_DEVICE = -2


class AllocatingRuntime(QueueingRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.most_bytes = MEMORY_BYTES  # that the machine can give
        self._pinned_ranges: dict[int, int] = {}  # the size of each range of the host's own memory that it has pinned
        self._of_graphs: set[int] = set()  # allocations that have the same address in each launch, and so stay
        self._variables: list[Span] = []  # those that host code has asked for
        self._pools: dict[int, dict[int, int]] = {next(self.handles): {}}  # each one's attributes; the default first

    @property
    def _bytes_left(self) -> int:
        return MEMORY_BYTES - int(self.session.spans.table[:, 1].sum())

    @serves("cudaMalloc")
    def _allocate(self, out: int, size: int) -> int:
        return self.allocate_as(None, out, size)

    @serves("cudaMallocPitch")
    def _allocate_rows(self, out: int, pitch_out: int, width: int, height: int) -> int:
        return self.allocate_as(None, out, self.pitched_size(pitch_out, width, height))

    @serves("cudaMallocHost", "cudaHostAlloc")
    def _allocate_pinned(self, out: int, size: int) -> int:
        return self.allocate_as(PINNED, out, size)

    @serves("cudaMallocManaged")
    def _allocate_managed(self, out: int, size: int) -> int:
        return self.allocate_as(MANAGED, out, size)

    def allocate_as(self, kind: str | None, out: int, size: int) -> int:
        if size > self._bytes_left:
            return OUT_OF_MEMORY
        if MEMORY_BYTES - self._bytes_left + size > self.most_bytes:
            raise TooLargeError(f"there is no memory for another allocation of {size >> 20:,} MiB")
        with self.device_memory(hidden=False):
            allocation = self.new_block(size) if size else None
            if allocation and kind:
                self.host_visible[allocation.span.address] = kind
                self.host.share(cast(HostMapping, allocation.mapping))
        self.host.store(out, "Q", allocation.span.address if allocation else 0)
        return SUCCESS

    @serves("cudaMallocAsync")
    def _allocate_in_turn(self, out: int, size: int, stream: int) -> int:
        if (status := self.allocate_as(None, out, size)) or not size:
            return status
        (address,) = self.host.load(out, "Q")
        self.enqueue(
            stream, self.called, self.lifetime_of(address, in_a_graph=self.is_capturing(stream)), is_lifetime=True
        )
        return SUCCESS

    def lifetime_of(self, address: int, *, in_a_graph: bool) -> Callable[[Footprint | None], None]:
        """Returns the work of allocating or freeing a block, which races with any use of it."""
        if address not in self.heap:
            raise fault(Kind.CRASH, f"{self.caller} gave {self.called} an address that no allocation starts at")
        self._of_graphs.update([address] if in_a_graph else [])
        return partial(_touch_all, self.heap[address].span)

    @serves("cudaMallocFromPoolAsync")
    def _allocate_from_pool(self, out: int, size: int, pool: int, stream: int) -> int:
        return self._allocate_in_turn(out, size, stream) if pool in self._pools else Status.INVALID_VALUE

    @serves("cudaFree", "cudaFreeHost")
    def free(self, address: int) -> None:
        self._require_kind(address, is_pinned=self.called == "cudaFreeHost")
        self.settle()
        with self.device_memory(hidden=False):
            self._release(address)

    @serves("cudaFreeAsync")
    def _free_in_turn(self, address: int, stream: int) -> None:
        def free(footprint: Footprint | None) -> None:
            if allocation := self.heap.get(address):
                _touch_all(allocation.span, footprint)
            self._release(address)

        self._require_kind(address, is_pinned=False)
        self.enqueue(stream, self.called, free, is_lifetime=True)

    def _require_kind(self, address: int, *, is_pinned: bool) -> None:
        if address in self.heap and (self.host_visible.get(address) == PINNED) != is_pinned:
            name, right = self.heap[address].span.name, "cudaFree" if is_pinned else "cudaFreeHost"
            raise fault(Kind.LAUNCH, f"{self.caller} gave {name} to {self.called}, which fails. It needs {right}")

    def _release(self, address: int) -> None:
        if address in self._of_graphs:
            return
        if self.host_visible.pop(address, None):
            self.host.unshare(cast(HostMapping, self.heap[address].mapping))
        if not self.release(address):
            raise fault(Kind.CRASH, f"{self.caller} freed an address that no allocation starts at")

    @serves("cudaDeviceReset")
    def _reset(self) -> None:
        self.settle()
        with self.device_memory(hidden=False):
            for address in [*self.heap]:
                self._release(address)

    @serves("cudaHostRegister")
    def _register(self, address: int, size: int) -> int:
        if any(start < address + size and address < start + length for start, length in self._pinned_ranges.items()):
            return Status.ALREADY_REGISTERED
        self._pinned_ranges[address] = size
        return SUCCESS

    @serves("cudaHostUnregister")
    def _unregister(self, address: int) -> int:
        self.settle()
        return SUCCESS if self._pinned_ranges.pop(address, None) else Status.NOT_REGISTERED

    @serves("cudaHostGetDevicePointer")
    def _device_pointer(self, out: int, address: int) -> int:
        if self.is_registered(address):
            raise self.lacking("cudaHostGetDevicePointer for memory that it has registered")
        if not self.kind_of(address):
            return Status.INVALID_VALUE
        self.host.store(out, "Q", address)
        return SUCCESS

    @serves("cudaMemGetInfo")
    def _memory_left(self, free: int, total: int) -> None:
        self.host.store(free, "Q", self._bytes_left)
        self.host.store(total, "Q", MEMORY_BYTES)

    @serves("cudaPointerGetAttributes")
    def _describe_pointer(self, out: int, address: int) -> None:
        span, kind = self.span_near(address, 0), PINNED if self.is_registered(address) else self.kind_of(address)
        if kind or (span and not self.is_freed(span)):
            self.host.store(out, "iiQQ", _MEMORY_TYPES[kind], 0, address, address if kind else 0)
        else:
            self.host.store(out, "iiQQ", 0, _NO_DEVICE, 0, address)

    # These only say where managed memory had best be, and all memory is in one place here.
    @serves("cudaMemAdvise", "cudaMemAdvise_v2", "cudaMemPrefetchAsync", "cudaMemPrefetchAsync_v2")
    def _advise(self, address: int) -> int:
        return SUCCESS if self.kind_of(address) == MANAGED else Status.INVALID_VALUE

    @serves("cudaStreamAttachMemAsync")
    def _attach(self, stream: int, address: int) -> int:
        return self._advise(address)

    @serves("cudaDeviceGetDefaultMemPool", "cudaDeviceGetMemPool")
    def _default_pool(self, out: int) -> None:
        self.host.store(out, "Q", next(iter(self._pools)))

    @serves("cudaMemPoolCreate")
    def _create_pool(self, out: int) -> None:
        self._pools[handle := next(self.handles)] = {}
        self.host.store(out, "Q", handle)

    # A pool keeps no freed memory here, so there is nothing to trim.
    @serves("cudaMemPoolDestroy", "cudaMemPoolTrimTo")
    def _trim_pool(self, pool: int) -> int:
        return SUCCESS if pool in self._pools else Status.INVALID_VALUE

    @serves("cudaMemPoolSetAttribute", "cudaMemPoolGetAttribute")
    def _pool_attribute(self, pool: int, attribute: int, value: int) -> int:
        """The first three attributes are flags of 32 bits, the fourth is a size, and the others count bytes in use."""
        layout = "i" if (attribute := int_of(attribute)) <= 3 else "Q"
        if pool not in self._pools:
            return Status.INVALID_VALUE
        if self.called == "cudaMemPoolSetAttribute":
            (self._pools[pool][attribute],) = self.host.load(value, layout)
        elif attribute <= 4:
            self.host.store(value, layout, self._pools[pool].get(attribute, int(attribute <= 3)))
        else:
            raise self.lacking("cudaMemPoolGetAttribute for a pool's statistics")
        return SUCCESS

    @serves("cudaGetSymbolAddress")
    def _symbol_address(self, out: int, symbol: int) -> None:
        self.host.store(out, "Q", self.symbol(symbol).address)

    @serves("cudaGetSymbolSize")
    def _symbol_size(self, out: int, symbol: int) -> None:
        self.host.store(out, "Q", self.symbol(symbol).size)

    def symbol(self, address: int) -> Span:
        if not (span := self.variable_at(address)):
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} something that is no __device__ variable")
        if span not in self._variables:
            self._variables.append(span)
        return span

    def variable_at(self, stand_in: int) -> Span | None:
        raise NotImplementedError

    def kind_of(self, address: int) -> str | None:
        """Returns PINNED or MANAGED for such an allocation."""
        return self.host_visible.get(span.address) if (span := self.session.spans.near(address)) else None

    def is_registered(self, address: int) -> bool:
        return any(0 <= address - start < size for start, size in self._pinned_ranges.items())

    def span_near(self, address: int, distance: int = NEAR - 1) -> Span | None:
        """Guards keep any other memory further away than NEAR."""
        return (self.session.reachable(address) + Spans(self._variables) + self.freed).near(address, distance)


def _touch_all(span: Span, footprint: Footprint | None) -> None:
    if footprint:
        footprint.of(span)[:] = 1 << Action.WRITE
