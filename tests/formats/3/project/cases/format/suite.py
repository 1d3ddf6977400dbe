"""A case that names no rule, so its directory holds the limits of rule fitted. Its reference is in another module."""

import numpy as np
from sums import row_sums

import goldenkit as gk


class Sums:
    def inputs(self, rng):
        return {"src0": rng.integers(-99, 99, (4, 8)).astype(np.float32) / 7}

    def golden(self, src0):
        return row_sums(src0.astype(np.float64))

    def launch(self, dev, src0, output):
        output.array[...] = row_sums(src0.array)


suite = gk.Suite("Format", {"sums": Sums()})
