"""Cases whose manifests hold the optional fields: strides, axes and a snapshot. One has no golden at all."""

import numpy as np

import goldenkit as gk


class Strided:
    def inputs(self, rng):
        return {"src0": gk.Strided(np.arange(48, dtype=np.float32).reshape(4, 12)[::-1, 1::3])}

    def golden(self, src0):
        return gk.Expect(2 * src0, axes=("head", "dim"))

    def launch(self, dev, src0, output):
        assert src0.strides == (-12, 3)
        output.array[...] = 2 * src0.array


class Snapshot(Strided):
    def golden(self, src0):
        return gk.Snapshot(src0.shape, src0.dtype)


class Checked(Strided):
    golden = None

    def check(self, src0, output):
        assert (output == 2 * src0).all()


suite = gk.Suite("Format", {"strided": Strided(), "snapshot": Snapshot(), "checked": Checked()})
