"""One launch of a kernel, as a value: its code, geometry and arguments, and the memory that it can reach."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from msgspec import Struct, field
from msgspec.structs import astuple

from goldenkit.compile.signature import Parameter
from goldenkit.core.coverage import FileCoverage
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import LaunchError
from goldenkit.device.clues import Clue
from goldenkit.device.conditions import Conditions
from goldenkit.device.geometry import Dim3
from goldenkit.device.spans import Span, Spans


class Peak(Struct, frozen=True):
    """The largest exact result of one kind of 32-bit step, on one line, on the way to an index."""

    kernel: str
    place: str
    text: str  # of that line
    value: float
    bits: int  # it wraps at two to this power
    depends_on_data: bool = False
    is_in_loop: bool = False
    wrapped_in: str = ""  # the first thread in which it did

    @property
    def is_overflow(self) -> bool:
        """Tells whether it wrapped on the way to memory that a card could have. A hash goes far beyond that."""
        return bool(self.wrapped_in) and self.value < 2**40

    def __str__(self) -> str:
        return f"a 32-bit index reached {self.value:,.0f} and wrapped at {self.place}, in {self.wrapped_in}"


class Demands(Struct, frozen=True):
    """The most that the launches of one kernel have asked for."""

    grid: Dim3
    total_bytes: int  # of the buffers that it could reach
    largest_bytes: int  # of one of them
    most_elements: int  # of one of them
    instructions: int
    cut_short: bool  # a block of a dry run did not get to its end
    overran: bool  # since it left its buffers

    def joined(self, other: "Demands") -> "Demands":
        larger: Any = map(max, astuple(self)[1:], astuple(other)[1:])
        x, y, z = map(max, self.grid, other.grid)
        return Demands((x, y, z), *larger)


class Readings(Struct):
    """What the kernels of a launch were seen to do, as `Conditions.watch` asks."""

    coverage: list[FileCoverage] = field(default_factory=list)
    peaks: dict[str, Peak] = field(default_factory=dict)
    arguments: dict[str, Peak] = field(default_factory=dict)  # those of 32 bits that lead to an index
    kernels: dict[str, Demands] = field(default_factory=dict)
    latest: Any = None  # what the backend keeps of the latest launch, for a dependent one
    undoes: bool = False  # a launch that counts lines is to leave memory as it was


class Variable(Struct, dict=True, eq=False):
    """A __device__ or __constant__ variable of one loaded kernel."""

    name: str  # without its namespace; empty if only a function knows it
    symbol: str  # the same in every kernel of its file
    size: int
    read: Callable[[], bytes]
    write: Callable[[bytes], object]

    @cached_property
    def initial(self) -> bytes:
        """What it held when it was loaded. Ask for this before its kernel first runs."""
        return self.read()


class FileVariables(Struct):
    """The variables of one file during one launch of a case. Each kernel is loaded with copies of its own."""

    latest: dict[str, Variable] = field(default_factory=dict)  # by symbol, the copy that holds the current value
    filled: set[str] = field(default_factory=set)  # the names that `variables=` has set


class Footprint(Struct):
    """The bytes that some work on a stream touched."""

    marks: dict[Span, Array] = field(default_factory=dict)  # for each byte, a bit for a read, a write and an atomic
    places: dict[tuple[Span, bool], Callable[[], str]] = field(default_factory=dict)  # of its first read and write

    def of(self, span: Span) -> Array:
        if span not in self.marks:
            self.marks[span] = np.zeros(span.size, np.uint8)
        return self.marks[span]


class Limits(Struct, frozen=True):
    """What host code can change of a card's limits."""

    stack_bytes: int = 1024
    heap_bytes: int = 8 << 20
    largest_cluster: int = 16


class Launch(Struct, frozen=True):
    """All that one launch of a Program takes. A backend that saves the memory can run it again."""

    grid: Dim3
    block: Dim3
    shared_bytes: int
    arguments: Sequence[bytes]
    buffers: Spans  # all that the kernel may touch
    conditions: Conditions
    variables: dict[str, bytes]  # to set first, by name
    cooperative: bool = False  # all blocks run at once, so they can wait for each other
    readings: Readings = field(default_factory=Readings)  # for the backend to add to
    cluster: Dim3 | None = None  # unless the kernel has its own, or none
    dependent: bool = False  # it may start before the previous kernel has ended
    freed: Spans = Spans()  # what it may no longer touch
    file_variables: FileVariables = field(default_factory=FileVariables)  # as earlier kernels left them
    footprint: Footprint | None = None  # for the backend to fill in
    limits: Limits = Limits()
    name: str = ""  # of the kernel
    argument_names: Sequence[str] = ()  # for the tensors that they point to
    seconds: float = 0.0  # if not 0, a launch that would take longer raises TooLargeError

    def too_many_blocks(self, kernel: str, most: int) -> LaunchError:
        return LaunchError(
            f"{kernel}: a cooperative launch needs all {math.prod(self.grid)} blocks on the GPU at once, and this one "
            f"holds {most} of them. Launch fewer, and let each loop over the data."
        )


class Kernel(Protocol):
    @property
    def notes(self) -> tuple[str, ...]:
        """On what the compiler left out or ignored, and on what was not checked."""

    def launch(self, call: Launch) -> list[Clue]:
        """Runs it to its end, or raises KernelFaultError."""


class Program(Kernel, Protocol):
    """One kernel, loaded for one case."""

    parameters: tuple[Parameter, ...]
