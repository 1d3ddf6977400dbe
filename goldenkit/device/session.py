"""The memory and kernel launches of one execution of some work, such as a case's `launch`."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Protocol, TypeVar

from msgspec import Struct, field

from goldenkit.compile.source import KernelSource
from goldenkit.core.codec import byte_size, decode, encode
from goldenkit.core.dtypes import Array, DType
from goldenkit.core.errors import GoldenkitError, UnstoppableError
from goldenkit.core.striding import Striding
from goldenkit.core.structs import replace
from goldenkit.device.buffer import Allocation, element_bits, flush_end_offset
from goldenkit.device.clues import Clue
from goldenkit.device.conditions import Conditions
from goldenkit.device.geometry import Dim3
from goldenkit.device.interface import Backend, Library
from goldenkit.device.launch import FileVariables, Kernel, Launch, Program, Readings
from goldenkit.device.spans import Span, Spans


class HostCode(Protocol):
    """The host functions that a session has called."""

    def settle(self) -> None:
        """Waits for all the work that they have queued."""

    def close(self) -> None:
        """Unloads them, and notes what they did not free."""

    def unload(self) -> None: ...


class TritonUsage(Struct):
    on_choice: Callable[[tuple[str, ...]], None]  # is told before an autotuned kernel runs, since that may hang
    configurations: int = 1  # the most that one of its autotuned kernels has
    tuned: set[str] = field(default_factory=set)  # the kernels that Triton's tuner would time
    has_kernels: bool = False
    has_temporaries: bool = False  # a kernel was given memory that is none of goldenkit's buffers


_Result = TypeVar("_Result")
_SMALL = 2 << 20  # bytes, which are filled sooner whole than in parts


class StartOverError(UnstoppableError):
    """`launch` has shown a need that had to be met from its start, as that two functions of a file share variables."""


class Session:
    def __init__(
        self, backend: Backend, conditions: Conditions, compile: Callable[[KernelSource], Program | Library]
    ) -> None:
        self.backend, self.conditions, self.compile = backend, conditions, compile
        self.allocations: list[Allocation] = []
        self.spans = Spans()  # of the allocations
        self.file_variables: dict[object, FileVariables] = defaultdict(FileVariables)
        self.tuning_keys: set[object] = set()  # for which an autotuned kernel has been called
        self.clues: list[Clue] = []
        self.notes: list[str] = []
        self.readings = Readings()
        self.blocks: set[Dim3] = set()  # of the kernels that ran
        self.scratch_buffers = 0
        self.ran_host_code = False
        self.triton: TritonUsage | None = None  # where the case is launched again and again
        self.choices: tuple[str, ...] = ()  # a line on each configuration that an autotuned kernel took
        self.host_code: HostCode | None = None

    def perform(self, launch: Callable[[], None]) -> None:
        """Calls a case's `launch`, waits for its work, and unloads its libraries."""
        self.backend.begin(self.conditions)
        with ExitStack() as on_error:
            on_error.callback(self._abandon)
            try:
                launch()
            except GoldenkitError:
                # A fault that surfaces as another library's exception is still the kernel's fault.
                self.backend.finish()
                raise
            self.backend.finish()
            on_error.pop_all()
        if self.host_code:
            self.host_code.close()

    def run(self, program: Program, call: Launch) -> None:
        """Runs one kernel, after all that host functions have queued. It adds its own buffers to those of the call."""
        if self.host_code:
            self.host_code.settle()
        self.launch(program, call)

    def launch(self, kernel: Kernel, call: Launch) -> None:
        """Runs one kernel at once."""
        self.clues += kernel.launch(replace(call, buffers=self.spans + call.buffers, readings=self.readings))
        self.blocks.add(call.block)

    def reachable(self, *words: int) -> Spans:
        """Returns the memory that work may touch which was given those words."""
        return self.spans

    def choose(self, choices: tuple[str, ...]) -> None:
        self.choices = tuple(dict.fromkeys(choices))
        if self.triton:
            self.triton.on_choice(self.choices)

    def holds(self, address: int) -> bool:
        """Tells whether an address lies in one of its buffers, or at the end of one."""
        return self.spans.near(address) is not None

    def _abandon(self) -> None:
        if self.host_code:
            with suppress(GoldenkitError, UnstoppableError):
                self.host_code.unload()

    def allocate(
        self,
        name: str,
        dtype: DType,
        shape: tuple[int, ...],
        content: Array | int | None,
        *,
        is_input: bool = False,
        alignment: int = 16,
        striding: Striding | None = None,
        poison_unit: int = 0,  # if it is not the size of an element
    ) -> Allocation:
        """`content` is the raw bytes, one byte to repeat, or None for the caller to fill it."""
        size = byte_size(dtype, (striding.extent(shape),) if striding else shape)
        shift = dict(self.conditions.shifted).get(name, 0)
        mapping = self.backend.map(name, size + shift)
        flush = max(0, flush_end_offset(mapping.size, size)) // alignment * alignment
        offset = shift or flush * self.conditions.flush_with_end
        span = Span(name, mapping.address + offset, size, element_bits(dtype), is_input)
        if isinstance(content, int) and content:
            span = replace(
                span, poison=content * 0x101, poison_unit=poison_unit or (1 if dtype.names else min(dtype.itemsize, 4))
            )
        allocation = Allocation(mapping, span, self.conditions.slack_byte(len(self.allocations)))
        allocation.striding = striding
        self.allocations.append(allocation)
        self.spans += Spans([span])
        if self.conditions.dry_run:
            return allocation
        is_covered = content is not None and mapping.size > _SMALL
        for start, end in ((0, offset), (offset + size, mapping.size)) if is_covered else ((0, mapping.size),):
            mapping.fill(start, end - start, allocation.slack_byte)
        if isinstance(content, int):
            mapping.fill(offset, size, content)
        elif content is not None and striding:
            mapping.write(offset, encode(striding.spread(decode(content, dtype, shape), allocation.slack_byte)))
        elif content is not None:
            mapping.write(offset, content)
        return allocation


def from_the_start(attempt: Callable[[], _Result]) -> _Result:
    """Repeats `attempt`, which makes a new session each time, until one gets to its end."""
    while True:
        with suppress(StartOverError):
            return attempt()
