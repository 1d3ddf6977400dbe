"""The rules against a slow exact oracle: at random for every dtype, and for every pair of values of the narrow ones."""

import numpy as np
import oracle
import pytest
from harness import DTYPES
from hypothesis import given, settings
from hypothesis import strategies as st

import goldenkit as gk
from goldenkit.comparison.rules.assess import assess
from goldenkit.comparison.rules.chunks import CHUNK
from goldenkit.core.dtypes import TABLE

WIDE = [name for name, row in DTYPES.items() if row.bits > 8]
NARROW = [name for name, row in DTYPES.items() if row.bits <= 8]
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def wrong_mask(output, golden, rule):
    return assess(output, gk.Expect(golden, rule=rule)).wrong_mask.tolist()


def assert_agrees(output, golden, rule, expected):
    for index, (found, wanted) in enumerate(zip(wrong_mask(output, golden, rule), expected, strict=True)):
        assert wanted in (found, None), (rule, output[index], golden[index])


def nearby_pair(name, seed):
    """Goldens from one stretch of the dtype's range, its ends included, and outputs any number of codes away."""
    rng, dtype = np.random.default_rng(seed), TABLE[name].dtype
    lanes = 2 if "complex" in name else 1
    bits, count = 8 * dtype.itemsize // lanes, 24 * lanes
    centre = int(
        rng.choice([0, 2 ** (bits - 1) - 2 ** (bits - 12), 2 ** (bits - 2), int(rng.integers(2 ** (bits - 1)))])
    )

    def offsets():
        return [
            int(rng.integers(-(2**power), 2**power))
            for power in rng.integers(0, int(rng.integers(1, bits)), count).tolist()
        ]

    golden = [centre + offset + int(rng.integers(2)) * 2 ** (bits - 1) for offset in offsets()]
    output = [code + offset for code, offset in zip(golden, offsets(), strict=True)]
    return tuple(np.array([code % 2**bits for code in side], f"u{bits // 8}").view(dtype) for side in (output, golden))


@pytest.mark.parametrize("name", WIDE)
@seeded
@given(seed=st.integers(0, 2**32), eps=st.sampled_from([None, 0.0, 1e-2, 3.0]))
def test_default(name, seed, eps):
    output, golden = nearby_pair(name, seed)
    rule = "default" if eps is None else f"default:eps={eps}"
    assert_agrees(output, golden, rule, oracle.default_wrong(output, golden, eps))


@pytest.mark.parametrize("name", WIDE)
@seeded
@given(
    seed=st.integers(0, 2**32),
    atol=st.sampled_from([0, 5e-324, 1e-3, 2.5, 1e308]),
    rtol=st.sampled_from([0, 1e-18, 1e-4, 1.5]),
)
def test_close(name, seed, atol, rtol):
    output, golden = nearby_pair(name, seed)
    assert_agrees(output, golden, f"close:atol={atol},rtol={rtol}", oracle.close_wrong(output, golden, atol, rtol))


@pytest.mark.parametrize("name", WIDE)
@seeded
@given(seed=st.integers(0, 2**32), allowed=st.integers(0, 9))
def test_ulp(name, seed, allowed):
    output, golden = nearby_pair(name, seed)
    assert_agrees(output, golden, f"ulp:{allowed}", oracle.ulp_wrong(output, golden, allowed))


@pytest.mark.parametrize("name", DTYPES)
@seeded
@given(
    data=st.binary(min_size=192, max_size=192),
    rule=st.sampled_from(["default", "exact", "bits", "ulp:1", "pto", "te", "numpy"]),
)
def test_any_bytes_match_themselves_and_any_diagnosis_can_be_written(name, data, rule):
    values = np.frombuffer(data, TABLE[name].dtype).reshape(3, -1)
    assert gk.compare(values.copy(), values, rule).ok
    result = gk.compare(values[::-1], values, rule)
    assert result.ok or f"{result.wrong} of {values.size} elements" in result.diagnosis


@pytest.mark.parametrize("name", NARROW)
def test_every_pair_of_narrow_values(name):
    values = oracle.every_value(TABLE[name].dtype)
    output, golden = np.repeat(values, values.size), np.tile(values, values.size)
    numbers = [value for value, _ in oracle.exact(values)]
    ladder = {value: place for place, value in enumerate(oracle.ladder(values.dtype))}
    # Hashing a Fraction is slow, so each is looked up once.
    known = [(number, ladder.get(number), str(number)) for number in numbers]

    def expected(too_far):
        return [s != t if None in (i, j) else too_far(a, b, i - j) for a, i, s in known for b, j, t in known]

    unequal = expected(lambda a, b, steps: steps != 0)
    assert wrong_mask(output, golden, "default") == unequal
    assert wrong_mask(output, golden, "exact") == unequal
    assert wrong_mask(output, golden, "bits") == (output.view("u1") != golden.view("u1")).tolist()
    assert wrong_mask(output, golden, "ulp:2") == expected(lambda a, b, steps: abs(steps) > 2)
    too_far = expected(lambda a, b, steps: 4 * abs(a - b) > 8 + abs(b))
    assert wrong_mask(output, golden, "close:atol=2,rtol=0.25") == too_far


@pytest.mark.parametrize("name", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("scale", [1e-3, 1.0, 900.0])
def test_the_quick_test_agrees_at_the_very_limit(name, scale):
    """It decides only where all else in a piece is plainly right, so one element at a time walks across its limit."""
    row = TABLE[name]
    golden = (scale * np.random.default_rng(0).uniform(0.05, 1, 8)).astype(row.dtype)
    floor = min(1, np.sqrt(np.mean(golden.astype(np.float64) ** 2)))
    for place, value in enumerate(golden.astype(np.float64)):
        for step in range(-2, 3):
            output = golden.copy()
            output[place] = value + row.eps * max(value, floor)
            output.view(f"i{golden.itemsize}")[place] += step
            assert_agrees(output, golden, "default", oracle.default_wrong(output, golden))


@pytest.mark.parametrize("rule", ["default", "exact", "bits", "ulp:1", "torch"])
def test_every_piece_of_a_long_array_is_judged(rule):
    golden = np.ones(17 * CHUNK + 3, np.float32)
    places = [0, *range(CHUNK - 1, golden.size, CHUNK), 9 * CHUNK, golden.size - 1]
    output = golden.copy()
    output[places] = 1.001
    assert np.flatnonzero(assess(output, gk.Expect(golden, rule=rule)).wrong_mask).tolist() == sorted(places)
