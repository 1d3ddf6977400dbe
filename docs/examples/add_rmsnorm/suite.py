from dataclasses import dataclass

import torch

import goldenkit as gk


@dataclass
class AddRmsNorm:
    dtype: torch.dtype
    shape: tuple
    arrays = "torch"

    def inputs(self, rng):
        x, residual = torch.randn(2, *self.shape, dtype=self.dtype)
        return {"x": x, "residual": residual, "weight": torch.randn(self.shape[1], dtype=self.dtype)}

    def golden(self, x, residual, weight):
        y = torch.rms_norm((x + residual).double(), weight.shape, weight.double(), 1e-6).to(self.dtype)
        return {"x": gk.Expect(y, start="x"), "residual": gk.Expect(x + residual, start="residual")}

    def launch(self, dev, x, residual, weight):
        dev.kernel("kernel.cu", f"add_rmsnorm<{gk.ctype(self.dtype)}>")(len(x), 32, (x, residual, weight, len(weight)))


shapes = [(1, 64), (7, 769), (32, 1024), (5, 4096)]
suite = gk.Suite("AddRmsNorm", gk.cases(AddRmsNorm, dtype=[torch.float16, torch.bfloat16], shape=shapes))
