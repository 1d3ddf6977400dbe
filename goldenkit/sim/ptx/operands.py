"""Gives each register and constant its place, which holds one value for each of a warp's 32 lanes."""

import re
import struct
from collections.abc import Hashable, Sequence
from functools import lru_cache

from goldenkit.sim.engine.abi import CONSTANT, WIDE, Slot
from goldenkit.sim.ptx.parser import bits_of

_NARROW_BYTES = 32 * 4
SINK = _NARROW_BYTES  # takes results that nobody wants; the place before it serves as every unused operand
_INDICES = [f"%{name}.{axis}" for name in ("tid", "ctaid") for axis in "xyz"]
PLACE_REGISTERS = {name: SINK + _NARROW_BYTES * number for number, name in enumerate([*_INDICES, "%warpid"], 1)}
LANE_REGISTERS = {
    "%laneid": range(32),
    "%lanemask_eq": [1 << lane for lane in range(32)],
    "%lanemask_lt": [(1 << lane) - 1 for lane in range(32)],
    "%lanemask_le": [(2 << lane) - 1 for lane in range(32)],
    "%lanemask_ge": [-1 << lane for lane in range(32)],
    "%lanemask_gt": [-2 << lane for lane in range(32)],
}
CLUSTER_REGISTERS = (
    *(f"%{name}.{axis}" for name in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid") for axis in "xyz"),
    *("%cluster_ctarank", "%cluster_nctarank"),
)
# The program sets these before each launch.
LAUNCH_REGISTERS = (
    *(f"%{name}.{axis}" for name in ("ntid", "nctaid") for axis in "xyz"),
    *("%dynamic_smem_size", "%total_smem_size", "%envreg1", "%envreg2", "%nsmid", "%smid", "%nwarpid"),
)


class Storage:
    def __init__(self) -> None:
        self.register_bytes = max(PLACE_REGISTERS.values()) + _NARROW_BYTES
        self.registers: list[Slot] = []  # with the bytes of one lane
        self.constants = bytearray(_NARROW_BYTES)  # never empty, so that it has an address
        self.numbers: set[int] = set()  # the places of the constants that are the same in all lanes
        self._places: dict[Hashable, int] = {}

    def register(self, key: Hashable, bits: int = 32) -> int:
        if key not in self._places:
            self._places[key] = self.register_bytes | (WIDE if bits == 64 else 0)
            self.registers.append(Slot(self.register_bytes, 8 if bits == 64 else 4))
            self.register_bytes += 32 * self.registers[-1].size
        return self._places[key]

    def share(self, key: Hashable, place: int) -> None:
        self._places[key] = place

    def number(self, value: int, bits: int = 32) -> int:
        return self.constant((value, bits == 64), [value], bits)

    def constant(self, key: Hashable, values: Sequence[int] = (0,), bits: int = 32) -> int:
        """Returns the place of a constant, which has one value for all lanes or one for each."""
        if key not in self._places:
            self._places[key] = len(self.constants) | CONSTANT | (WIDE if bits == 64 else 0)
            self.constants += _packed(values, bits) * (32 // len(values))
            if len(values) == 1:
                self.numbers.add(self._places[key])
        return self._places[key]

    def set_constant(self, key: Hashable, value: int) -> None:
        """Changes a named constant, if any instruction uses it."""
        if place := self._places.get(key):
            start, data = place & ~(CONSTANT | WIDE), _packed([value], 64 if place & WIDE else 32) * 32
            self.constants[start : start + len(data)] = data


def _packed(values: Sequence[int], bits: int) -> bytes:
    size = 8 if bits == 64 else 4
    return b"".join((value % 256**size).to_bytes(size, "little") for value in values)


@lru_cache(maxsize=4096)
def literal(text: str, type_name: str) -> int | None:
    """Returns the bits of a number as an operand of this type has them, or None if `text` is no number."""
    if whole := re.fullmatch(r"([+-]?)(0[xX][\da-fA-F]+|0[bB][01]+|\d+)U?", text):
        value = int(whole[1] + whole[2], 8 if re.fullmatch(r"0\d+", whole[2]) else 0)
        return int(bool(value)) if type_name == "pred" else value
    if spelled := re.fullmatch(r"0(?:[fF]([\da-fA-F]{8})|[dD]([\da-fA-F]{16}))", text):
        digits = spelled[1] or spelled[2]
        if 4 * len(digits) == bits_of(type_name):
            return int(digits, 16)
        (real,) = struct.unpack(">f" if spelled[1] else ">d", bytes.fromhex(digits))
    elif re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text):
        real = float(text)
    else:
        return 32 if text == "WARP_SZ" else None
    return int.from_bytes(struct.pack("<d" if bits_of(type_name) == 64 else "<f", real), "little")
