"""Holds each form of instruction, and random kernels, to the answers that a GPU gave. record.py renews them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from answers import agrees, recorded
from checks import all_checks
from operands import THREADS, table
from random_kernels import random_checks

import goldenkit as gk
from goldenkit.cudasrc.headers import header_folder

CHECKS = all_checks() | dict(random_checks())
FRAME = Path(__file__).with_name("frame.cuh").read_text()


@dataclass(frozen=True)
class Batch:
    first: int
    size: int
    requires = "ptx"

    @property
    def names(self):
        return list(CHECKS)[self.first : self.first + self.size]

    def inputs(self, rng):
        return {"operands": table()}

    def golden(self):
        return gk.Expect(np.zeros((len(self.names), THREADS), np.uint64), where=False)

    def launch(self, dev, operands, output):
        lines = (f"CHECK({row}, {CHECKS[name]})\n" for row, name in enumerate(self.names))
        folder = header_folder({"checks.cu": FRAME.replace("    CHECKS\n", "".join(lines))})
        arguments = (operands, dev.zeros((THREADS, 2), np.uint64), output, 77)
        # When CUDA 13.0's assembler optimises random kernel 10, it computes something else than it does otherwise.
        options = ["-Xptxas=-O0"] * (self.first >= FORMS or dev.backend == "sim")
        dev.kernel(folder / "checks.cu", "checks", options)(THREADS // 64, 64, arguments)

    def check(self, output):
        for name, row in zip(self.names, output, strict=True):
            if name not in recorded():
                yield f"{name} has no recorded answer"
            elif not agrees(name, row):
                yield f"{name} differs from the GPU's answer"


FORMS = len(all_checks())
BATCHES = {f"forms{first}": Batch(first, min(200, FORMS - first)) for first in range(0, FORMS, 200)}
BATCHES |= {f"random{first - FORMS}": Batch(first, 8) for first in range(FORMS, len(CHECKS), 8)}
suite = gk.Suite("Conformance", BATCHES)
