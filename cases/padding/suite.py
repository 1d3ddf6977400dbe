"""Appends zero rows to each matrix of a list, or strips them again, in one launch.

The matrices lie back to back in one buffer. The cases named after a dtype alone follow TransformerEngine's tests;
those tagged `added` cover what they leave out.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import goldenkit as gk

KERNEL = Path(__file__).with_name("padding.cu")  # so that a suite in another folder can use these operations
BLOCK, VECTORS_PER_THREAD, VECTOR_BYTES = 256, 4, 16
DTYPES = {
    "float32": np.float32,
    "float16": np.float16,
    "bfloat16": bfloat16,
    "float8e5m2": float8_e5m2,
    "float8e4m3": float8_e4m3fn,
}


def starts(sizes):
    return np.cumsum(sizes) - sizes


@dataclass(frozen=True)
class Pad:
    dtype: type
    shapes: tuple[tuple[int, int], ...]  # without the padding
    multiple: int = 16  # heights are rounded up to this
    any_bits: bool = False  # random bit patterns, NaNs and infinities among them
    origin: int = 0  # added to the offsets and taken off the pointers: tests huge offsets without the memory
    tags: tuple[str, ...] = ()

    requires = "ptx"  # a launcher runs on a GPU or on sim
    ranges: ClassVar = {
        "dtype": tuple(DTYPES.values()),
        "shapes": [((h, w), (3, 5), (w, h)) for h in (0, 1, 15, 16, 17, 43) for w in (1, 2, 7, 16, 129, 257)],
        "multiple": range(1, 70),
        "any_bits": (False, True),
        "origin": (0, 2**32),
    }

    def __post_init__(self):
        if self.dtype not in DTYPES.values():
            raise ValueError(f"all tensors must share one dtype ({', '.join(DTYPES)}), not {self.dtype}")
        for shape in self.shapes:
            if np.shape(shape) != (2,) or min(shape) < 0:
                raise ValueError(f"each shape must be (height, width), both 0 or more, not {shape}")
        if self.multiple < 1:
            raise ValueError(f"multiple must be 1 or more, not {self.multiple}")
        if self.origin < 0 or self.origin % VECTOR_BYTES:
            raise ValueError(f"origin must be 0 or a positive multiple of {VECTOR_BYTES}, not {self.origin}")

    def sizes(self):
        """The elements of each source tensor, and of each output tensor."""
        heights, widths = np.array(self.shapes, np.int64).reshape(-1, 2).T
        return heights * widths, -(-heights // self.multiple) * self.multiple * widths

    def blocks(self):
        """For each tensor. They begin at the last vector boundary before it."""
        vector, sizes = VECTOR_BYTES // np.dtype(self.dtype).itemsize, self.sizes()[1]
        return np.where(sizes, -(-(starts(sizes) % vector + sizes) // (BLOCK * VECTORS_PER_THREAD * vector)), 0)

    def inputs(self, rng):
        source, _ = self.sizes()
        if self.any_bits:
            src0 = rng.integers(0, 256, source.sum() * np.dtype(self.dtype).itemsize, np.uint8).view(self.dtype)
        else:
            src0 = rng.uniform(-2, 1, source.sum()).astype(np.float32).astype(self.dtype)
        return {"src0": src0, "table": self.table()}

    def table(self):
        source, output = self.sizes()
        offsets = self.origin + starts(source), self.origin + starts(output)
        return np.column_stack([starts(self.blocks()), *offsets, np.minimum(source, output), output])

    def golden(self, src0):
        source, output = self.sizes()
        result = np.zeros(output.sum(), self.dtype)
        for (height, width), read, write in zip(self.shapes, starts(source), starts(output), strict=True):
            result[write : write + height * width] = src0[read : read + height * width]
        return gk.Expect(result, rule="bits")

    def launch(self, dev, src0, table, output):
        width, row = np.dtype(self.dtype).itemsize, np.dtype("i8,i8,i8,i8,i8")
        data = [buffer.ptr - self.origin * width if self.origin else buffer for buffer in (src0, output)]
        last = self.table()[-1].view(row) if self.shapes else np.zeros(1, row)
        dev.function(KERNEL, "pad_tensors")(*data, width, table.view(row), len(table), last, dev.stream)


class Unpad(Pad):
    def sizes(self):
        return super().sizes()[::-1]


EIGHT = ((1, 1), (1, 768), (768, 1), (768, 768), (43, 43), (43, 256), (256, 43), (256, 256))
# Every alignment and small size, empty tensors among them; the last one has padding.
SEVENTY = tuple((i % 19, 1 + i % 7) for i in range(70))
ADDED = ("added",)


def cases():
    for name, operation in [("pad", Pad), ("unpad", Unpad)]:
        for label, dtype in DTYPES.items():
            yield f"{name}_{label}", operation(dtype, EIGHT)
        for label in ("float32", "bfloat16", "float8e5m2"):
            yield f"{name}_{label}_70_tensors_any_bits", operation(DTYPES[label], SEVENTY, any_bits=True, tags=ADDED)
        yield f"{name}_to_512_rows", operation(np.float16, ((1, 768),), multiple=512, tags=ADDED)
        yield f"{name}_to_3_rows", operation(float8_e4m3fn, ((2, 5), (4, 0), (263, 127), (7, 9)), 3, tags=ADDED)
        yield f"{name}_64_bit_offsets", operation(np.float32, ((5, 3), (131, 67), (3, 8)), origin=2**32, tags=ADDED)


suite = gk.Suite("Padding", dict(cases()))
