"""Three gathers. The suite, case and file names are those of the PTO tile library's tests, so its directories run as
they are. The cases tagged `added` cover what those leave out."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import goldenkit as gk

KERNELS = Path(__file__).with_name("gather.cu")  # so that a suite in another folder can use these operations
BLOCK, DEPTH = 256, 8
# The first column kept, and the step to the next.
PATTERNS = {
    "P0101": (0, 2),
    "P1010": (1, 2),
    "P0001": (0, 4),
    "P0010": (1, 4),
    "P0100": (2, 4),
    "P1000": (3, 4),
    "P1111": (0, 1),
}
ADDED = ("added",)
SHAPES = (range(1, 20), range(1, 600))


def aliases(source, output):
    """The names in this suite's foreign directories come first, then others that are common."""
    return {
        "src0": (source, "input.bin", "input0.bin", "input1.bin"),
        "src1": ("src1.bin", "input1.bin", "input2.bin", "x2_gm.bin"),
        "golden": ("golden.bin", "golden_output.bin"),
        "output": output,
    }


def draw(rng, dtype, shape, low, high, any_bits=False):
    """Whole numbers from low to high, or random bit patterns, NaNs and subnormals among them."""
    if any_bits:
        return rng.integers(0, 256, (*shape, np.dtype(dtype).itemsize), dtype=np.uint8).view(dtype).reshape(shape)
    return rng.integers(low, high + 1, shape).astype(np.float32).astype(dtype)


@dataclass(frozen=True)
class MaskGather:
    dtype: type
    shape: tuple[int, int]
    pattern: str
    any_bits: bool = False
    tags: tuple[str, ...] = ()

    aliases = aliases("x1_gm.bin", "output_z.bin")
    ranges: ClassVar = {"shape": (range(1, 20), range(4, 5000)), "pattern": tuple(PATTERNS), "any_bits": (False, True)}

    def inputs(self, rng):
        return {"src0": draw(rng, self.dtype, self.shape, 1, 99, self.any_bits)}

    def golden(self, src0):
        first, step = PATTERNS[self.pattern]
        return gk.Expect(src0[:, first::step], rule="bits" if self.any_bits else "exact")

    def launch(self, dev, src0, output):
        first, step = PATTERNS[self.pattern]
        if step == 1 and src0[0].nbytes % 4 == 0:  # whole rows move faster as words
            src0, output = src0.view(np.uint32), output.view(np.uint32)
        rows, kept = output.shape
        kernel = dev.kernel(KERNELS, f"mask_gather<{gk.ctype(src0.dtype)}, {first}, {step}, {DEPTH}>")
        kernel((rows, -(-kept // (DEPTH * BLOCK))), BLOCK, (src0, output, src0.shape[1], kept))


@dataclass(frozen=True)
class IndexGather:
    dtype: type
    source_shape: tuple[int, int]
    output_shape: tuple[int, int]
    any_bits: bool = False
    tags: tuple[str, ...] = ()

    aliases = aliases("src0.bin", "output.bin")
    ranges: ClassVar = {"source_shape": SHAPES, "output_shape": SHAPES, "any_bits": (False, True)}

    def inputs(self, rng):
        return {
            "src0": draw(rng, self.dtype, self.source_shape, -20, 19, self.any_bits),
            "src1": rng.integers(0, math.prod(self.source_shape), self.output_shape, dtype=np.int32),
        }

    def golden(self, src0, src1):
        return gk.Expect(src0.reshape(-1)[src1], rule="bits" if self.any_bits else "exact")

    def launch(self, dev, src0, src1, output):
        kernel = dev.kernel(KERNELS, f"index_gather<{gk.ctype(self.dtype)}>")
        kernel(-(-output.size // BLOCK), BLOCK, (src0, src1, output, output.size))


@dataclass(frozen=True)
class CompareGather:
    dtype: type
    shape: tuple[int, int]
    k: int
    condition: str  # "Greater" or "Equal"
    threshold: int | None  # None draws one for each row
    tags: tuple[str, ...] = ()

    aliases = aliases("src.bin", "output.bin")
    ranges: ClassVar = {
        "shape": SHAPES,
        "k": range(1, 130),
        "condition": ("Greater", "Equal"),
        "threshold": (None, 0, 50, 98),
    }

    def inputs(self, rng):
        rows = self.shape[0]
        source = draw(rng, self.dtype, self.shape, 0, 99)
        thresholds = rng.integers(0, 100, rows) if self.threshold is None else np.full(rows, self.threshold)
        return {"src0": source, "src1": thresholds.astype(np.uint32 if source.itemsize == 4 else np.uint16)}

    def golden(self, src0, src1):
        rows, columns = self.shape
        test = np.greater if self.condition == "Greater" else np.equal
        indices = np.zeros((rows, self.k), np.uint32)
        for row, matches in enumerate(test(src0.astype(np.float64), src1[:, None])):
            found = np.flatnonzero(matches)[: self.k]
            indices[row, : found.size] = row * columns + found
        return gk.Expect(indices, rule="exact")

    def launch(self, dev, src0, src1, output):
        name = f"compare_gather<{gk.ctype(self.dtype)}, {gk.ctype(src1.dtype)}, {self.condition}>"
        dev.kernel(KERNELS, name)(self.shape[0], 32, (src0, src1, output, self.shape[1], self.k))


def mask_cases():
    integers = {"U16": np.uint16, "I16": np.int16, "U32": np.uint32, "I32": np.int32}
    for pattern, shape_16_bit, shape_32_bit, integer in [
        ("P0101", (5, 128), (4, 64), "U16"),
        ("P1010", (7, 1024), (7, 1024), "U16"),
        ("P0001", (3, 1056), (3, 1056), "I16"),
        ("P0010", (4, 128), (4, 128), "I16"),
        ("P0100", (5, 256), (5, 256), "U32"),
        ("P1000", (6, 288), (6, 288), "I32"),
        ("P1111", (7, 320), (7, 320), "I32"),
    ]:
        for name, dtype in [("float", np.float32), ("half", np.float16), (integer, integers[integer])]:
            shape = shape_16_bit if np.dtype(dtype).itemsize == 2 else shape_32_bit
            yield f"case1_{name}_{pattern}", MaskGather(dtype, shape, pattern)


def index_cases():
    for name, dtype, pairs in [
        ("float", np.float32, "32x1024_16x64 1024x16_1024x16 16x16_32x32"),
        ("half", np.float16, "16x1024_16x128 1x16_1x16 1x32_1x32 1x64_1x64 1x128_1x128 1x128_1x64 16x16_32x32"),
        ("int32", np.int32, "32x512_16x256"),
        ("int16", np.int16, "32x256_32x64"),
    ]:
        for pair in pairs.split():
            source, output = (tuple(map(int, shape.split("x"))) for shape in pair.split("_"))
            yield f"case_1D_{name}_{pair}", IndexGather(dtype, source, output)


suite = gk.Suite(
    "TGATHERTest",
    {
        **dict(mask_cases()),
        **dict(index_cases()),
        "case1_float_topk": CompareGather(np.float32, (16, 64), 32, "Greater", 80),
        "case2_s32_topk": CompareGather(np.int32, (8, 128), 64, "Equal", 80),
        "case3_float_topk": CompareGather(np.float32, (4, 256), 64, "Equal", 30),
        "case4_half_topk": CompareGather(np.float16, (2, 256), 32, "Greater", 100),
        "case5_half_topk": CompareGather(np.float16, (8, 128), 32, "Equal", 40),
        "mask_bf16_P1010": MaskGather(bfloat16, (5, 128), "P1010", tags=ADDED),
        "mask_e4m3_P0100": MaskGather(float8_e4m3fn, (5, 128), "P0100", tags=ADDED),
        "mask_int8_P0101_odd_width": MaskGather(np.int8, (7, 131), "P0101", tags=ADDED),
        "mask_float_P1000_odd_width": MaskGather(np.float32, (9, 127), "P1000", tags=ADDED),
        "mask_half_P1010_three_blocks_wide": MaskGather(np.float16, (3, 8403), "P1010", tags=ADDED),
        "mask_float_P0101_almost_two_blocks_wide": MaskGather(np.float32, (2, 8190), "P0101", tags=ADDED),
        "mask_half_P1111_any_bits": MaskGather(np.float16, (7, 333), "P1111", any_bits=True, tags=ADDED),
        "index_bf16": IndexGather(bfloat16, (16, 64), (8, 64), tags=ADDED),
        "index_int8_odd_width": IndexGather(np.int8, (13, 37), (7, 41), tags=ADDED),
        "index_e5m2_any_bits": IndexGather(float8_e5m2, (16, 64), (9, 65), any_bits=True, tags=ADDED),
        "index_float_any_bits": IndexGather(np.float32, (32, 128), (33, 63), any_bits=True, tags=ADDED),
        "compare_float_threshold_by_row": CompareGather(np.float32, (16, 64), 64, "Greater", None, tags=ADDED),
        "compare_half_more_than_k": CompareGather(np.float16, (4, 256), 40, "Greater", 50, tags=ADDED),
        "compare_bf16_odd_width": CompareGather(bfloat16, (9, 301), 7, "Equal", None, tags=ADDED),
        # The lanes past the end of a row are idle while there is still room for matches.
        "compare_float_ragged_rows": CompareGather(np.float32, (5, 45), 45, "Greater", 30, tags=ADDED),
    },
    weak={"case4_half_topk": "nothing exceeds its threshold, but foreign directories have this case"},
)
