"""A launcher that takes tensors is tested through its extension, which gets goldenkit's guarded buffers."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import goldenkit as gk


@cache
def operators():
    """Your own extension would simply be imported. Building this one takes a minute, so give --timeout 600."""
    import torch
    from torch.utils.cpp_extension import load

    load("example", [str(Path(__file__).with_name("extension.cu"))], is_python_module=False)
    return torch.ops.example


@dataclass(frozen=True)
class Clamp:
    n: int
    limit: float = 0.5
    requires = "cuda"

    def inputs(self, rng):
        return {"x": rng.standard_normal(self.n, np.float32)}

    def golden(self, x):
        return np.minimum(x, self.limit)

    def launch(self, dev, x, output):
        operators().clamp(x.torch, output.torch, self.limit)


suite = gk.Suite("TorchExtension", {"ragged": Clamp(1000)})
