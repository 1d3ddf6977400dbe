"""The options of Expect, and records."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import goldenkit as gk

RECORD = np.dtype([("score", np.float32), ("index", np.int16)], align=True)


def test_atol_adds_to_the_limit_element_by_element():
    golden = gk.Expect(np.float64([10, 10]), rule="close:atol=1", atol=[0, 2])
    assert gk.compare(np.float64([11, 13]), golden).ok
    assert gk.compare(np.float64([11.5, 13.5]), golden).wrong == 2


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint64, np.complex64])
def test_atol_adds_to_ulp_and_exact(dtype):
    step = 1 if np.dtype(dtype).kind in "iu" else float(np.spacing(np.array(64, dtype).real))
    for rule, reach in [("exact", 2), ("ulp:1", 2 + step)]:
        golden = gk.Expect(np.array([64], dtype), rule=rule, atol=2)
        assert gk.compare(np.array([64 + reach], dtype), golden).ok
        assert not gk.compare(np.array([64 + reach + step], dtype), golden).ok


def test_atol_excuses_no_nan():
    assert not gk.compare(np.float32([np.nan]), gk.Expect(np.float32([1]), atol=1e30)).ok


def test_where_exempts_elements_and_keeps_them_out_of_the_scale():
    golden = gk.Expect(np.float32([1e-6, 1e9]), where=[True, False])
    assert gk.compare(np.float32([1e-6, np.nan]), golden).ok
    assert not gk.compare(np.float32([2e-6, 1e9]), golden).ok


def test_untouched_elements_are_held_to_their_start_bytes():
    golden = gk.Expect(np.float32([1, 99]), untouched=[False, True], start=np.float32([5, 0]))
    assert gk.compare(np.float32([1, 0]), golden).ok
    assert "untouched" in gk.compare(np.float32([1, -0.0]), golden).diagnosis


def test_groups_allow_any_order_within_a_group_only():
    golden = gk.Expect(np.int32([[1, 2, 2], [4, 5, 6]]), groups=[[7], [-1]])
    assert gk.compare(np.int32([[2, 1, 2], [6, 5, 4]]), golden).ok
    assert gk.compare(np.int32([[1, 1, 2], [4, 5, 6]]), golden).wrong == 1
    assert gk.compare(np.int32([[4, 2, 2], [1, 5, 6]]), golden).wrong == 2


@pytest.mark.parametrize("size", [100, 5000])
def test_one_wrong_value_in_a_group_counts_once(size):
    output = np.random.default_rng(0).permutation(size)
    output[output == 0] = size
    assert gk.compare(output, gk.Expect(np.arange(size), groups=0)).wrong == 1


@pytest.mark.parametrize("seed", range(40))
def test_groups_pass_exactly_when_some_permutation_does(seed):
    rng = np.random.default_rng(seed)
    golden = rng.uniform(0, 3, 10).view(np.complex128)
    output, atol = rng.permutation(golden + rng.uniform(-1, 1, 10).view(np.complex128)), rng.uniform(0.3, 1.6, 5)
    fewest = min((np.abs(output[list(order)] - golden) > atol).sum() for order in itertools.permutations(range(5)))
    assert gk.compare(output, gk.Expect(golden, rule="exact", atol=atol, groups=0)).wrong == fewest


def test_groups_match_nan_and_the_sign_of_zero():
    values = np.float32([np.nan, 0.0, -0.0, -np.inf, 1])
    assert gk.compare(values[::-1], gk.Expect(values, rule="bits", groups=0)).ok


def test_records_are_judged_by_field_and_padding_is_ignored():
    golden = np.array([(1.0, 7), (2.0, 8)], RECORD)
    output = np.full(16, 0xAB, np.uint8).view(RECORD)
    output["score"], output["index"] = [1.01, 2], [7, 8]
    assert gk.compare(output, golden, {"score": "close:atol=0.1"}).ok
    assert "output.score" in gk.compare(output, golden).diagnosis
    output[0] = (5, 6)
    assert gk.compare(output, golden).wrong == 1
    assert not gk.compare(np.array([(1.0, 8), (2.0, 8)], RECORD), gk.Expect(golden, atol=5)).ok


def test_records_may_nest_and_hold_arrays_and_narrow_floats():
    dtype = np.dtype([("head", [("scale", ml_dtypes.bfloat16)]), ("codes", np.int8, (3,))])
    golden = np.zeros(4, dtype)
    golden["head"]["scale"], golden["codes"] = [1, 2, 3, 4], np.arange(12).reshape(4, 3)
    output = golden[::-1].copy()
    assert gk.compare(output, gk.Expect(golden, groups=0, rule={"head": "bits"})).ok
    output["codes"][1, 2] += 1
    result = gk.compare(output, gk.Expect(golden, groups=0))
    assert (result.wrong, result.diagnosis.split(":")[0]) == (1, "output.codes")


def test_records_move_whole_within_a_group():
    golden = np.array([(1.0, 7), (2.0, 8)], RECORD)
    assert not gk.compare(np.array([(2.0, 7), (1.0, 8)], RECORD), gk.Expect(golden, groups=0)).ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atol": -1}, "not negative"),
        ({"atol": np.nan}, "finite"),
        ({"atol": [1, 2, 3]}, "does not broadcast"),
        ({"where": [0, 1]}, "must hold bool"),
        ({"groups": [0.5, 1]}, "must hold int"),
        ({"start": np.zeros(2, np.int32)}, "start is int32"),
        ({"rule": {"score": "exact"}}, "need a structured dtype"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(gk.GoldenkitError, match=message):
        gk.Expect(np.zeros(2, np.float32), **options)


def test_a_rule_for_no_field_is_refused():
    with pytest.raises(gk.GoldenkitError, match="Did you mean score"):
        gk.Expect(np.zeros(2, RECORD), rule={"scores": "exact"})
