"""Faults that the fixed cases miss and a sweep must find."""

import os
from dataclasses import dataclass

import numpy as np

import goldenkit as gk


@dataclass(frozen=True)
class RowSums:
    shape: tuple[int, int]

    ranges = {"shape": (range(1, 9), range(1, 300))}

    def inputs(self, rng):
        return {"src0": rng.integers(1, 100, self.shape, dtype=np.int32)}

    def golden(self, src0):
        return src0.sum(axis=1, dtype=np.int32)

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "row_sums")(self.shape[0], 32, (src0, output, self.shape[1]))


@dataclass(frozen=True)
class Negate:
    dtype: type
    n: int

    ranges = {"dtype": (np.float32, np.float64), "n": range(1, 1000)}

    def inputs(self, rng):
        return {"src0": rng.uniform(-1, 1, self.n).astype(self.dtype)}

    def golden(self, src0):
        return -src0

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", f"negate<{gk.ctype(self.dtype)}>")(-(-self.n // 256), 256, (src0, output, self.n))


@dataclass(frozen=True)
class ArgMax:
    n: int
    levels: int

    ranges = {"n": range(1, 200), "levels": (4, 1000, 10**9)}

    def inputs(self, rng):
        return {"src0": rng.integers(0, self.levels, self.n, dtype=np.int32)}

    def golden(self, src0):
        return np.int32([src0.argmax()])

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "argmax")(1, 1, (src0, output, self.n))


@dataclass(frozen=True)
class Stall:
    n: int

    ranges = {"n": range(1, 8)}

    def inputs(self, rng):
        return {}

    def golden(self):
        return np.int32([self.n])

    def launch(self, dev, output):
        dev.kernel("kernels.cu", "stall")(1, 1, (output, self.n))


class Abort(Stall):
    def launch(self, dev, output):
        if self.n > 4:
            os.abort()
        super().launch(dev, output)


suite = gk.Suite(
    "Missed",
    {
        "width": RowSums((4, 128)),
        "blocks": Negate(np.float64, 256),
        "tie": ArgMax(100, 10**9),
        "hang": Stall(3),
        "crash": Abort(3),
    },
)
