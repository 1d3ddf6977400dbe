import math
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from harness import DTYPES
from reported import judged, run_of

from goldenkit.comparison.explain.picture import Painter, pictures
from goldenkit.comparison.rules.assess import assess
from goldenkit.comparison.rules.expect import Expect
from goldenkit.comparison.rules.values import same_bits, value_text
from goldenkit.core.dtypes import TABLE
from goldenkit.store.formats.report import parse_report, report_bytes

SHAPES = [(), (1,), (70,), (5001,), (1, 300, 1), (5, 7), (130, 3), (3, 517), (70, 90), (2, 3, 4, 5), (2, 1, 9, 1, 4)]
SHAPES += [(200, 2, 3), (12, 40, 50)]


def cells_of(plane):
    return {
        (row, column): cell.split()
        for row, text in enumerate(plane.rows)
        for column, cell in enumerate(text.split(";"))
        if cell
    }


def only_picture(output, golden, **options):
    (picture,) = judged("A.b", output, golden, **options).outputs[0].pictures
    return picture


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_each_cell_counts_its_elements_and_shows_the_worst_however_the_chunks_fall(shape):
    rng, size = np.random.default_rng(0), math.prod(shape)
    golden = rng.integers(-99, 99, size).astype(np.int32)
    output = golden + rng.integers(0, 9, size).astype(np.int32)
    wrong, compared = rng.random(size) < 0.05, rng.random(size) < 0.8
    wrong[-1] = compared[-1] = True
    whole, in_pieces = Painter(shape, golden.dtype), Painter(shape, golden.dtype)
    whole.add(output, golden, wrong, compared)
    cuts = np.sort(rng.integers(0, size + 1, 9))
    for piece in zip(*(np.split(array, cuts) for array in (output, golden, wrong, compared)), strict=True):
        in_pieces.add(*piece)
    picture = whole.picture()
    assert in_pieces.picture() == picture

    (height, width), (down, across) = picture.slice_shape, picture.cell_shape
    members, wrong_by_slice = defaultdict(lambda: defaultdict(list)), defaultdict(int)
    for at in np.flatnonzero(compared).tolist():
        index, cell = at // (height * width), (at // width % height // down, at % width // across)
        members[index][cell].append(at)
        members[None][cell].append(at)
        wrong_by_slice[index] += int(wrong[at])
    for plane in picture.planes:
        expected = {}
        for cell, inside in members[plane.index].items():
            at = max(inside, key=lambda at: (wrong[at], output[at] - golden[at]))
            facts = wrong[inside].sum(), len(inside), at, output[at] - golden[at], output[at], golden[at]
            expected[cell] = [str(fact) for fact in facts]
        assert cells_of(plane) == expected
    shown = {plane.index for plane in picture.planes} - {None}
    left_out = [count for index, count in wrong_by_slice.items() if index not in shown]
    assert max(left_out, default=0) <= min(wrong_by_slice[index] for index in shown)
    assert picture.wrong_slices == sum(map(bool, wrong_by_slice.values()))
    assert sum(picture.histogram.wrong) == np.count_nonzero(wrong & compared)
    assert sum(picture.histogram.right) == np.count_nonzero(~wrong & compared)


def test_every_wrong_slice_of_a_few_dozen_can_be_picked():
    golden = np.zeros((100, 64, 64), np.int8)
    output = golden.copy()
    output[::4, 5, 6] = 1
    assert {plane.index for plane in only_picture(output, golden).planes} >= {None, *range(0, 100, 4)}


def test_the_histogram_puts_each_error_between_its_edges():
    golden = np.array([1, 1, 1, 1, 1, np.nan, np.inf])
    output = np.array([1, 1 + 2e-9, 1.02, 301, np.nan, np.nan, 0])
    bins = only_picture(output, golden).histogram

    def bin_of(error):
        return 1 + int((math.log10(error) - bins.start) // bins.step)

    last = len(bins.right) - 1
    assert {at: count for at, count in enumerate(bins.right) if count} == {0: 2, bin_of(2e-9): 1}
    assert {at: count for at, count in enumerate(bins.wrong) if count} == {bin_of(0.02): 1, bin_of(300): 1, last: 2}


@pytest.mark.parametrize("name", DTYPES)
def test_any_bits_of_any_dtype_are_shown_as_messages_show_them(name):
    row, rng = TABLE[name], np.random.default_rng(1)
    limit = 2 if name == "bool" else 2 ** min(row.bits, 8)
    output, golden = rng.integers(0, limit, (2, 200 * row.dtype.itemsize), np.uint8).view(row.dtype)
    run = run_of(judged("A.b", output, golden, rule="bits"))
    cells = cells_of(run.cases[0].outputs[0].pictures[0].planes[0]).values()
    assert [cell[0] == "0" for cell in cells] == same_bits(output, golden).tolist()
    assert [cell[4:] for cell in cells] == [
        [value_text(side[at, ...]) for side in (output, golden)] for at in range(200)
    ]
    assert parse_report(report_bytes(run), "report.json") == run


def test_extreme_errors_are_neither_rounded_away_nor_taken_for_infinities():
    integers = only_picture(np.array([2**62 + 1]), np.array([2**62]))
    assert integers.planes[0].rows == (f"1 1 0 1 {2**62 + 1} {2**62}",)
    floats = only_picture(np.array([1.7e308, 5e-324]), np.array([-1.7e308, 0]), rule="exact").histogram
    assert (floats.wrong[0], sum(floats.wrong), floats.wrong[-1]) == (0, 2, 0)


def test_only_what_differs_is_drawn():
    golden = np.zeros(4, [("score", "f4"), ("ids", "i4", 3)])
    output = golden.copy()
    assert pictures(assess(output, Expect(golden))) == ()
    output["ids"][2, 1] = 7
    assert pictures(assess(output, Expect(golden, where=np.arange(4) != 2))) == ()
    picture = only_picture(output, golden)
    assert (picture.field, picture.shape, cells_of(picture.planes[0])[2, 1][4]) == ("ids", (4, 3), "7")


def test_an_overwritten_element_is_set_against_what_it_held():
    before, output = np.array([9, 9, 9]), np.array([1, 9, 0])
    assessment = assess(output, Expect(np.array([1, 0, 0]), untouched=np.array([False, True, True])), before)
    assert pictures(assessment, before)[0].planes[0].rows == ("0 1 0 0 1 1;;1 1 2 9 0 9",)


def test_one_wrong_element_in_a_hundred_million_is_found_in_bounded_memory():
    golden, right = np.ones(10**6, np.float32), np.zeros(10**6, bool)
    output = golden.copy()
    output[123_456] = 3
    painter = Painter((4, 25, 1000, 1000), golden.dtype)
    tracemalloc.start()
    for index in range(100):
        painter.add(*((output, golden, output != golden) if index == 77 else (golden, golden, right)))
    picture, (_, peak) = painter.picture(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    wrong = {plane.index: [cell[2:] for cell in cells_of(plane).values() if cell[0] != "0"] for plane in picture.planes}
    assert wrong[None] == wrong[77] == [["77123456", "2", "3.0", "1.0"]]
    assert peak < 32 << 20
    assert sum(len(row) for plane in picture.planes for row in plane.rows) < 1 << 20
