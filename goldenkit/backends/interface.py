"""The interface that a backend implements."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np
from msgspec import Struct, field

from goldenkit.backends.conditions import Conditions
from goldenkit.core.coverage import FileCoverage
from goldenkit.core.dtypes import Array, DType
from goldenkit.core.errors import LaunchError, UnstoppableError
from goldenkit.core.results import Finding
from goldenkit.core.words import counted
from goldenkit.cudasrc.signature import Parameter
from goldenkit.cudasrc.source import KernelSource
from goldenkit.rules.language import Rule

if TYPE_CHECKING:
    from goldenkit.backends.launchers.runtime import Runtime
    from goldenkit.backends.session import Session
    from goldenkit.backends.tensor_maps import TensorMap

Dim3: TypeAlias = tuple[int, int, int]

# Further from a buffer than this, an address may be near it only by chance.
NEAR = 16 * 1024
FAR_AWAY = "an address far from every buffer"


def index_text(linear: int, extent: Dim3) -> str:
    """Writes a thread's or a block's index with as many axes as its launch has."""
    x, y, z = linear % extent[0], linear // extent[0] % extent[1], linear // extent[0] // extent[1]
    return str(x) if extent[1:] == (1, 1) else f"({x}, {y})" if extent[2] == 1 else f"({x}, {y}, {z})"


class Span(Struct, frozen=True):
    """A buffer's place in the address space."""

    name: str
    address: int
    size: int
    element_bits: int = 8
    is_input: bool = False

    def distance(self, address: int) -> int:
        return max(self.address - address, address - (self.address + self.size), 0)

    def describe(self, address: int) -> str:
        """Words an address outside it, as in "src0[1000], past the end of its 1000 elements"."""
        index, length = (address - self.address) * 8 // self.element_bits, self.size * 8 // self.element_bits
        extent = counted(length, "byte" if self.element_bits == 8 else "element")
        side = "before the start" if index < 0 else "past the end" if index >= length else "running over the end"
        return f"{self.element(address)}, {side} of its {extent}"

    def element(self, address: int) -> str:
        index = (address - self.address) * 8 // self.element_bits
        return f"byte {index} of {self.name}" if self.element_bits == 8 else f"{self.name}[{index}]"


class Spans(Sequence[Span]):
    """Buffers, with a table of them for an engine. A launch then takes no step in Python for each buffer."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.items = np.fromiter(spans, object)
        rows = [(span.address, span.size, span.is_input) for span in self.items]
        self.table: Array = np.array(rows, np.uint64).reshape(-1, 3)  # each one's address, size and is_input

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __add__(self, other: "Spans") -> "Spans":
        return self._of(np.concatenate([self.items, other.items]), np.concatenate([self.table, other.table]))

    def selected(self, choice: Array) -> "Spans":
        """Returns those that a mask or an array of indices picks."""
        return self._of(self.items[choice], self.table[choice])

    def without(self, span: Span) -> "Spans":
        return self.selected(self.table[:, 0] != span.address)

    def near(self, address: int, distance: int = 0) -> Span | None:
        """Returns a buffer that holds the address, ends at it, or lies within that distance of it."""
        starts, sizes = self.table[:, 0], self.table[:, 1]
        found = np.flatnonzero((starts <= address + distance) & (starts + sizes >= max(address - distance, 0)))
        return min(self.items[found], key=lambda span: span.distance(address), default=None)

    @staticmethod
    def _of(items: Array, table: Array) -> "Spans":
        made = Spans()
        made.items, made.table = items, table
        return made


class Peak(Struct, frozen=True):
    """The largest exact result of one 32-bit step on the way to an index."""

    place: str
    text: str  # of that line
    value: float
    bits: int  # it wraps at two to this power
    depends_on_data: bool
    wrapped_in: str  # the first thread in which it did

    def __str__(self) -> str:
        return f"a 32-bit index reached {self.value:,.0f} and wrapped at {self.place}, in {self.wrapped_in}"


class Readings(Struct):
    """What the kernels of a launch were seen to do, as `Conditions.watch` asks."""

    coverage: list[FileCoverage] = field(default_factory=list)
    peaks: dict[str, Peak] = field(default_factory=dict)
    # The buffers that the latest kernel wrote, each with its place and, for a stale read, what the buffer held before.
    last_written: dict[Span, tuple[Callable[[], str], Array | None]] = field(default_factory=dict)
    cut_short: bool = False  # a hollow launch took too long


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


class KernelCall(Struct, frozen=True):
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
    footprint: dict[Span, Array] | None = None  # if given, it gets a bit for each Action on each byte of each buffer

    def too_many_blocks(self, kernel: str, most: int) -> LaunchError:
        return LaunchError(
            f"{kernel}: a cooperative launch needs all {math.prod(self.grid)} blocks on the GPU at once, and this one "
            f"holds {most} of them. Launch fewer, and let each loop over the data."
        )


class Clue(Struct, frozen=True):
    """Something that a backend saw, which may explain a failure but is none by itself."""

    kind: Literal[
        "missing-barrier", "conflict", "read-of-atomic", "unset-shared", "unset-local", "absent-lane", "input-write",
        "streams", "unchecked",
    ]  # fmt: skip
    subject: str  # the buffer, or the two lines of a conflict where the backend can make their reads stale
    describe: Callable[[], str]  # lazy, because finding source lines takes time
    is_race: bool = False  # by the memory model, and not only a flag that threads are meant to meet at

    @property
    def may_be_stale(self) -> bool:
        return bool(self.subject) and self.kind in ("missing-barrier", "conflict", "read-of-atomic")


class NoWitnessError(UnstoppableError):
    """A launch with stale reads did not end, which shows nothing."""


class KernelFaultError(UnstoppableError):
    """The kernel did something that ends the launch."""

    def __init__(
        self, finding: Finding, *, unlocated: bool = False, address: int = 0, buffers: Sequence[Span] = ()
    ) -> None:
        super().__init__(finding.message)
        self.finding = finding
        self.unlocated = unlocated  # an overrun whose buffer `Backend.locate` may be able to name
        self.address, self.buffers = address, buffers  # where the backend knows them


class Mapping(Protocol):
    """Device memory with unmapped addresses on both sides. It is freed when nothing refers to it."""

    address: int
    size: int

    def fill(self, offset: int, size: int, byte: int) -> None: ...

    def write(self, offset: int, data: Array) -> None: ...

    def read(self, offset: int, size: int) -> Array: ...

    def retire(self) -> None:
        """Makes any further use of it a fault."""

    def array(self, offset: int, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...] | None = None) -> Any:
        """Returns a view in the backend's array library. `strides` are in bytes."""


class Program(Protocol):
    """One kernel, loaded for one case."""

    parameters: tuple[Parameter, ...]
    notes: tuple[str, ...]  # on what the compiler left out or ignored

    def launch(self, call: KernelCall) -> list[Clue]:
        """Runs it to its end, or raises KernelFaultError."""


class Library(Protocol):
    """The host functions of a file and their kernels, compiled for one case."""

    image: bytes

    @property
    def notes(self) -> tuple[str, ...]: ...


class DeviceComparer(Protocol):
    """Answers, by address and on the device, what would otherwise take a download."""

    def has_room(self, size: int) -> bool: ...

    def upload(self, data: Array) -> Mapping: ...

    def copy(self, target: int, source: int, size: int) -> None: ...

    def holds(self, address: int, size: int, byte: int) -> bool: ...

    def identical(self, one: int, other: int, size: int) -> bool: ...

    def tolerance_used(self, output: int, golden: int, dtype: DType, count: int, rule: Rule) -> float | None:
        """Returns the share of the tolerance that was used, or None unless every element surely passes."""


class Backend(Protocol):
    name: str
    reorders: bool  # whether Conditions.order has any effect
    notes: tuple[str, ...] = ()  # on checks that it has had to weaken

    @property
    def comparer(self) -> DeviceComparer | None: ...

    def map(self, name: str, size: int) -> Mapping: ...

    def compile(self, source: KernelSource) -> Program | Library:
        """Returns a Library if the source names host functions."""

    def runtime(self, session: "Session") -> "Runtime":
        """Returns what answers those functions' calls to CUDA during one launch of a case."""

    def encode(self, tensor_map: "TensorMap") -> bytes:
        """Returns the 128 bytes of a CUtensorMap, which mean something to this backend alone."""

    def machine_code(self, source: KernelSource) -> list[bytes]:
        """Compiles the kernel, and returns its instructions and constants without their source lines."""

    def adopt(self, array: object) -> tuple[int, int, DType] | None:
        """Returns the address, bytes and dtype of a contiguous array of this backend, and None for anything else."""

    def begin(self, conditions: Conditions) -> None:
        """Prepares for a case's `launch`, which may run kernels by other means."""

    def finish(self) -> None:
        """Waits for all work, or raises KernelFaultError."""

    def locate(self, relaunch: Callable[[], object]) -> Finding | None:
        """Repeats a launch that faulted, with the buffers laid out differently, to learn which one it overran."""
