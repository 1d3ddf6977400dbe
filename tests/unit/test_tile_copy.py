"""The TileCopy suite's reference and cases. Its kernels run with the other shipped suites."""

import runpy
from collections import Counter

import numpy as np
import pytest
from harness import ROOT

SUITE = runpy.run_path(ROOT / "cases/tile_copy/suite.py")
TileCopy, HopperTileCopy = SUITE["TileCopy"], SUITE["HopperTileCopy"]
CASES = SUITE["suite"].cases
BACKWARDS = np.arange(16, dtype=np.uint16)[::-1]


def source_rows(operation, order=None):
    """Which stored row of x each stored row of y comes from."""
    rows, columns = operation.stored
    x = np.repeat(np.arange(rows, dtype=np.float16)[:, None], columns, axis=1)
    y = operation.golden(x, order).array
    assert (y == y[:, :1]).all()
    return y[:, 0].tolist()


def test_gather_reorders_the_rows_of_each_tile():
    rows = source_rows(TileCopy(np.float16, 32, 16, gather="permutation"), np.roll(np.arange(16), -1))
    assert rows == [*range(1, 16), 0, *range(17, 32), 16]


def test_a_column_major_gather_reorders_logical_columns():
    matrix = np.arange(3 * 16, dtype=np.float16).reshape(3, 16)
    y = TileCopy(np.float16, 3, 16, "col", gather="permutation").golden(matrix.T, BACKWARDS).array
    assert np.array_equal(y.T, matrix[:, ::-1])


def test_each_cluster_writes_its_source_tile_twice():
    assert source_rows(TileCopy(np.float16, 32, 16, cluster=True)) == 2 * [*range(16)]
    assert source_rows(TileCopy(np.float16, 64, 32, cluster=True)) == 2 * [*range(16)] + 2 * [*range(16, 32)]


def test_a_cluster_can_gather():
    rows = source_rows(TileCopy(np.float16, 64, 16, gather="permutation", cluster=True), BACKWARDS)
    assert rows == 2 * [*range(15, -1, -1)] + 2 * [*range(31, 15, -1)]


def test_a_plain_copy_is_bit_exact_and_spares_the_gaps():
    operation = CASES["portable_strides_48_64"]
    x = operation.inputs(np.random.default_rng(0))["src0"]
    expect = operation.golden(x)
    assert (x.shape, expect.array.shape, expect.rule) == ((64, 48), (64, 64), "bits")
    assert expect.array[:, :32].tobytes() == x[:, :32].tobytes()
    assert expect.untouched.tolist() == [False] * 32 + [True] * 32


def test_inputs_are_what_the_case_names_promise():
    def drawn(name):
        return CASES[f"portable_{name}"].inputs(np.random.default_rng(0))

    order = drawn("Sanity_f16_row_gather")["src1"]
    assert order.dtype == np.uint16
    assert sorted(order) == list(range(16)) != order.tolist()
    assert drawn("gather_uint32")["src1"].dtype == np.uint32
    assert len(set(drawn("gather_repeats")["src1"])) < 16
    assert np.isnan(drawn("any_bits_f16")["src0"]).any()


@pytest.mark.parametrize("kind", [TileCopy, HopperTileCopy])
def test_the_26_distinct_cases(kind):
    cases = {case for case in CASES.values() if type(case) is kind and not case.tags}
    modes = Counter("cluster" if case.cluster else "gather" if case.gather else "plain" for case in cases)
    assert modes == {"plain": 12, "gather": 12, "cluster": 2}
    assert {case.stored for case in cases} == {(16, 16), (64, 32), (32, 64), (256, 256), (32, 16)}


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        (TileCopy, {"m": 17, "gather": "permutation"}, "multiple of 16 stored rows, not 17"),
        (TileCopy, {"n": 17, "layout": "col", "gather": "repeats"}, "multiple of 16 stored rows, not 17"),
        (TileCopy, {"m": 48, "cluster": True}, "a cluster needs"),
        (TileCopy, {"layout": "col", "cluster": True}, "a cluster needs"),
        (TileCopy, {"x_gap": 3, "wide": True}, "multiples of 16 bytes"),
        (TileCopy, {"m": 0}, "at least 1"),
        (TileCopy, {"layout": "column"}, "layout must be one of"),
        (TileCopy, {"dtype": np.float32}, "dtype must be one of"),
        (HopperTileCopy, {"n": 33}, "a bulk copy needs"),
    ],
)
def test_invalid_parameters_are_refused(kind, change, message):
    with pytest.raises(ValueError, match=message):
        kind(**{"dtype": np.float16, "m": 32, "n": 32, **change})
