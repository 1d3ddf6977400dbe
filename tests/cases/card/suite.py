"""Twins on what a card allows and on how its runtime waits. Run the faulty ones on sim alone."""

from dataclasses import dataclass

import numpy as np

import goldenkit as gk

BLOCKS = {"uncleared_flag": 2, "race_among_many": 2, "shared_polling": 3}
KERNELS = (
    "overtaken_read uncleared_flag erased_after_a_loop shared_alignment fragment_stride vector_atomic deep_recursion "
    "many_registers large_angle race_among_many"
)
LAUNCHERS = "staged_copy query pool overlapping_copy last_error wrong_free large_cluster heap_limit"


@dataclass(frozen=True)
class Kernel:
    name: str
    bug: bool = False
    requires = "compute_90"

    def inputs(self, rng):
        return {"x": rng.uniform(1, 2, 256).astype(np.float32)}

    def golden(self, x):
        return gk.Expect(2 * x, rule="exact")

    def launch(self, dev, x, output):
        name = self.name + (("_bug" if self.bug else "_ok") if self.name == "shared_alignment" else "")
        work = (dev.empty if self.bug and name == "uncleared_flag" else dev.zeros)(512, np.float32)
        threads = 1024 if self.bug and name == "many_registers" else 256
        dev.kernel("kernels.cu", name)(BLOCKS.get(name, 1), threads, (x, output, work, int(self.bug)))


class Launcher(Kernel):
    def launch(self, dev, x, output):
        dev.function("launchers.cu", self.name)(x, output, int(self.bug))


cases = {}
for kind, twins, right_ones in (
    (Kernel, KERNELS, "vector_registers in_place shared_polling"),
    (Launcher, LAUNCHERS, "pinned_fill managed_pointer"),
):
    cases |= {f"{name}_ok": kind(name) for name in f"{twins} {right_ones}".split()}
    cases |= {f"{name}_bug": kind(name, bug=True) for name in twins.split()}
suite = gk.Suite("Card", cases)
