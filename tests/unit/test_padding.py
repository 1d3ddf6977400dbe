"""The padding reference against known figures, and its refusals."""

from dataclasses import replace

import numpy as np
import pytest
from harness import ROOT

from goldenkit.suite.catalog import cases_in

CASES = {case.name: case for case in cases_in(ROOT / "cases/padding/suite.py", ROOT / "cases")}
PAD, UNPAD = CASES["pad_float32"].operation, CASES["unpad_float32"].operation

UNPADDED = [0, 1, 769, 1537, 591361, 593210, 604218, 615226, 680762]
PADDED = [0, 16, 12304, 13072, 602896, 604960, 617248, 628256, 693792]
ZEROS = [15, 11520, 0, 0, 215, 1280, 0, 0]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float8e5m2", "float8e4m3"])
@pytest.mark.parametrize(("name", "reads", "writes"), [("pad", UNPADDED, PADDED), ("unpad", PADDED, UNPADDED)])
def test_the_eight_tensors(dtype, name, reads, writes):
    case = CASES[f"{name}_{dtype}"]
    tensors = case.reference(case.draw_inputs(0))
    source, table, golden = tensors.inputs["src0"], tensors.inputs["table"], tensors.outputs["output"]
    assert (case.tags, golden.rule, golden.array.dtype) == ((), "bits", source.dtype)
    assert (source.size, golden.array.size) == (reads[-1], writes[-1])
    assert (table.dtype, table[:, 1].tolist(), table[:, 2].tolist()) == (np.int64, reads[:-1], writes[:-1])

    for i, size in enumerate(np.diff(UNPADDED)):
        padding = bytes(ZEROS[i] * source.itemsize if name == "pad" else 0)
        assert golden.array[writes[i] : writes[i + 1]].tobytes() == source[reads[i] :][:size].tobytes() + padding


def test_the_rows_that_unpadding_drops_are_not_zero():
    source = CASES["unpad_float32"].draw_inputs(0)["src0"]
    assert source.all()
    assert (source.min(), source.max()) == pytest.approx((-2, 1), abs=1e-3)


def test_an_empty_tensor_gets_no_block():
    assert replace(UNPAD, shapes=((1, 3), (0, 5), (5, 0), (1, 1))).blocks().tolist() == [1, 0, 0, 1]


def test_an_empty_list_launches_nothing():
    operation = replace(PAD, shapes=())
    inputs = operation.inputs(np.random.default_rng(0))
    assert operation.blocks().sum() == inputs["table"].size == operation.golden(inputs["src0"]).array.size == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dtype": (np.float32, np.float16)}, "all tensors must share one dtype"),
        ({"dtype": np.float64}, "float32, float16, bfloat16"),
        ({"shapes": ((2, 3, 4),)}, r"must be \(height, width\)"),
        ({"shapes": (2, 3)}, r"must be \(height, width\)"),
        ({"shapes": ((-1, 3),)}, "both 0 or more"),
        ({"multiple": 0}, "multiple must be 1 or more"),
        ({"origin": 3}, "multiple of 16"),
    ],
)
def test_invalid_parameters_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        replace(PAD, **changes)
