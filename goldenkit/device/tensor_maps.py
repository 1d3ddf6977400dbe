"""What a CUtensorMap describes, and the limits that the driver sets on it."""

from collections.abc import Sequence

from msgspec import Struct

SWIZZLES = (0, 32, 64, 128)  # in the order of CUtensorMapSwizzle
# In the order of CUtensorMapDataType.
DATA_TYPES = (
    *(("uint8", 1), ("uint16", 2), ("uint32", 4), ("int32", 4), ("uint64", 8), ("int64", 8)),
    *(("float16", 2), ("float32", 4), ("float64", 8), ("bfloat16", 2)),
)


class TensorMap(Struct, frozen=True):
    """Its axes are in the driver's order, the inner one first."""

    data_type: int
    address: int
    extents: Sequence[int]
    strides: Sequence[int]  # in bytes, of all axes but the first
    box: Sequence[int]
    steps: Sequence[int]
    swizzle: int
    fills_with_nan: bool

    @property
    def element_size(self) -> int:
        return DATA_TYPES[self.data_type][1]

    @property
    def flaw(self) -> str:
        """The reason why the driver would refuse it, if there is one."""
        if not 1 <= len(self.extents) <= 5:
            return "it must have 1 to 5 axes"
        row = self.box[0] * self.element_size
        rules = {
            "its address and strides must be multiples of 16 bytes": not any(
                n % 16 for n in (self.address, *self.strides)
            ),
            "each axis must have 1 to 2^32 elements": all(0 < extent <= 2**32 for extent in self.extents),
            "each side of the box must be 1 to 256": all(0 < side <= 256 for side in self.box),
            "each step must be 1 to 8": all(0 < step <= 8 for step in self.steps),
            "a row of the box must be a multiple of 16 bytes": not row % 16,
            "the swizzle must be 0, 32, 64 or 128": self.swizzle in SWIZZLES,
            "a row of the box must fit in the swizzle": not self.swizzle or row <= self.swizzle,
            "only floats have a NaN": not self.fills_with_nan or "float" in DATA_TYPES[self.data_type][0],
        }
        return next((rule for rule, holds in rules.items() if not holds), "")
