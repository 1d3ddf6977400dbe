"""RMSNorm with fp8 output. A value at a rounding boundary may fall either way, but only a few lie there."""

from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

import goldenkit as gk


@dataclass(frozen=True)
class RmsNorm:
    rows: int
    width: int
    epsilon: float = 1e-6

    def inputs(self, rng):
        return {
            "x": rng.standard_normal((self.rows, self.width), np.float32).astype(bfloat16),
            "weight": rng.uniform(1, 200, self.width).astype(np.float32),
        }

    def golden(self, x, weight):
        x = x.astype(np.float64)
        y = x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + self.epsilon) * weight
        # CUDA's cast saturates, and NumPy's would give NaN.
        return gk.Expect(y.clip(-448, 448).astype(np.float32).astype(float8_e4m3fn), rule="ulp:1,differ=0.001")

    def launch(self, dev, x, weight, output):
        dev.kernel("rmsnorm.cu", "rmsnorm")(self.rows, 32, (x, weight, output, self.width, self.epsilon))


suite = gk.Suite("RmsNorm", {"bf16_to_e4m3": RmsNorm(64, 1024)})
