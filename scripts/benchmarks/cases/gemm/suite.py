"""Square matrix products: in halves on tensor cores, and in floats without them."""

from dataclasses import dataclass

import numpy as np

import goldenkit as gk


@dataclass(frozen=True)
class Gemm:
    file: str
    threads: int
    dtype: type
    n: int

    def inputs(self, rng):
        return {name: rng.normal(size=(self.n, self.n)).astype(self.dtype) for name in "ab"}

    def golden(self, a, b):
        return gk.Expect(a.astype(np.float32) @ b.astype(np.float32).T, rule="close:atol=1e-3,rtol=1e-4")

    def launch(self, dev, a, b, output):
        dev.kernel(self.file, "gemm")((self.n // 64,) * 2, self.threads, (a, b, output, self.n, self.n))


TENSOR_CORES = "../../../../docs/examples/tensor_cores/tensor_cores.cu"
cases = {"halves": Gemm(TENSOR_CORES, 128, np.float16, 1024), "floats": Gemm("sgemm.cu", 256, np.float32, 768)}
suite = gk.Suite("Gemm", cases)
