"""An fp16 GEMM with a long inner dimension. The default rule tells float32 accumulation from float16."""

from dataclasses import dataclass

import numpy as np

import goldenkit as gk


@dataclass(frozen=True)
class Gemm:
    m: int
    n: int
    k: int

    assumes = ("k % 16 != 0", "overflow")  # for `probe`: its indices have 32 bits

    def inputs(self, rng):
        return {
            "a": rng.normal(size=(self.m, self.k)).astype(np.float16),
            "b": rng.normal(size=(self.k, self.n)).astype(np.float16),
        }

    def golden(self, a, b):
        return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float16)

    def launch(self, dev, a, b, output):
        grid = (-(-self.n // 16), -(-self.m // 16))
        dev.kernel("gemm.cu", "gemm")(grid, (16, 16), (a, b, output, self.m, self.n, self.k))


suite = gk.Suite("Gemm", {"half_k4096": Gemm(24, 40, 4096)})
