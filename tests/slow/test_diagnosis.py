"""Generated faults of each pattern, across shapes and dtypes: at least 95% are named, and none is named wrongly."""

import re
from collections import Counter

import numpy as np
import pytest

import goldenkit as gk
from goldenkit.comparison.explain.diagnosis import diagnose
from goldenkit.comparison.rules.assess import assess
from goldenkit.core.dtypes import TABLE

DTYPES = [
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "complex64",
    "int64",
    "int32",
    "int8",
    "uint8",
    "int4",
]
MATRICES = [(64, 64), (48, 80), (33, 129), (96, 256), (3, 48, 64)]
SHAPES = [*MATRICES, (5000,), (257,)]


def draw(rng, name, shape):
    row = TABLE[name]
    if row.inexact:
        scale = 1 if row.bits <= 16 else 10.0 ** rng.integers(-6, 4)
        values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if row.kind == "complex" else 0)
        return (values * scale).astype(row.dtype)
    top = min(2 ** (row.bits - 1) // 2, 10**6) + (row.bits == 4) * 3
    return rng.integers(0 if row.kind == "uint" else -top, top + 1, shape).astype(row.dtype)


def wide(values):
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def narrow(values, dtype):
    return (values.astype(np.int64) if "int" in dtype.name else values).astype(dtype)


def garbled(rng, golden, mask):
    """Unrelated values where `mask` says, each of them surely wrong."""
    output = golden.copy()
    while (mask := mask & ~assess(output, gk.Expect(golden)).wrong_mask).any():
        noise = golden.reshape(-1)[rng.integers(0, golden.size, int(mask.sum()))]
        jitter = rng.uniform(0.5, 1.5, noise.size) if TABLE[golden.dtype.name].inexact else 1
        output[mask] = (wide(noise) * jitter).astype(golden.dtype)
    return output


def told(output, golden, sources=None):
    """The diagnosis's "where" and "looks like"."""
    (finding,) = diagnose("output", assess(output, gk.Expect(golden)), sources)
    where = re.search(r"Where: (.*?)\.( [A-Z]|$)", finding.message)[1]
    story = re.search(r"Looks like: (.*)\.$", finding.message)
    return where, story and story[1]


def trials(shapes, dtypes=DTYPES):
    for seed, (name, shape) in enumerate((name, shape) for name in dtypes for shape in shapes):
        rng = np.random.default_rng(seed)
        yield rng, draw(rng, name, shape)


def assert_scores(scores):
    wrong = {key: count for key, count in scores.items() if key not in ("right", "silent")}
    assert not wrong
    assert scores["right"] >= 0.95 * scores.total()


# Each of these marks a region in `mask` and returns the words that must name it.
def last_row(rng, mask):
    mask[..., -1, :] = True
    return "the last row"


def first_column(rng, mask):
    mask[..., 0] = True
    return "the first column"


def some_rows(rng, mask):
    first = rng.integers(1, 16)
    mask[..., first : first + 8, :] = True
    return f"rows {first}-{first + 7}"


def some_columns(rng, mask):
    first = 16 * rng.integers(0, 4)
    mask[..., first : first + 16] = True
    return f"columns {first}-{first + 15} of every row"


def part_of_a_row(rng, mask):
    row = rng.integers(1, 30)
    mask[..., row, 48:64] = True
    return f"row {row}, columns 48-63"


def tile(rng, mask):
    side, row, column = rng.choice([8, 16]), rng.integers(0, 2), rng.integers(0, 4)
    mask[..., side * row : side * (row + 1), side * column : side * (column + 1)] = True
    return f"the {side}×{side} tile at ({row}, {column})"


def upper_triangle(rng, mask):
    mask[...] = ~np.tri(*mask.shape[-2:], dtype=bool)
    return "everything above the diagonal"


def every_nth(rng, mask):
    step, word = [(32, "32nd"), (2, "2nd"), (7, "7th")][rng.integers(3)]
    mask.reshape(-1)[rng.integers(step) :: step] = True
    return f"every {word} element"


def tail(rng, mask):
    first = int(rng.integers(1, mask.size // 2))
    mask.reshape(-1)[first:] = True
    return f"everything from element {first} on"


def bands(rng, mask):
    mask[..., np.arange(mask.shape[-1]) % 16 >= 12] = True
    return "12-15 of every 16"


def one_element(rng, mask):
    index = np.unravel_index(rng.integers(1, mask.size - 1), mask.shape)
    mask[index] = True
    return f"element {index[0] if mask.ndim == 1 else tuple(map(int, index))}"


@pytest.mark.parametrize(
    ("pattern", "shapes"),
    [
        (pattern, MATRICES)
        for pattern in (last_row, first_column, some_rows, some_columns, part_of_a_row, tile, upper_triangle)
    ]
    + [(pattern, SHAPES) for pattern in (every_nth, tail, bands, one_element)],
)
def test_where(pattern, shapes):
    scores = Counter()
    for rng, golden in trials(shapes):
        mask = np.zeros(golden.shape, bool)
        words = pattern(rng, mask)
        where, story = told(garbled(rng, golden, mask), golden)
        right = words in where and not where.startswith(("most", "scattered")) and story is None
        scores["right" if right else "silent" if (where, story) == ("scattered", None) else (words, where, story)] += 1
    assert_scores(scores)


@pytest.mark.parametrize("pattern", [last_row, some_columns, tile, some_rows])
def test_where_with_elements_that_are_right_by_chance(pattern):
    scores = Counter()
    for rng, golden in trials(MATRICES):
        mask = np.zeros(golden.shape, bool)
        words = pattern(rng, mask)
        where, _ = told(garbled(rng, golden, mask & (rng.random(mask.shape) < 0.9)), golden)
        scores["right" if words in where else "silent"] += 1
    assert_scores(scores)


@pytest.mark.parametrize(
    ("shape", "patch", "strays", "words"),
    [
        ((64, 64), np.s_[8:16, 16:24], [(50, 3)], "columns 16-23), and a stray element at (50, 3)"),
        ((64, 64), np.s_[3:5, 5:7], [(50, 30)], "rows 3-4, columns 5-6, and a stray element at (50, 30)"),
        ((64, 64), np.s_[:, 9], [(1, 40), (7, 3)], "column 9 of every row, and stray elements at (1, 40) and (7, 3)"),
        ((5000,), np.s_[100:164], [4000], "elements 100-163 and 4000"),
        ((4096,), np.s_[::32], [77], "every 32nd element, and a stray element at 77"),
        ((2, 4, 16, 32), np.s_[1, 2, 4:8], [(0, 0, 9, 9)], "index 2, rows 4-7, and a stray element at (0, 0, 9, 9)"),
    ],
)
def test_a_stray_nan_does_not_hide_a_patch(shape, patch, strays, words):
    golden = draw(np.random.default_rng(0), "float32", shape)
    output = golden.copy()
    output[patch] = 1e9
    for stray in strays:
        output[stray] = np.nan
    assert told(output, golden)[0].endswith(words)


@pytest.mark.parametrize(
    ("spoiled", "words"),
    [
        (np.s_[3072:3584], "axis-0 index 1, axis-1 index 2"),
        (np.s_[3000:], "everything from element (1, 1, 13, 24) on"),
        (np.s_[500:600], "elements (0, 0, 15, 20) to (0, 1, 2, 23)"),
    ],
)
def test_four_axes_get_no_flat_positions(spoiled, words):
    golden = draw(np.random.default_rng(0), "float32", (2, 4, 16, 32))
    output = golden.copy()
    output.reshape(-1)[spoiled] = 1e9
    assert told(output, golden)[0] == words
    assert "row (1, 2, 0)  " in gk.compare(output, golden).diagnosis


# Each of these returns a faulty output and the words that must describe it.
def zeros(rng, golden):
    return np.zeros_like(golden), "all zeros"


def zero_tail(rng, golden):
    output = golden.copy()
    output.reshape(-1)[golden.size // 2 :] = 0
    return output, "all zeros where it is wrong"


def rotated(rng, golden):
    shift = int(rng.choice([1, -1, 3, -7, 17]))
    return np.roll(golden, shift), f"shifted by {abs(shift)} element"


def shifted_with_zeros(rng, golden):
    shift = int(rng.integers(1, 20))
    output = np.zeros_like(golden)
    output.reshape(-1)[:-shift] = golden.reshape(-1)[shift:]
    return output, f"output[i] is golden[i + {shift}]"


def rotated_along_an_axis(rng, golden):
    axis, noun = [(-1, "column"), (-2, "row")][rng.integers(2)]
    return np.roll(golden, 2, axis), f"shifted by 2 {noun}s"


def transposed(rng, golden):
    return np.swapaxes(golden, -1, -2).reshape(golden.shape), "transposed"


def rows_permuted(rng, golden):
    return golden[..., rng.permutation(golden.shape[-2]), :], "rows permuted"


def two_rows_swapped(rng, golden):
    output = golden.copy()
    output[..., [3, 20], :] = golden[..., [20, 3], :]
    return output, "rows permuted"


def columns_permuted(rng, golden):
    return golden[..., rng.permutation(golden.shape[-1])], "columns permuted"


def scaled(rng, golden):
    factor = rng.choice([2, 0.5, -3, 1.25, 0.125])
    return (wide(golden) * factor).astype(golden.dtype), f"scaled by {factor:g}"


def negated(rng, golden):
    return (-wide(golden)).astype(golden.dtype), "sign flipped"


def narrowed(rng, golden):
    name = rng.choice(["bfloat16", "float16"] if golden.itemsize > 2 else ["float8_e4m3fn", "float8_e5m2"])
    golden[...] = rng.normal(size=golden.shape)
    return golden.astype(np.float32).astype(TABLE[name].dtype).astype(golden.dtype), f"rounded to {name}"


SIGNED = [name for name in DTYPES if name != "uint8"]


@pytest.mark.parametrize(
    ("fault", "shapes", "dtypes"),
    [(fault, SHAPES, DTYPES) for fault in (zeros, zero_tail, rotated, shifted_with_zeros)]
    + [
        (fault, MATRICES, DTYPES)
        for fault in (rotated_along_an_axis, transposed, rows_permuted, two_rows_swapped, columns_permuted)
    ]
    + [(scaled, SHAPES, DTYPES[:9]), (negated, SHAPES, SIGNED), (narrowed, SHAPES, DTYPES[:4])],
)
@pytest.mark.parametrize("rounding_noise", [False, True])
def test_what_it_looks_like(fault, shapes, dtypes, rounding_noise):
    scores = Counter()
    for rng, golden in trials(shapes, dtypes):
        output, words = fault(rng, golden)
        if rounding_noise and golden.itemsize >= 4 and TABLE[golden.dtype.name].inexact:
            golden = (golden * (1 + 3e-8 * rng.uniform(-1, 1, golden.shape))).astype(golden.dtype)
        _, story = told(np.ascontiguousarray(output), golden)
        right = story and re.search(re.escape(words) + r"(?![\d.])", story)
        scores["right" if right else "silent" if story is None else (golden.dtype.name, words, story)] += 1
    assert_scores(scores)


def test_a_copy_of_an_input():
    for rng, golden in trials(SHAPES):
        inputs = {f"input src{n}": draw(rng, golden.dtype.name, golden.shape) for n in range(3)}
        assert told(inputs["input src1"], golden, inputs)[1] == "equal to input src1"


@pytest.mark.parametrize("share", [0.002, 0.02, 0.3, 0.9])
@pytest.mark.parametrize("noise", ["unrelated", "added"])
def test_scattered_noise_gets_no_story(share, noise):
    for rng, golden in trials(SHAPES):
        mask = np.zeros(golden.size, bool)
        mask[rng.choice(golden.size, max(5, int(share * golden.size)), replace=False)] = True
        mask = mask.reshape(golden.shape)
        output = garbled(rng, golden, mask)
        if noise == "added":
            added = np.abs(wide(golden)).max() * rng.uniform(0.3, 0.6, golden.shape)
            output = np.where(mask, narrow(wide(golden) + added, golden.dtype), golden)
        sources = {"input src0": draw(rng, golden.dtype.name, golden.shape)}
        assert told(output, golden, sources) == ("scattered", None)


def test_last_digit_noise_on_smooth_data_gets_no_story():
    golden = np.linspace(1000, 1001, 4096, dtype=np.float32)
    output = golden + np.spacing(golden) * np.random.default_rng(0).integers(-1, 2, 4096).astype(np.float32)
    diagnosis = gk.compare(output, golden, "exact").diagnosis
    assert "Looks like" not in diagnosis
    assert "rule default would pass" in diagnosis


def test_an_added_constant_is_not_called_a_factor():
    golden = np.random.default_rng(0).uniform(1000, 1001, 512).astype(np.float32)
    assert told(golden + 1, golden)[1] is None


@pytest.mark.parametrize("name", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("size", [1, 300])
def test_the_rule_that_is_offered_passes(name, size):
    rng, row = np.random.default_rng(1), TABLE[name]
    exact = size * rng.normal(size=2000)
    output, golden = (exact + size * row.eps * rng.uniform(-3, 3, 2000)).astype(row.dtype), exact.astype(row.dtype)
    rule = re.search(r"rule (\S+) would pass", gk.compare(output, golden).diagnosis)[1]
    assert gk.compare(output, golden, rule).ok
    output[7] += row.dtype.type(size)
    assert "would pass" not in gk.compare(output, golden).diagnosis


def test_the_worst_elements_nan_counts_and_the_map():
    golden = np.ones((2, 8), np.float16)
    output = golden.copy()
    output[1, 2:6] = [1.5, np.nan, 3, np.inf]
    assert gk.compare(output, golden).diagnosis.splitlines() == [
        "output: 4 of 16 elements are wrong under rule default. Where: the last row, columns 2-5. "
        "Among them: 1 NaN in the output, 1 Inf in the output.",
        "   index  output  golden  abs error  rel error   ULP",
        "  (1, 4)       3       1          2          2  1536",
        "  (1, 2)     1.5       1        0.5        0.5   512",
        "  (1, 3)     nan       1          -          -     -",
        "  (1, 5)     inf       1          -          -     -",
        "  map (a cell is 1×1; # all wrong, + some, . none):",
        "    row 0  ........",
        "    row 1  ..####..",
    ]


def test_millions_of_wrong_elements_get_the_shorter_diagnosis():
    golden = np.random.default_rng(0).uniform(1, 2, (3000, 1024)).astype(np.float32)
    output = golden.copy()
    output[500:] *= 2
    output[2999, 7] = 99
    first, _, worst, *rest = gk.compare(output, golden).diagnosis.splitlines()
    assert "2560000 of 3072000 elements are wrong under rule default. Where: rows 500-2999." in first
    assert "scaled by 2" in first
    assert worst.split()[:3] == ["(2999,", "7)", "99.0"]
    assert "#" in rest[-1]
