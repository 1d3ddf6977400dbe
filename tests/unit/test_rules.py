"""Each rule's clauses, on inputs that comparison tools are known to misjudge."""

import ml_dtypes
import numpy as np
import pytest
from harness import DTYPES
from misjudged import CASES

import goldenkit as gk
from goldenkit.core.dtypes import TABLE

NAN, INF = float("nan"), float("inf")
E4M3, E5M2, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16


def ok(output, golden, rule=None, dtype=np.float32):
    return gk.compare(np.array(output, dtype), np.array(golden, dtype), rule).ok


@pytest.mark.parametrize("name", CASES)
def test_misjudged_inputs(name):
    make, expected = CASES[name]
    result = gk.compare(*make())
    assert (result.ok, bool(result), result.wrong == 0, result.diagnosis == "") == (expected,) * 4


@pytest.mark.parametrize("name", DTYPES)
def test_layout_byte_order_and_masks_in_every_dtype(name):
    dtype = TABLE[name].dtype
    golden = np.float32([[1, 0, 0], [4, 2, 0]] if name != "float8_e8m0fnu" else [[1, 8, 8], [4, 2, 8]]).astype(dtype)
    assert gk.compare(np.asfortranarray(golden), golden).ok
    assert gk.compare(np.repeat(golden, 2, axis=1)[:, ::2], golden, "bits").ok
    assert not gk.compare(golden.ravel().reshape(2, 3, order="F"), golden).ok
    assert not gk.compare(golden.reshape(3, 2), golden).ok
    assert not gk.compare(golden[:1], golden[[0, 0]]).ok
    assert not gk.compare(np.ma.array(golden[::-1], mask=True), golden).ok
    assert gk.compare(golden[:0], golden[:0]).ok
    assert gk.compare(golden[0, 0], golden[0, 0]).ok
    assert gk.compare(golden[0, 0], golden[0, 1]).wrong == 1
    if dtype.itemsize > 1:
        lane = golden.real.dtype.itemsize if "complex" in name else dtype.itemsize
        swapped = golden.view(f"u{lane}").byteswap().view(dtype.newbyteorder(">"))
        assert gk.compare(swapped, golden, "bits").ok
        assert not gk.compare(golden.view(swapped.dtype), golden).ok


@pytest.mark.parametrize("rule", ["default", "bits", "pto", "numpy", "close:atol=9"])
def test_no_two_dtypes_match(rule):
    ones = [np.ones(2, row.dtype) for row in DTYPES.values()]
    assert [[gk.compare(a, b, rule).ok for a in ones] for b in ones] == np.eye(len(ones), dtype=bool).tolist()


@pytest.mark.parametrize(
    ("golden", "output", "pto", "default"),
    [
        ([1] * 999, [2] + [1] * 998, False, False),
        ([1] * 2000, [2] * 2 + [1] * 1998, True, False),
        ([1] * 2000, [2] * 3 + [1] * 1997, False, False),
        ([1000], [1000.05], True, True),
        ([1000], [1000.5], True, False),
        ([2e-5, 3e-5], [4e-5, 6e-5], True, False),
        ([5e-4] * 1000, [0] * 1000, True, False),
        ([5e-4] * 1001, [0] * 1001, False, False),
        ([INF], [1], True, False),
        ([1], [INF], False, False),
        ([NAN], [NAN], True, True),
        ([1], [NAN], False, False),
    ],
)
def test_pto_vectors(golden, output, pto, default):
    result = gk.compare(np.float32(output), np.float32(golden), "pto")
    assert (result.ok, ok(output, golden)) == (pto, default)
    assert ("default would fail" in result.diagnosis) == (pto and not default)


def test_pto_options():
    assert ok([5001], [5000], "pto", np.int32)
    assert not ok([5001], [5000], None, np.int32)
    assert not ok([5001], [5000], "pto:eps=1e-4", np.int32)
    assert ok([2, 2, 1], [1, 1, 1], "pto:allowed=2")
    assert not ok([2, 2, 2], [1, 1, 1], "pto:allowed=2")
    assert not ok([0, 0], [5e-4, 5e-4], "pto:zeros=1")


@pytest.mark.parametrize(
    ("dtype", "output", "golden", "verdicts"),
    [
        (np.float32, 1 + 46 * 2**-23, 1, "FPPFP"),
        (np.float32, 2**-17, 0, "FFPFP"),
        (np.float16, 1 + 2**-10, 1, "PPPFP"),
        (np.float16, 1 + 2**-9, 1, "FPPFF"),
        (BF16, 1 + 2**-7, 1, "PFPFP"),
        (BF16, 1 + 2**-6, 1, "FFFFP"),
        (E4M3, 1.125, 1, "PPFFF"),
        (E4M3, 1.25, 1, "FFFFF"),
        (E4M3, -(2**-5), 2**-5, "FPFFF"),
        (E5M2, 1.25, 1, "PFFFF"),
        (np.float32, NAN, 1, "PFFFF"),
        (np.float32, 1, NAN, "PFPFF"),
        (np.float32, NAN, NAN, "PFFPF"),
        (np.float32, INF, 1, "FFFFF"),
        (np.float32, 1, INF, "PFPFF"),
        (np.float32, INF, INF, "PFFPP"),
        (np.float32, -INF, INF, "PFFFF"),
        (np.int32, 1001, 1000, "FFPFF"),
        (np.float64, 1 + 1e-9, 1, "FPPPP"),
    ],
)
def test_preset_vectors(dtype, output, golden, verdicts):
    pair = np.array([output], dtype), np.array([golden], dtype)
    results = [gk.compare(*pair, preset) for preset in ("te", "ck", "trtllm", "numpy", "torch")]
    assert "".join("P" if result.ok else "F" for result in results) == verdicts
    for result in results:
        assert ("default would fail" in result.diagnosis) == (result.ok and not gk.compare(*pair).ok)


def test_preset_options():
    assert ok([INF], [INF], "ck:allow_infinity_ref=true")
    assert not ok([-INF], [INF], "ck:allow_infinity_ref=true")
    assert ok([1.25], [1], "ck:steps=2", E4M3)
    assert not ok([-(2**-9)], [2**-9], "ck:atol=0,steps=9", E4M3)
    assert not ok([-0.0], [0.0], "ck", ml_dtypes.float4_e2m1fn)
    assert not ok([NAN], [NAN], "numpy:equal_nan=false")
    assert ok([NAN], [NAN], "torch:equal_nan=true")
    assert ok([2, 1], [1, 1], "te:allowed=1")
    assert not ok([2, 2], [1, 1], "te:allowed=1")
    assert ok([1.15], [1], "numpy:atol=0.1,rtol=0.1")
    assert not ok([1.15], [1], "te:atol=0.1,rtol=0.1")


def test_a_preset_says_when_it_lets_nan_through():
    assert "1 NaN in the output" in gk.compare(np.float32([NAN, 1]), np.float32([1, 1]), "te").diagnosis


def test_a_limit_itself_is_allowed():
    assert ok([1001, 9], [1000, 9], None, np.float16)
    assert ok([13], [10], "close:rtol=0.3", np.int64)
    assert ok([2**53], [0], f"close:atol={2**53}", np.int64)
    assert not ok([2**53 + 1], [0], f"close:atol={2**53}", np.int64)
    assert not ok([2**63 - 1], [-(2**63)], f"ulp:{2**63 - 1}", np.int64)


def test_differ_bounds_the_share_of_unequal_elements():
    golden = np.ones(3000, E4M3)
    for count, expected in [(3, (True, 0)), (4, (False, 4))]:
        output = np.where(np.arange(3000) < count, 1.125, 1).astype(E4M3)
        result = gk.compare(output, golden, "ulp:1,differ=0.001")
        assert (result.ok, result.wrong) == expected


def test_the_largest_value_is_not_one_step_from_infinity():
    assert not ok([INF], [65504], "ulp:1", np.float16)


def test_high_bits_of_a_narrow_type_keep_the_meaning_that_numpy_gives_them():
    fp4 = np.uint8([0x12, 0x02]).view(ml_dtypes.float4_e2m1fn)
    assert not gk.compare(fp4[:1], fp4[1:]).ok
    assert gk.compare(np.uint8([0xFF]).view(ml_dtypes.int4), np.array([-1], ml_dtypes.int4), "bits").ok


def test_a_fault_in_the_last_chunk_of_a_large_array():
    golden = np.ones(600_001, np.float32)
    assert gk.compare(np.append(golden[1:], np.float32(1.001)), golden).wrong == 1


def test_tolerance_used():
    assert gk.compare(np.float64([10.25, 1]), np.float64([10, 1]), "close:atol=1").tolerance_used == 0.25
    assert gk.compare(np.int8([3]), np.int8([2]), "ulp:4").tolerance_used == 0.25
    assert gk.compare(np.int8([3]), np.int8([3])).tolerance_used == 0
    assert gk.compare(np.int8([3]), np.int8([2])).tolerance_used is None


def test_assert_matches_raises_with_the_diagnosis():
    gk.assert_matches([1, 2], [1, 2])
    with pytest.raises(AssertionError, match="1 of 2 elements is wrong"):
        gk.assert_matches([1, 3], [1, 2])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("exakt", "Did you mean exact"),
        ("", "unknown rule"),
        ("close", "give a tolerance"),
        ("close:atol=nan", "finite number"),
        ("close:atol=inf", "finite number"),
        ("close:rtol=-1", "finite number"),
        ("close:atol=1,atol=2", "twice"),
        ("close:tol=1", "takes atol= and rtol="),
        ("exact:1", "no options"),
        ("ulp", "number of steps"),
        ("ulp:1.5", "whole number"),
        ("ulp:1,differ=2", "between 0 and 1"),
        ("torch:atol=1", "together"),
        (1e-3, "a rule is a string"),
    ],
)
def test_a_bad_rule_is_refused(rule, message):
    with pytest.raises(gk.GoldenkitError, match=message):
        gk.compare([1], [1], rule)


def test_an_eps_counts_for_fp8_and_is_explained_for_integers():
    fp8 = np.float32([1.125, 1]).astype(TABLE["float8_e4m3fn"].dtype)
    assert (gk.compare(fp8[:1], fp8[1:]).ok, gk.compare(fp8[:1], fp8[1:], "default:eps=0.5").ok) == (False, True)
    assert "eps is for floats" in gk.compare(np.int32([9]), np.int32([8]), "default:eps=0.5").diagnosis


def test_a_mask_that_leaves_nothing_is_refused():
    with pytest.raises(gk.GoldenkitError, match="no element"):
        gk.compare(np.zeros(4), gk.Expect(np.ones(4), where=False))


def test_poison_is_not_called_a_scaled_golden():
    assert "scaled" not in gk.compare(np.full(64, -1, np.int32), np.full(64, 50, np.int32)).diagnosis
