"""bf16 causal attention. An output near zero can be a sum of large terms, so each element gets its own bound."""

from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16

import goldenkit as gk


@dataclass(frozen=True)
class CausalAttention:
    length: int
    width: int

    assumes = ("width == 0", "width > 1024", "rounding")  # for `probe`: a row is a block, and weights are bfloat16

    def inputs(self, rng):
        return {name: rng.standard_normal((self.length, self.width), np.float32).astype(bfloat16) for name in "qkv"}

    def golden(self, q, k, v):
        q, k, v = (matrix.astype(np.float64) for matrix in (q, k, v))
        scores = np.where(np.tri(self.length, dtype=bool), q @ k.T / np.sqrt(self.width), -np.inf)
        p = np.exp(scores - scores.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        # Each weight's rounding error is independent, so they add in quadrature.
        exact = (p @ v).astype(np.float32).astype(bfloat16)
        return gk.Expect(exact, rule="default", atol=8e-3 * np.sqrt(p**2 @ v**2))

    def launch(self, dev, q, k, v, output):
        kernel = dev.kernel("attention.cu", "causal_attention")
        kernel(self.length, self.width, (q, k, v, output, self.width), shared_mem=4 * self.length)


suite = gk.Suite("Attention", {"bf16_causal": CausalAttention(256, 64)})
