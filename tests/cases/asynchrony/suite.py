"""Twins that lack a wait or a fence of asynchronous work. Run the faulty ones on sim alone: they can hang a GPU."""

from dataclasses import dataclass

import numpy as np

import goldenkit as gk

FAULTS = {
    "small_copies": ("commit", "group", "barrier", "reuse"),
    "bulk_loads": ("more_bytes", "fewer_bytes", "old_phase", "no_such_phase"),
    "bulk_stores": ("fence", "reuse", "exit"),
    "neighbours": ("barrier", "exit"),
    "dependent": ("wait", "write"),
    "products": ("fence", "accumulator", "reuse", "wgmma_fence", "register"),
    "copied_then_stored": ("fence", "size"),
    "round_trip": ("fence",),
    "read_back": ("wait",),
    "traded_registers": ("too_many",),
}


@dataclass(frozen=True)
class Copy:
    kernel: str
    bug: int = 0
    requires = "compute_90a"

    def inputs(self, rng):
        return {"x": rng.integers(1, 256, 512, np.int32)}

    def golden(self, x):
        if self.kernel == "products":
            return gk.Expect(8 * x.sum(keepdims=True, dtype=np.int32), start=np.zeros(1, np.int32))
        return x

    def launch(self, dev, x, output):
        kernel = dev.kernel("kernels.cu", self.kernel, "-arch=sm_90a")
        if self.kernel == "dependent":
            kernel(1, 128, (x, output, 0))
            kernel(1, 128, (output, x := dev.empty(512, np.int32), 0))
        blocks = 2 if self.kernel == "neighbours" else 1
        threads = 384 if self.kernel == "traded_registers" else 128
        kernel(blocks, threads, (x, output, self.bug), cluster=blocks, dependent=self.kernel == "dependent")


class Launched(Copy):
    def launch(self, dev, x, output):
        copy = dev.function("launcher.cu", "copy", "-gencode arch=compute_90a,code=sm_90a -lcuda")
        assert copy(x, output, self.kernel == "by_name") == 0


cases = {f"{name}_ok": Copy(name) for name in FAULTS} | {f"{way}_ok": Launched(way) for way in ("by_name", "linked")}
for name, faults in FAULTS.items():
    cases |= {f"{name}_{fault}_bug": Copy(name, number) for number, fault in enumerate(faults, 1)}
suite = gk.Suite("Asynchrony", cases)
