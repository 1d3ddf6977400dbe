"""A kernel's parameter types, as include/goldenkit/signature.h has the compiler record them in the binary."""

import struct
from collections.abc import Sequence

from msgspec import Struct

from goldenkit.core.dtypes import TABLE, DType, Scalar, scalar

_MARKER = b"goldenkit-signature-v1:\0"
KINDS = (
    "struct",
    "void",
    "bool",
    "char",
    "int",
    "uint",
    "float",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e8m0fnu",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
    "stream",
    "status",
    "tensor",
    *(UNTYPED := ("integer", "bits")),  # of a file of PTX
)


class Parameter(Struct, frozen=True):
    """One parameter of a kernel or a host function. For a pointer, the other fields describe what it points at."""

    pointer: bool
    kind: str
    lane_size: int  # bytes; a float4 has lanes of 4
    size: int
    reference: bool = False  # to something that the function may change

    @property
    def lane(self) -> Scalar | None:
        """The type of one lane, or None for void and structs."""
        if self.kind in ("char", "int", "uint", "float"):
            return TABLE[f"{self.kind.replace('char', 'int')}{8 * self.lane_size}"]
        return TABLE.get(self.kind)

    def points_at(self, dtype: DType) -> bool:
        if self.kind == "void" or (self.size == dtype.itemsize and (self.kind == "struct" or bool(dtype.names))):
            return True
        if self.kind == "uint":
            return dtype.itemsize in (self.lane_size, self.size)
        if self.lane is None or dtype.names:
            return False
        element = scalar(dtype)
        if element.kind == "complex":
            return self.kind == "float" and self.lane_size * 2 == dtype.itemsize and self.size >= dtype.itemsize
        # Plain char has no sign that its user cares about, and int4 has no C++ type of its own.
        if self.kind == "char" or (self.kind == "int" and element.name == "int4"):
            return self.lane_size == dtype.itemsize and element.kind in ("int", "uint", "bool")
        return self.lane is element

    def __str__(self) -> str:
        if self.kind == "stream":
            return "cudaStream_t"
        if self.kind == "tensor":
            return "at::Tensor"
        if self.kind in UNTYPED:
            return f"{8 * self.size} bits"
        if self.lane is None:
            name = "void" if self.kind == "void" else f"({self.size}-byte struct)"
        else:
            lanes = self.size // self.lane_size
            name = "char" if self.kind == "char" else self.lane.ctype
            name = name if lanes == 1 else f"({lanes}×{name})"
        return f"{name}*" if self.pointer else name


def read_signature(binary: bytes) -> tuple[Parameter, ...]:
    start = binary.index(_MARKER) + len(_MARKER)
    (count,) = struct.unpack_from("<I", binary, start)
    entries = struct.iter_unpack("<4I", binary[start + 4 : start + 4 + 16 * count])
    return tuple(Parameter(way == 1, KINDS[kind], lane, size, way == 2) for way, kind, lane, size in entries)


def signature_in_ptx(parameters: Sequence[Parameter]) -> str:
    """Returns the variable that a compiler would have made of signature.h."""
    entries = (
        struct.pack("<4I", each.pointer, KINDS.index(each.kind), each.lane_size, each.size) for each in parameters
    )
    data = _MARKER + struct.pack("<I", len(parameters)) + b"".join(entries)
    return f".visible .global .align 4 .b8 gk_signature_0[{len(data)}] = {{{', '.join(map(str, data))}}};"
