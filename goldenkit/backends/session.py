"""The memory, kernel calls and libraries of one launch of a case."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from goldenkit.backends.buffer import Allocation, element_bits, flush_end_offset
from goldenkit.backends.conditions import Conditions
from goldenkit.backends.interface import (
    Backend,
    Clue,
    Dim3,
    FileVariables,
    KernelCall,
    Library,
    Program,
    Readings,
    Span,
    Spans,
)
from goldenkit.backends.triton.arrival import attending_to_triton
from goldenkit.backends.triton.usage import TritonUsage
from goldenkit.core.dtypes import Array, DType
from goldenkit.core.errors import GoldenkitError, UnstoppableError
from goldenkit.cudasrc.source import KernelSource
from goldenkit.formats.codec import byte_size, decode, encode
from goldenkit.formats.striding import Striding

if TYPE_CHECKING:
    from goldenkit.backends.launchers.function import Launchers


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

    @cached_property
    def launchers(self) -> "Launchers":
        # Most cases never come here, and it takes time to import.
        from goldenkit.backends.launchers.function import Launchers

        return Launchers(self)

    @property
    def has_launchers(self) -> bool:
        return "launchers" in vars(self)

    def perform(self, launch: Callable[[], None]) -> None:
        """Calls a case's `launch`, waits for its work, and unloads its libraries."""
        self.backend.begin(self.conditions)
        with ExitStack() as on_error:
            on_error.callback(self._abandon)
            try:
                with attending_to_triton(self):
                    launch()
            except GoldenkitError:
                # A fault that surfaces as another library's exception is still the kernel's fault.
                self.backend.finish()
                raise
            self.backend.finish()
            on_error.pop_all()
        if self.has_launchers:
            self.launchers.close()

    def run(self, program: Program, call: KernelCall) -> None:
        """Runs one kernel, after all that host functions have queued. It adds its own buffers to those of the call."""
        if self.has_launchers:
            self.launchers.runtime.settle()
        self.clues += program.launch(replace(call, buffers=self.spans + call.buffers, readings=self.readings))
        self.blocks.add(call.block)

    def choose(self, choices: tuple[str, ...]) -> None:
        self.choices = tuple(dict.fromkeys(choices))
        if self.triton:
            self.triton.on_choice(self.choices)

    def holds(self, address: int) -> bool:
        """Tells whether an address lies in one of its buffers, or at the end of one."""
        return self.spans.near(address) is not None

    def _abandon(self) -> None:
        if self.has_launchers:
            with suppress(GoldenkitError, UnstoppableError):
                self.launchers.unload()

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
    ) -> Allocation:
        """`content` is the raw bytes, one byte to repeat, or None for the caller to fill it."""
        size = byte_size(dtype, (striding.extent(shape),) if striding else shape)
        shift = dict(self.conditions.shifted).get(name, 0)
        mapping = self.backend.map(name, size + shift)
        flush = max(0, flush_end_offset(mapping.size, size)) // alignment * alignment
        offset = shift or flush * self.conditions.flush_with_end
        span = Span(name, mapping.address + offset, size, element_bits(dtype), is_input)
        allocation = Allocation(mapping, span, self.conditions.slack_byte(len(self.allocations)))
        allocation.striding = striding
        self.allocations.append(allocation)
        self.spans += Spans([span])
        if self.conditions.hollow:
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
