"""The same launcher in a suite. `dev.function` gives a buffer to a parameter that is an at::Tensor."""

from dataclasses import dataclass

import numpy as np

import goldenkit as gk


@dataclass(frozen=True)
class Clamp:
    n: int
    limit: float = 0.5
    requires = "ptx"

    def inputs(self, rng):
        return {"x": rng.standard_normal(self.n, np.float32)}

    def golden(self, x):
        return np.minimum(x, self.limit)

    def launch(self, dev, x, output):
        output.torch.copy_(dev.function("extension.cu", "clamp")(x, self.limit))


suite = gk.Suite("TorchExtension", {"ragged": Clamp(1000)})
