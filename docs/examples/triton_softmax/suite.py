"""A Triton kernel. It works on goldenkit's own buffers, so their guards and poison apply to it too."""

from dataclasses import dataclass

import numpy as np

import goldenkit as gk


@dataclass(frozen=True)
class Softmax:
    rows: int
    width: int

    requires = "ptx"  # a GPU or sim
    assumes = ("width > 8192",)  # for `probe`: a row is a block

    def inputs(self, rng):
        return {"x": rng.standard_normal((self.rows, self.width), np.float32)}

    def golden(self, x):
        weights = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    def launch(self, dev, x, output):
        # Imported here, so that the suite loads on a machine without Triton.
        from softmax_kernel import softmax

        softmax[(self.rows,)](x.array, output.array, self.width, BLOCK=1 << (self.width - 1).bit_length())


suite = gk.Suite("TritonSoftmax", {"ragged": Softmax(37, 1000)})
