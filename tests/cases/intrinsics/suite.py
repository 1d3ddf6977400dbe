"""Holds the cpu backend's stand-ins to what a real GPU computes.

The files in recorded/ are an H200's own outputs. After a change to kernels.cu, delete the kernel's
file, run this suite with --backend cuda, and copy the case's output.bin there.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import goldenkit as gk

HERE = Path(__file__).parent
BODIES = dict(re.findall(r"^KERNEL\((\w+)\) \{(.*?)^\}", (HERE / "kernels.cu").read_text(), re.MULTILINE | re.DOTALL))
# A GPU's maths functions are good to a few steps of their type. Everything else is exact.
RULES = {"maths": "close:atol=1e-6,rtol=3e-6", "half_maths": "close:atol=1e-4,rtol=8e-3"}


@dataclass(frozen=True)
class Recorded:
    kernel: str

    def inputs(self, rng):
        return {"reals": gk.load("reals.npy"), "integers": gk.load("integers.npy")}

    def golden(self):
        shape = (BODIES[self.kernel].count("PUT(") + 2 * BODIES[self.kernel].count("UPDATE("), 64)
        path = HERE / "recorded" / f"{self.kernel}.bin"
        values = gk.load(path, "float64", shape) if path.exists() else np.zeros(shape)
        return gk.Expect(values, rule=RULES.get(self.kernel, "exact"))

    def launch(self, dev, reals, integers, output):
        dev.kernel("kernels.cu", f"{self.kernel}<>")(1, 64, (reals, integers, dev.empty(64, "int64"), output))


suite = gk.Suite("Intrinsics", {kernel: Recorded(kernel) for kernel in BODIES})
