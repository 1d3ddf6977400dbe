import ml_dtypes
import numpy as np
import pytest
from harness import DTYPES

import goldenkit as gk
from goldenkit.core.codec import byte_size, decode, encode
from goldenkit.core.dtypes import resolve

SPELLINGS = {
    "float32": ["float", "FP32", "f32", "torch.float32"],
    "float64": ["double", float],
    "float16": ["half", "FP16", "__half", np.float16, np.dtype(">f2")],
    "bfloat16": ["bf16", "BF16", "__nv_bfloat16", ml_dtypes.bfloat16],
    "float8_e4m3fn": ["e4m3", "E4M3", "fp8_e4m3", "float8e4m3", "e4m3fn", "__nv_fp8_e4m3"],
    "float8_e4m3": ["float8_e4m3"],
    "float8_e5m2": ["e5m2", "fp8_e5m2", "float8e5m2"],
    "float4_e2m1fn": ["fp4", "e2m1"],
    "int32": ["int", "int32_t", "s32", "I32"],
    "uint8": ["unsigned char", "u8", "uint8_t"],
    "int64": ["long long", np.longlong],
}


@pytest.mark.parametrize(("name", "spelling"), [(name, word) for name, words in SPELLINGS.items() for word in words])
def test_spellings(name, spelling):
    assert resolve(spelling).name == name


def test_an_unknown_dtype_gets_a_suggestion():
    with pytest.raises(gk.GoldenkitError, match=r"Did you mean .*float16"):
        gk.ctype("flaot16")


@pytest.mark.parametrize("dtype", [object, "U3", np.dtype("U3"), np.dtype("V2"), np.dtype("M8[s]"), None])
def test_what_is_no_number_is_refused(dtype):
    with pytest.raises(gk.GoldenkitError):
        resolve(dtype)


@pytest.mark.parametrize("name", DTYPES)
def test_bytes_round_trip(name):
    array = np.float32([[1, 2, 4], [4, 1, 2], [2, 2, 1]]).astype(resolve(name))
    raw = encode(array)
    assert raw.size == byte_size(array.dtype, array.shape)
    assert decode(raw, array.dtype, array.shape).tobytes() == array.tobytes()


def test_four_bit_types_pack_low_half_first():
    assert encode(np.array([1, -1, 2], ml_dtypes.int4)).tolist() == [0xF1, 0x02]
    assert decode(np.uint8([0x12]), resolve("fp4"), (2,)).astype(float).tolist() == [1.0, 0.5]
