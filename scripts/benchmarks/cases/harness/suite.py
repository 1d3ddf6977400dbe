"""A kernel that costs next to nothing, so that the time is the harness's."""

import numpy as np

import goldenkit as gk


class Scale:
    def inputs(self, rng):
        return {"src0": rng.random(1 << 28, np.float32)}

    def golden(self, src0):
        # A division, so that the output is close to the golden without being its bytes.
        return src0 / np.float32(10)

    def launch(self, dev, src0, output):
        dev.kernel("scale.cu", "scale")(src0.size // 256, 256, (src0, output))


suite = gk.Suite("Harness", {"gibibyte": Scale()})
