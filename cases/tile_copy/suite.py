"""A matrix goes through shared memory tile by tile, and must come out bit for bit.

Each case runs with ordinary loads and stores (`portable_*`) and with Hopper's copy engine (`hopper_*`). The shapes
are those of Composable Kernel's tile copy test; the cases tagged `added` cover what that leaves out.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import ClassVar

import numpy as np
from ml_dtypes import float8_e4m3fn

import goldenkit as gk

HERE = Path(__file__).parent
TILE = 16
VECTOR_BYTES = 16
DTYPES = {"f16": np.float16, "fp8": float8_e4m3fn}
LAYOUTS = ("row", "col")
GATHERS = (None, "permutation", "repeats")
INDEX_TYPES = (np.uint16, np.uint32)


@dataclass(frozen=True)
class TileCopy:
    """The arrays are the stored rows, so a column-major m×n matrix is n rows of m."""

    dtype: type
    m: int
    n: int
    layout: str = "row"
    gather: str | None = None  # how src1 reorders the 16 rows of every tile
    cluster: bool = False  # two blocks share each source tile, and both write it out
    index_type: type = np.uint16
    x_gap: int = 0  # elements between one stored row and the next
    y_gap: int = 0
    wide: bool = False  # tiles of 16 long rows, moved as vectors: the fast way for a large matrix
    any_bits: bool = False  # NaNs, infinities and large values too
    tags: tuple[str, ...] = ()

    wide_tile = 64  # a wide tile's columns, in vectors
    ranges: ClassVar = {
        "dtype": tuple(DTYPES.values()),
        # Only the plain copy takes ragged sizes, so most of these are whole tiles.
        **dict.fromkeys(("m", "n"), (1, 15, 16, 17, 32, 33, 48, 64, 96, 128, 544, 1056)),
        **dict.fromkeys(("x_gap", "y_gap"), (0, 3, 16, 32)),
        **dict.fromkeys(("cluster", "wide", "any_bits"), (False, True)),
        "layout": LAYOUTS,
        "gather": GATHERS,
        "index_type": INDEX_TYPES,
    }

    def __post_init__(self):
        choices = {"dtype": tuple(DTYPES.values()), "layout": LAYOUTS, "gather": GATHERS, "index_type": INDEX_TYPES}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}")
        if min(self.m, self.n) < 1 or min(self.x_gap, self.y_gap) < 0:
            raise ValueError("m and n must be at least 1, and the gaps at least 0")
        if self.gather and self.stored[0] % TILE:
            raise ValueError(f"a gather needs a multiple of {TILE} stored rows, not {self.stored[0]}")
        if self.cluster and (self.layout != "row" or self.m % (2 * TILE)):
            raise ValueError(f"a cluster needs layout 'row' and m a multiple of {2 * TILE}")
        if self.wide:
            self.require_whole_vectors("a wide tile")

    def require_whole_vectors(self, what):
        if any(count * self.itemsize % VECTOR_BYTES for count in (self.stored[1], self.x_gap, self.y_gap)):
            raise ValueError(f"{what} needs stored rows and gaps that are multiples of {VECTOR_BYTES} bytes")

    @property
    def stored(self):
        return (self.m, self.n) if self.layout == "row" else (self.n, self.m)

    @property
    def itemsize(self):
        return np.dtype(self.dtype).itemsize

    @property
    def copies(self):
        return 2 if self.cluster else 1

    def inputs(self, rng):
        rows, columns = self.stored
        stride = columns + self.x_gap
        if self.any_bits:
            x = rng.integers(0, 256, (rows, stride * self.itemsize), dtype=np.uint8).view(self.dtype)
        else:
            x = (rng.random((rows, stride), np.float32) - 0.5).astype(self.dtype)
        if not self.gather:
            return {"src0": x}
        order = rng.choice(TILE, TILE, replace=self.gather == "repeats")
        return {"src0": x, "src1": order.astype(self.index_type)}

    def golden(self, src0, src1=None):
        rows, columns = self.stored
        tile, within = np.divmod(np.arange(rows), TILE)
        source_rows = TILE * (tile // self.copies) + (src1[within] if self.gather else within)
        y = np.zeros((rows, columns + self.y_gap), self.dtype)
        y[:, :columns] = src0[source_rows, :columns]
        return gk.Expect(y, rule="bits", untouched=np.arange(y.shape[1]) >= columns if self.y_gap else None)

    def launch(self, dev, src0, output, src1=None):
        # The kernels only move bits, so they see unsigned integers or vectors, and count the columns in those.
        unit, size, width = gk.ctype(f"uint{8 * self.itemsize}"), self.itemsize, TILE
        if self.wide:
            unit, size, width = "uint4", VECTOR_BYTES, self.wide_tile
            src0, output = src0.view(np.uint32), output.view(np.uint32)
        rows, columns = self.stored
        columns, *strides = ((columns + gap) * self.itemsize // size for gap in (0, self.x_gap, self.y_gap))
        grid = (-(-rows // TILE), -(-columns // width))
        arguments = (src0, src1, output, rows, columns, *strides)
        self.start(dev, f"{unit}, {gk.ctype(self.index_type)}, {width}", grid, arguments)

    def start(self, dev, template, grid, arguments):
        threads = 256 if self.wide else 32
        kernel = dev.kernel(HERE / "portable.cu", f"copy_tiles<{template}, {threads}>")
        kernel(grid, threads, (*arguments, self.copies))


@dataclass(frozen=True)
class HopperTileCopy(TileCopy):
    requires = "compute_90"
    assumes = ("placement",)  # a bulk copy needs addresses aligned to 16 bytes
    wide_tile = 128

    def __post_init__(self):
        super().__post_init__()
        self.require_whole_vectors("a bulk copy")

    def start(self, dev, template, grid, arguments):
        dev.kernel(HERE / "hopper.cu", f"bulk_copy_tiles<{template}, {self.copies}>")(grid, 32, arguments)


def cases(copy):
    shapes = {"Sanity": (16, 16), "Rectangle": (64, 32), "LargeDim": (256, 256)}
    for type_name, dtype in DTYPES.items():
        for (test, shape), layout in product(shapes.items(), LAYOUTS):
            yield f"{test}_{type_name}_{layout}", copy(dtype, *shape, layout)
            yield f"{test}_{type_name}_{layout}_gather", copy(dtype, *shape, layout, gather="permutation")
        yield f"SanityCluster_{type_name}", copy(dtype, 32, 16, cluster=True)

    f16, fp8, added = np.float16, float8_e4m3fn, ("added",)
    yield "any_bits_f16", copy(f16, 128, 128, any_bits=True, tags=added)
    yield "any_bits_fp8", copy(fp8, 64, 32, "col", any_bits=True, tags=added)
    yield "strides_48_64", copy(f16, 64, 32, x_gap=16, y_gap=32, tags=added)
    yield "ragged_19x40", copy(f16, 19, 40, x_gap=8, y_gap=16, tags=added)
    yield "gather_uint32", copy(f16, 64, 32, gather="permutation", index_type=np.uint32, tags=added)
    yield "gather_repeats", copy(fp8, 64, 32, gather="repeats", tags=added)
    yield "cluster_64x32", copy(f16, 64, 32, cluster=True, tags=added)
    yield "cluster_gather", copy(fp8, 64, 32, gather="permutation", cluster=True, tags=added)
    yield "wide_ragged", copy(f16, 35, 1048, x_gap=8, y_gap=24, wide=True, tags=added)
    yield "wide_cluster_gather", copy(fp8, 96, 2064, gather="permutation", cluster=True, wide=True, tags=added)


suite = gk.Suite(
    "TileCopy",
    {
        **{f"portable_{name}": operation for name, operation in cases(TileCopy)},
        "portable_ragged_17x33_f16": TileCopy(np.float16, 17, 33, tags=("added",)),
        "portable_ragged_17x33_fp8_col": TileCopy(float8_e4m3fn, 17, 33, "col", x_gap=2, y_gap=5, tags=("added",)),
        # Its last row ends where mapped memory does, so a GPU too sees a load from one column further.
        "portable_ragged_16x24_f16": TileCopy(np.float16, 16, 24, tags=("added",)),
        **{f"hopper_{name}": operation for name, operation in cases(HopperTileCopy)},
    },
)
