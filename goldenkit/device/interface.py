"""The interface that a backend implements."""

from collections.abc import Callable
from typing import Any, Protocol

from goldenkit.comparison.rules.language import Rule
from goldenkit.compile.source import KernelSource
from goldenkit.core.dtypes import Array, DType
from goldenkit.core.results import Finding
from goldenkit.device.conditions import Conditions
from goldenkit.device.launch import Program
from goldenkit.device.tensor_maps import TensorMap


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


class Library(Protocol):
    """The host functions of a file and their kernels, compiled for one case."""

    image: bytes
    missing: tuple[str, ...]  # the functions that it may call, and that nothing defines
    uses_pytorch: bool
    overlaps: bool  # some launch had work on two streams with nothing to order it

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

    def encode(self, tensor_map: TensorMap) -> bytes:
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
