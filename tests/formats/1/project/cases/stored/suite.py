"""The suite behind ../../golden. It uses each part of the format, and of the interface that a suite sees."""

from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16, float4_e2m1fn, float6_e2m3fn, float8_e4m3fn, int4

import goldenkit as gk

RECORD = np.dtype([("weight", bfloat16), ("ids", np.int32, 2)], align=True)
OPTIONS = {
    "plain": {},
    "number": {"rule": "ulp:1,differ=0.5", "atol": 0.5},
    "masks": {"atol": np.arange(5.0), "where": np.arange(5) > 0, "groups": np.arange(5) // 2},
    "started": {"start": np.ones((3, 5), np.float32)},
    "in_place": {"start": "src0", "untouched": np.arange(5) == 4},
    "by_field": {"rule": {"weight": "close:rtol=0.01", "ids": "exact"}},
}


@dataclass(frozen=True)
class Copy:
    dtype: object
    options: str = "plain"
    shape: tuple[int, int] = (3, 5)

    def inputs(self, rng):
        steps = gk.load("steps.bin", "uint8", self.shape)
        return {"src0": steps.astype(np.float32).astype(self.dtype)}

    def golden(self, src0):
        return {"val": gk.Expect(src0, **OPTIONS[self.options])}

    def launch(self, dev, src0, output_val):
        bytes_in, bytes_out = src0.view(np.uint8), output_val.view(np.uint8)
        dev.kernel("copy.cu", f"copy<{gk.ctype(np.uint8)}>")(1, bytes_in.size, (bytes_in, bytes_out))


suite = gk.Suite(
    "Stored",
    {
        **{np.dtype(t).name: Copy(t) for t in (float8_e4m3fn, float6_e2m3fn, float4_e2m1fn, int4, np.complex64)},
        **{name: Copy(RECORD if name == "by_field" else np.float32, name) for name in OPTIONS},
    },
)
