"""Launchers in C++, called through `dev.function`."""

import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np

import goldenkit as gk

NAMES = re.search(r"enum class Way \{(.*?)\}", Path(__file__).with_name("launchers.cu").read_text(), re.DOTALL)[1]
Way = Enum("Way", re.findall(r"\w+", NAMES), start=0)


@dataclass(frozen=True)
class Double:
    way: Way = Way.plain
    n: int = 100
    requires = "ptx"

    def inputs(self, rng):
        return {"x": rng.uniform(1, 2, self.n).astype(np.float32)}

    def golden(self, x):
        return 2 * x

    def launch(self, dev, x, output):
        dev.function("launchers.cu", "doubling::run")(self.way, x, output, self.n, dev.stream)


class PerThread(Double):
    def launch(self, dev, x, output):
        dev.function("launchers.cu", "doubling::run", "--default-stream=per-thread")(self.way, x, output, self.n, None)


class Arguments(Double):
    def launch(self, dev, x, output):
        def function(name):
            return dev.function("arguments.cu", name, "-Imore -DTHREADS=32 more/scale.cu more/blocks.cpp -lm")

        shape, size = np.array((10, 10, -2.0), "i4,i4,f8"), np.zeros((), np.uint64)
        assert (function("prepare")(shape, size), size) == (10, 400)
        assert function("step<float>")(x, shape, True) == -2
        assert function("finish(float*, size_t)")(output, size) is None


class Libraries(Double):
    def inputs(self, rng):
        return {"x": rng.integers(-999, 999, 30_000, np.int32)}

    def golden(self, x):
        return np.int32([*np.sort(x).cumsum(), x.sum()])

    def launch(self, dev, x, output):
        dev.function("libraries.cu", "sorted_sums")(x, output, x.size)


OTHERS = {"per_thread": PerThread(Way.side_stream), "arguments": Arguments(), "libraries": Libraries()}
suite = gk.Suite("Launchers", {way.name: Double(way) for way in Way} | OTHERS)
