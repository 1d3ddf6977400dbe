"""The Triton kernels of the tests and the docs, at sizes that take a while. Triton's interpreter needs tensors."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np

import goldenkit as gk

ROOT = Path(__file__).parents[4]
TESTED, EXAMPLE = (
    ROOT / "tests/cases/triton_kernels/kernels.py",
    ROOT / "docs/examples/triton_softmax/softmax_kernel.py",
)
kernels_of = cache(lambda path: runpy.run_path(str(path)))


class Add:
    def inputs(self, rng):
        return {name: rng.standard_normal(1 << 20, np.float32) for name in "xy"}

    def golden(self, x, y):
        return x + y

    def launch(self, dev, x, y, output):
        kernels_of(TESTED)["add"][(x.size // 1024,)](x.torch, y.torch, output.torch, x.size, BLOCK=1024)


class Softmax:
    def inputs(self, rng):
        return {"x": rng.standard_normal((1024, 1000), np.float32)}

    def golden(self, x):
        weights = np.exp(x.astype(np.float64))
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    def launch(self, dev, x, output):
        untuned = kernels_of(EXAMPLE)["softmax"].fn
        untuned[(len(x),)](x.torch, output.torch, x.shape[1], BLOCK=1024)


class Matmul:
    def inputs(self, rng):
        return {name: rng.integers(-8, 9, (512, 512)).astype(np.float16) for name in "ab"}

    def golden(self, a, b):
        return a.astype(np.float32) @ b.astype(np.float32)

    def launch(self, dev, a, b, output):
        kernels_of(TESTED)["matmul"][(8, 8)](a.torch, b.torch, output.torch, 512, 512, 512, BLOCK=64, STEP=32)


suite = gk.Suite("TritonPeers", {"add": Add(), "softmax": Softmax(), "matmul": Matmul()})
