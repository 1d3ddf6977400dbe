"""Holds each form of instruction, and random kernels, to the answers that a GPU gave. record.py renews them."""

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
from answers import agrees, recorded
from checks import all_checks
from copy_checks import BOXES, copy_checks
from matrix_checks import matrix_checks
from operands import THREADS, table
from random_kernels import random_checks
from shortcut_checks import shortcut_checks
from tile_operands import BLOCKS, WORDS, tile_table
from tile_operands import THREADS as TILE_THREADS

import goldenkit as gk
from goldenkit.compile.headers import header_folder

GROUPS = (all_checks() | dict(shortcut_checks()), dict(random_checks()), matrix_checks(), copy_checks())
CHECKS = {name: code for group in GROUPS for name, code in group.items()}
FORMS, MATRICES, COPIES, _ = accumulate(map(len, GROUPS))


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

    def kernel(self, dev, frame, options):
        lines = [f"CHECK({row}, {CHECKS[name]})\n" for row, name in enumerate(self.names)]
        # sim's build with -G takes most of the time and gives no answers. Only random kernels are different in it.
        if not FORMS <= self.first < MATRICES:
            lines = ["#ifndef __CUDACC_DEBUG__\n", *lines, "#endif\n"]
        text = Path(__file__).with_name(frame).read_text().replace("    CHECKS\n", "".join(lines))
        return dev.kernel(header_folder({"checks.cu": text}) / "checks.cu", "checks", options)

    def launch(self, dev, operands, output):
        arguments = (operands, dev.zeros((THREADS, 2), np.uint64), output, 77)
        # When CUDA 13.0's assembler optimises random kernel 10, it computes something else than it does otherwise.
        options = ["-Xptxas=-O0"] * (self.first >= FORMS or dev.backend == "sim")
        self.kernel(dev, "frame.cuh", options)(THREADS // 64, 64, arguments)

    def check(self, output):
        for name, row in zip(self.names, output, strict=True):
            if name not in recorded():
                yield f"{name} has no recorded answer"
            elif not agrees(name, row):
                yield f"{name} differs from the GPU's answer"


class TileBatch(Batch):
    requires = "compute_90a"

    def inputs(self, rng):
        return {"operands": tile_table()}

    def golden(self):
        zeros = np.zeros((len(self.names), BLOCKS * WORDS * TILE_THREADS), np.uint32)
        return gk.Expect(zeros, where=False, start=zeros)

    def launch(self, dev, operands, output):
        cells = dev.zeros(output.shape[1], np.uint32)
        maps = b"".join(box.encode(dev, buffer) for buffer in (operands, cells) for box in BOXES)
        kernel = self.kernel(dev, "tile_frame.cuh", ["-arch=sm_90a", *["-Xptxas=-O0"] * (dev.backend == "sim")])
        kernel(BLOCKS, TILE_THREADS, (operands, cells, output, maps), cluster=2)


def batches(kind, label, first, end, size):
    return {f"{label}{at - first}": kind(at, min(size, end - at)) for at in range(first, end, size)}


BATCHES = batches(Batch, "forms", 0, FORMS, 200) | batches(Batch, "random", FORMS, MATRICES, 8)
BATCHES |= batches(TileBatch, "matrices", MATRICES, COPIES, 80) | batches(TileBatch, "copies", COPIES, len(CHECKS), 100)
suite = gk.Suite("Conformance", BATCHES)
