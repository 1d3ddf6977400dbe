"""Cases whose directories hold the limits of rule auto, for a plain array and for records in groups."""

import numpy as np

import goldenkit as gk


class Sums:
    def inputs(self, rng):
        return {"src0": rng.integers(-99, 99, (4, 8)).astype(np.float32) / 7}

    def result(self, src0):
        return src0.sum(axis=1).astype(np.float32)

    def golden(self, src0):
        return gk.Expect(self.result(src0.astype(np.float64)), rule="auto")

    def launch(self, dev, src0, output):
        output.array[...] = self.result(src0.array)


class Records(Sums):
    def result(self, src0):
        records = np.zeros(len(src0), [("sum", np.float32), ("best", np.int32)])
        records["sum"], records["best"] = src0.sum(axis=1), src0.argmax(axis=1)
        return records

    def golden(self, src0):
        return gk.Expect(self.result(src0.astype(np.float64))[::-1], rule={"sum": "auto"}, groups=0)


suite = gk.Suite("Format", {"sums": Sums(), "records": Records()})
