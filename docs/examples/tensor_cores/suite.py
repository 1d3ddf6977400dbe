"""A GEMM on tensor cores, fed by asynchronous copies. Wait for one group too few, and sim names both lines."""

from dataclasses import dataclass

import numpy as np

import goldenkit as gk


@dataclass(frozen=True)
class Gemm:
    m: int
    n: int
    k: int

    requires = "compute_80"  # a GPU of sm_80 or later, or sim
    assumes = ("m % 64 != 0", "n % 64 != 0", "k % 32 != 0", "m > 2097152")  # for `probe`

    def inputs(self, rng):
        return {
            "a": rng.normal(size=(self.m, self.k)).astype(np.float16),
            "b": rng.normal(size=(self.n, self.k)).astype(np.float16),
        }

    def golden(self, a, b):
        return gk.Expect((a.astype(np.float64) @ b.astype(np.float64).T).astype(np.float32), rule="auto")

    def launch(self, dev, a, b, output):
        dev.kernel("tensor_cores.cu", "gemm")((self.n // 64, self.m // 64), 128, (a, b, output, self.n, self.k))


suite = gk.Suite("TensorCores", {"gemm": Gemm(128, 64, 160)})
