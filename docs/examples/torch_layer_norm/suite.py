"""A PyTorch operator. It allocates its own result, so only its inputs lie between guards."""

from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16

import goldenkit as gk


@dataclass(frozen=True)
class LayerNorm:
    rows: int
    width: int

    def inputs(self, rng):
        return {"x": rng.standard_normal((self.rows, self.width), np.float32).astype(bfloat16)}

    def golden(self, x):
        x = x.astype(np.float64)
        centred = x - x.mean(axis=1, keepdims=True)
        return (centred / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)).astype(np.float32).astype(bfloat16)

    def launch(self, dev, x, output):
        import torch

        output.torch.copy_(torch.nn.functional.layer_norm(x.torch, (self.width,)))


suite = gk.Suite("TorchLayerNorm", {"bf16": LayerNorm(64, 768)})
