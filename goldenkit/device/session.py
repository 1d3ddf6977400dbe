"""The memory and kernel launches of one execution of some work, such as a case's `launch`."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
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
from goldenkit.device.host import HOLLOW_BYTES, HostMapping
from goldenkit.device.interface import Backend, Library
from goldenkit.device.launch import FileVariables, Kernel, Launch, Program, Readings
from goldenkit.device.spans import Span, Spans


class HostCode(Protocol):
    """The host functions that a session has called."""

    def settle(self) -> None:
        """Waits for all the work that they have queued."""

    def begin(self) -> None:
        """Forgets the errors of an earlier test."""

    def close(self) -> None:
        """Unloads them, and notes what they did not free."""

    def unload(self) -> None: ...


class Tensors(Protocol):
    """PyTorch's side of a session."""

    fault: BaseException | None  # that was met where it could not be raised
    updated_in_place: bool  # the latest kernel may have read a tensor that it wrote

    def begin(self) -> None:
        """Takes up the session's conditions."""

    def finish(self) -> None:
        """Raises the fault, if there was one."""

    def over(self, raw: Any) -> Any:
        """Returns a flat CUDA tensor over an array of a buffer's bytes."""

    def launch(self, call: Launch, make: Callable[[Launch], None]) -> None:
        """Has `make` run a kernel, with the tensors that it may touch."""

    def check_guards(self, kernel: str, tensors: Mapping[int, str]) -> None: ...

    def reachable(self, words: Iterable[int]) -> Spans: ...

    def quietly(self) -> AbstractContextManager[object]:
        """Goes around goldenkit's own use of PyTorch."""

    def meet_host_code(self) -> None:
        """Prepares for C++ that uses both PyTorch and the runtime."""

    def is_kept(self, address: int, kernel: str) -> bool:
        """Tells whether that tensor holds nothing but what earlier launches of the kernel wrote."""

    def poison(self, address: int) -> None: ...


class TritonUsage(Struct):
    """What all executions of one case or test have shown."""

    on_choice: Callable[[tuple[str, ...]], None]  # is told before an autotuned kernel runs, since that may hang
    # Takes a kernel's name and configurations, and returns the one to run and those to hold to it. If there is none,
    # each gets an execution of its own.
    share: Callable[[str, Sequence[str]], tuple[int, Sequence[int]]] | None = None
    configurations: int = 1  # the most that one of its autotuned kernels has
    tuned: set[str] = field(default_factory=set)  # the kernels that Triton's tuner would time
    chosen: set[str] = field(default_factory=set)  # the configurations whose results went on to be judged
    outputs: set[int] = field(default_factory=set)  # the tensors that kernels wrote, by their serial numbers
    has_kernels: bool = False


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
        self.tensors: Tensors | None = None
        self.lacks_tensors: GoldenkitError | None = None  # why PyTorch has no device here
        self.made_tensors = False
        self.has_buffers = True  # which Triton does not know
        self.programs: dict[object, Kernel] = {}  # each keeps what it has rehearsed and replayed
        self.lock = threading.RLock()  # for libraries that call from several threads
        self.how_to_skip = '; requires = "cuda" skips it here'
        self.is_timed = False  # so autotuners do tune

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
        if self.tensors:
            self.tensors.launch(call, partial(self._make, kernel))
        else:
            self._make(kernel, call)
        self.blocks.add(call.block)

    def _make(self, kernel: Kernel, call: Launch) -> None:
        self.add_clues(kernel.launch(replace(call, buffers=self.spans + call.buffers, readings=self.readings)))

    def launched_elsewhere(self, kernel: str, tensors: Mapping[int, str]) -> None:
        """Takes a launch that another library has made on a real card, with its tensors' names by their addresses."""
        if self.tensors:
            self.tensors.check_guards(kernel, tensors)

    def add_clues(self, clues: Iterable[Clue]) -> None:
        self.clues += clues

    def stopped_by(self, error: BaseException) -> BaseException:
        """Takes an error that has to cross another library's C++, and returns the one to show there."""
        if self.tensors:
            self.tensors.fault = self.tensors.fault or error
        return error

    def watching(self) -> AbstractContextManager[object]:
        """Goes around a launch that another library makes, whose faults that library's caller may never pass on."""
        return nullcontext()

    def aside(self) -> AbstractContextManager[object]:
        """Goes around work that the user did not ask for, and that may be left undone."""
        return nullcontext()

    def reachable(self, *words: int) -> Spans:
        """Returns the memory that work may touch which was given those words."""
        return self.spans + self.tensors.reachable(words) if self.tensors else self.spans

    def tensor_over(self, raw: Any) -> Any:
        """Returns a flat tensor over an array of a buffer's bytes, if PyTorch needs help to make one."""
        if self.lacks_tensors:
            raise self.lacks_tensors
        return self.tensors.over(raw) if self.tensors else raw

    def choose(self, choices: tuple[str, ...]) -> None:
        self.choices = tuple(dict.fromkeys(choices))
        if self.triton:
            self.triton.on_choice(self.choices)

    def configured(self, choice: str) -> AbstractContextManager[object]:
        """Goes around the launch of an autotuned kernel in one configuration."""
        return nullcontext()

    def passed_over(self, choice: str, reason: str) -> None:
        self.notes.append(f"{choice} was not checked, since it cannot run here: {reason}")

    def circumstances(self) -> tuple[str, ...]:
        """Returns lines for a finding about the present launch, where that is made only later."""
        return ()

    def wait_for(self, synchronise: Callable[[], object]) -> None:
        """Waits for a real card, on which a kernel may hang."""
        synchronise()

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
        """`content` is the raw bytes, one byte or two to repeat, or None for the caller to fill it."""
        size = byte_size(dtype, (striding.extent(shape),) if striding else shape)
        shift = dict(self.conditions.shifted).get(name, 0)
        is_hollow = self.conditions.dry_run and size > HOLLOW_BYTES
        mapping = HostMapping(size + shift, is_hollow=True) if is_hollow else self.backend.map(name, size + shift)
        flush = max(0, flush_end_offset(mapping.size, size)) // alignment * alignment
        offset = shift or flush * self.conditions.flush_with_end
        span = Span(name, mapping.address + offset, size, element_bits(dtype), is_input)
        if isinstance(content, int) and content:
            span = replace(
                span,
                poison=content if content > 0xFF else content * 0x101,
                poison_unit=poison_unit or (1 if dtype.names else min(dtype.itemsize, 4)),
            )
        allocation = Allocation(mapping, span, self.conditions.slack_byte(len(self.allocations)))
        allocation.striding, allocation.as_tensor = striding, partial(Session.tensor_over, weakref.proxy(self))
        self.allocations.append(allocation)
        self.spans += Spans([span])
        if self.conditions.dry_run:
            return allocation
        is_covered = content is not None and mapping.size > _SMALL
        for start, end in ((0, offset), (offset + size, mapping.size)) if is_covered else ((0, mapping.size),):
            mapping.fill(start, end - start, allocation.slack_byte)
        if isinstance(content, int) and content > 0xFF:
            mapping.write(offset, np.full(-(-size // 2), content, np.uint16).view(np.uint8)[:size])
        elif isinstance(content, int):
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
