"""The shipped operations at sizes that fill a GPU."""

import sys
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

import goldenkit as gk

SHIPPED = Path(__file__).parents[4] / "cases"
sys.path += [str(SHIPPED), str(SHIPPED / "routing")]

from padding.suite import Pad, Unpad  # noqa: E402
from routers import DeepSeekV3, Renormalize  # noqa: E402
from sampling.suite import TopK, TopP  # noqa: E402
from tgather.suite import MaskGather  # noqa: E402
from tile_copy.suite import HopperTileCopy, TileCopy  # noqa: E402

# 256 MiB of 16-bit values, in rows that are not a whole number of vectors.
RAGGED = tuple((500 + 3 * number % 17, 4099) for number in range(64))
SQUARE = {"m": 8192, "n": 16384, "wide": True, "any_bits": True}

bound_by_memory = {
    "pad_bf16": Pad(bfloat16, RAGGED, any_bits=True),
    "unpad_bf16": Unpad(bfloat16, RAGGED, any_bits=True),
    "tile_copy_f16": TileCopy(np.float16, **SQUARE),
    "tile_gather_fp8": TileCopy(float8_e4m3fn, **SQUARE, gather="permutation"),
    "tile_copy_f16_hopper": HopperTileCopy(np.float16, **SQUARE),
    "mask_float_P0101": MaskGather(np.float32, (4096, 16384), "P0101", any_bits=True),
    "mask_half_P0010": MaskGather(np.float16, (8192, 16384), "P0010", any_bits=True),
    "mask_half_P1111": MaskGather(np.float16, (8192, 16384), "P1111", any_bits=True),
}
with_a_peer = {
    "top_k_63": TopK(batch=32, vocab=51200, k=63),
    "top_k_1024": TopK(batch=32, vocab=51200, k=1024),
    "top_p": TopP(batch=32, vocab=51200, p=0.9),
    "route_deepseek": DeepSeekV3(20300, 256, 8, 256, groups=8, kept_groups=4),
    "route_renormalize": Renormalize(20300, 256, 8, 256),
}

suite = gk.Suite("Large", bound_by_memory | with_a_peer)
