"""Twins that only the memory model tells apart, and right kernels that race."""

from dataclasses import dataclass

import numpy as np

import goldenkit as gk

TWINS = (
    *("warp_barrier", "writers_fence", "readers_fence", "volatile_data", "fence_scope", "atomic_scope"),
    *("barrier_before_flag", "release_and_acquire", "lock", "lost_update", "stale_index"),
)


@dataclass(frozen=True)
class Sum:
    kernel: str
    bug: bool = False
    requires = "ptx"

    def inputs(self, rng):
        return {"x": rng.integers(1, 1000, 256, np.int32)}

    def golden(self, x):
        return gk.Expect(x.sum(keepdims=True, dtype=np.int32), start=np.zeros(1, np.int32))

    def launch(self, dev, x, output):
        dev.kernel("kernels.cu", self.kernel)(4, 64, (x, output, dev.zeros(8, np.int32), self.bug))


right = {f"{name}_ok": Sum(name) for name in (*TWINS, "look_first", "either_sees_the_other")}
suite = gk.Suite("Races", right | {f"{name}_bug": Sum(name, bug=True) for name in TWINS})
