"""The routing reference against a worked example, its inputs, and what its checks accept."""

from dataclasses import replace

import numpy as np
import pytest
from harness import ROOT
from ml_dtypes import bfloat16

from goldenkit.comparison.rules.assess import assess
from goldenkit.suite.catalog import cases_in

CASES = {case.name: case for case in cases_in(ROOT / "cases/routing/suite.py", ROOT / "cases")}
Renormalize, RenormalizeNaive, Llama4, DeepSeekV3 = (
    type(CASES[name].operation)
    for name in ("Renormalize_Block_bf16", "RenormalizeNaive_Cluster_bf16", "Llama4_Warp", "DeepSeekV3_Cluster")
)

SCORES = np.array([[1, 2, 0, -1], [0.5, 1, -1, 0.5], [-0.5, 1, 0, 3]], np.float32)
BIAS = np.array([0, 0, 0.5, 0], bfloat16)
EXAMPLE = Renormalize(3, 4, 2, 2, dtype=np.float32)
GROUPED = DeepSeekV3(3, 4, 2, 2, groups=2, kept_groups=1, scale=2.5)
SOFTMAX_CHOICES = [[1, 0], [1, 0], [3, 1]], [[0.7311, 0.2689], [0.6225, 0.3775], [0.8808, 0.1192]]


@pytest.mark.parametrize(
    ("operation", "parameters", "ids", "weights"),
    [
        (EXAMPLE, {}, *SOFTMAX_CHOICES),
        (RenormalizeNaive(3, 4, 2, 2), {}, *SOFTMAX_CHOICES),
        (Llama4(3, 4, 1, 2), {}, [[1], [1], [3]], [[0.8808], [0.7311], [0.9526]]),
        (GROUPED, {"bias": BIAS}, [[1, 0], [2, 3], [2, 3]], [[1.3661, 1.1339], [0.7543, 1.7457], [0.8605, 1.6395]]),
    ],
)
def test_selection_of_the_worked_example(operation, parameters, ids, weights):
    chosen, unrounded = operation.select(SCORES.astype(np.float64), **parameters)
    assert chosen.tolist() == ids
    np.testing.assert_allclose(unrounded, weights, atol=5e-5)

    golden = operation.golden(scores=SCORES, **parameters)
    packed, rounded = golden["packed"].array, unrounded.astype(operation.dtype)
    assert golden["weights"].array.tobytes() == packed["weight"].tobytes() == rounded.tobytes()
    assert packed["expert"].tolist() == ids
    assert (packed.itemsize, packed.dtype.fields["expert"][1]) == (2 * rounded.itemsize, rounded.itemsize)


def test_group_scores_of_the_worked_example():
    _, group_keys = GROUPED.keys(SCORES.astype(np.float64), BIAS)
    np.testing.assert_allclose(group_keys, [[1.6119, 1.2689], [1.3535, 1.3914], [1.1086, 1.9526]], atol=5e-5)


def test_negative_keys_beat_dropped_groups():
    ids, _ = GROUPED.select(SCORES.astype(np.float64), BIAS - bfloat16(4))
    assert ids.tolist() == [[1, 0], [2, 3], [2, 3]]


LOCALITIES = [{}, {"start": 2, "local_count": 2}, {"start": 1, "local_count": 2, "stride_log2": 1}]
LAYOUTS = {  # one entry for each locality; a dot is an undefined element
    "counts": ("2 3 0 1", "0 0 0 1", "0 3 0 1"),
    "offsets": ("0 2 6 6 8", "0 0 0 0 2", "0 0 4 4 6"),
    "permuted_size": ("8", "2", "6"),
    "ctas": ("4", "1", "3"),
    "pair_to_row": ("2 0 3 1 6 4", "-1 -1 -1 -1 0 -1", "0 -1 1 -1 4 2"),
    "row_to_token": ("0 1 0 1 2 . 2 . . .", "2 . . . . . . . . .", "0 1 2 . 2 . . . . ."),
    "cta_batch": ("0 1 1 3 . .", "1 . . . . .", "0 0 1 . . ."),
    "cta_limit": ("2 4 5 7 . .", "1 . . . . .", "2 3 5 . . ."),
}


@pytest.mark.parametrize("topk_input", [False, True])
@pytest.mark.parametrize("column", range(3))
def test_layout_of_the_worked_example(column, topk_input):
    operation = replace(EXAMPLE, topk_input=topk_input, **LOCALITIES[column])
    ids, weights = EXAMPLE.route(SCORES)
    golden = operation.golden(ids=ids, weights=weights) if topk_input else operation.golden(scores=SCORES)
    assert golden.keys() - LAYOUTS.keys() == ({"weights"} if topk_input else {"weights", "packed"})
    for name, columns in LAYOUTS.items():
        words, expect = columns[column].split(), golden[name]
        assert expect.array.dtype == np.int32
        assert expect.array.tolist() == [-1 if word == "." else int(word) for word in words], name
        defined = [True] * len(words) if expect.where is None else expect.where.tolist()
        assert defined == [word != "." for word in words], name


@pytest.mark.parametrize(
    ("pair_to_row", "row_to_token", "faults"),
    [
        ([2, 0, 3, 1, 6, 4], [0, 1, 0, 1, 2, 9, 2, 9, 9, 9], []),
        ([4, 1, 2, 0, 6, 3], [1, 0, 1, 2, 0, 9, 2, 9, 9, 9], []),
        ([4, 1, 2, 0, 6, 3], [0, 1, 0, 1, 2, 9, 2, 9, 9, 9], ["check"]),
        ([0, 2, 3, 1, 6, 4], [0, 1, 0, 1, 2, 9, 2, 9, 9, 9], ["pair_to_row"]),
        ([2, 0, 3, 1, 6, 10], [0, 1, 0, 1, 2, 9, 2, 9, 9, 9], ["pair_to_row"]),
        ([2, 0, 3, 1, 6, 4], [0, 1, 0, 1, 1, 9, 2, 9, 9, 9], ["row_to_token", "check"]),
    ],
    ids=["in order", "reordered", "two orders", "rows of other experts", "row out of range", "wrong token"],
)
def test_an_experts_rows_may_come_in_any_one_order(pair_to_row, row_to_token, faults):
    golden = EXAMPLE.golden(scores=SCORES)
    maps = {"pair_to_row": np.array(pair_to_row, np.int32), "row_to_token": np.array(row_to_token, np.int32)}
    found = [name for name, output in maps.items() if not assess(output, golden[name], np.zeros_like(output)).ok]
    assert found + ["check" for _ in EXAMPLE.check(*maps.values())] == faults


def test_exact_ties_stay_in_and_near_ties_go_out():
    def gaps(dtype):
        scores = RenormalizeNaive(4000, 128, 8, 8, dtype=dtype).inputs(np.random.default_rng(0))["scores"]
        return np.diff(np.sort(scores.astype(np.float64))[:, -9:])

    ties = gaps(bfloat16) == 0
    assert ties[:, 0].mean() == pytest.approx(0.06, abs=0.02)
    assert ties.any(axis=1).mean() == pytest.approx(0.29, abs=0.03)
    assert gaps(np.float32).min() >= 1e-4


def test_grouped_inputs_have_no_near_tie_among_experts_or_at_the_cut_of_the_groups():
    operation = DeepSeekV3(4000, 64, 8, 8, groups=8, kept_groups=4, bias_spread=0.01)
    inputs = operation.inputs(np.random.default_rng(0))
    keys, group_keys = operation.keys(inputs["scores"].astype(np.float64), inputs["bias"])
    assert np.diff(np.sort(keys)[:, -9:]).min() >= 1e-4
    assert np.diff(np.sort(group_keys)[:, 3:5]).min() >= 1e-4


@pytest.mark.parametrize(
    ("operation", "changes", "message"),
    [
        (EXAMPLE, {"k": 5}, "k must be from 1 to 4"),
        (EXAMPLE, {"k": 0}, "k must be from 1 to 4"),
        (EXAMPLE, {"k": 33, "experts": 64}, "k must be from 1 to 32"),
        (EXAMPLE, {"experts": 1025}, "experts must be from 1 to 1024"),
        (EXAMPLE, {"tokens": 0}, "tokens must be 1 or more"),
        (EXAMPLE, {"tile": 0}, "tile must be 1 or more"),
        (EXAMPLE, {"start": 4}, "start must be from 0 to 3"),
        (EXAMPLE, {"stride_log2": -1}, "stride_log2 must be from 0"),
        (EXAMPLE, {"local_count": 3, "stride_log2": 1}, "local_count=3 does not fit"),
        (EXAMPLE, {"local_count": 0}, "local_count=0 does not fit"),
        (EXAMPLE, {"dtype": np.float16}, "Renormalize takes dtype float32 or bfloat16"),
        (GROUPED, {"dtype": np.float32}, "DeepSeekV3 takes dtype bfloat16"),
        (GROUPED, {"groups": 3}, "groups=3 must divide the 4 experts"),
        (GROUPED, {"groups": 4}, "fewer than 2"),
        (GROUPED, {"groups": 64, "experts": 128}, "groups must be from 0 to 32"),
        (GROUPED, {"kept_groups": 3}, "kept_groups must be from 1 to 2"),
        (GROUPED, {"k": 3}, "k=3 is more than the 2 experts of the kept groups"),
    ],
)
def test_invalid_parameters_are_refused(operation, changes, message):
    with pytest.raises(ValueError, match=message):
        replace(operation, **changes)


def test_the_suite_has_every_standard_set():
    tags = [case.tags for case in CASES.values() if "added" not in case.tags]
    assert len(tags) == 47
    assert tags.count(()) >= 30
