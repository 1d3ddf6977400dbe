"""Where buffers lie, and words for an address in or near one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from goldenkit.core.dtypes import Array
from goldenkit.core.words import counted

# Further from a buffer than this, an address may be near it only by chance.
NEAR = 16 * 1024
FAR_AWAY = "an address far from every buffer"


class Span(Struct, frozen=True):
    """A buffer's place in the address space."""

    name: str
    address: int
    size: int
    element_bits: int = 8
    is_input: bool = False
    poison: int = 0  # the 16 bits that repeat wherever nothing has written
    poison_unit: int = 0  # the fewest bytes of that which count as unwritten: 1, 2 or 4, or 0 if it has no poison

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
        rows = [(span.address, span.size, span.is_input, span.poison, span.poison_unit) for span in self.items]
        self.table: Array = np.array(rows, np.uint64).reshape(-1, 5)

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
