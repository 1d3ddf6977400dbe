"""What `record` infers from calls: the sizes that may vary, the layouts at other sizes, and the rules."""

import ml_dtypes
import numpy as np
import pytest

import goldenkit as gk
from goldenkit.attach.recording.calls import Argument, Call, Input, Result, Stored
from goldenkit.core.striding import Striding
from goldenkit.tools.record.outputs import outputs_of, rule_for
from goldenkit.tools.record.sizes import Sizes


def call(*options, dtypes=None, **shapes):
    dtypes = dict.fromkeys(shapes, "float32") | (dtypes or {})
    inputs = tuple(Input(Stored(name, dtypes[name], shape), name) for name, shape in shapes.items())
    arguments = tuple(Argument("option", str(value), None, True, (value,)) for value in options)
    return Call("", "", inputs=inputs, arguments=arguments, results=(Result("", inputs[0].tensor),))


@pytest.mark.parametrize(
    ("recorded", "fixed"),
    [
        (call(x=(2, 8, 64), w=(64,)), []),
        (call(64, 1, x=(3, 64)), []),
        (call(4, x=(7, 64)), ["x_dim0", "x_dim1"]),  # 4 may count the pairs of the first, or the heads in the second
        (call(9, x=(7, 576)), ["x_dim1"]),
        (call(3, x=(3, 100)), ["x_dim0"]),
        (call(x=(7, 128), out=(7, 64)), ["x_dim1", "out_dim1"]),
        (call(x=(7, 300), scales=(7, 3)), ["x_dim1", "scales_dim1"]),
        (call(q=(9, 7, 64), k=(3, 7, 64), cos=(1, 7, 64)), ["q_dim0", "k_dim0"]),
        (call(table=(50, 8), ids=(3,), dtypes={"ids": "int64"}), ["table_dim0", "table_dim1", "ids_dim0"]),
    ],
)
def test_sizes_that_may_depend_on_each_other_stay(recorded, fixed):
    assert Sizes([recorded]).fixed == fixed


def test_an_outputs_axes_follow_the_inputs_where_they_can():
    sizes = Sizes([call(x=(2, 3, 64)), call(x=(2, 5, 64))])
    shape = sizes.shape([(6, 64, 1, 11), (10, 64, 1, 11)], "output")
    assert shape == ["self.x_dim0 * self.x_dim1", "self.x_dim2", "1", "self.output_dim3"]
    assert sizes.fixed == ["output_dim3"]


@pytest.mark.parametrize(
    ("strides", "old", "new", "expected"),
    [
        ((1, 4), (4, 6), (5, 3), (1, 5)),
        ((30, 1), (4, 10), (2, 16), (36, 1)),
        ((0, 1), (4, 10), (9, 3), (0, 1)),
        ((2, 40), (5, 100), (30, 2), (2, 90)),
        ((64, 8, 1), (1, 8, 4), (1, 8, 4), (64, 8, 1)),
    ],
)
def test_a_layout_keeps_its_order_gaps_and_broadcasts_at_another_size(strides, old, new, expected):
    assert Striding(strides, 1).resized(old, new) == Striding(expected, 1)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float32])
@pytest.mark.parametrize("scale", [1e-3, 1, 300])
@pytest.mark.parametrize("masked", [0, 0.9])
def test_the_rule_passes_other_rounding_and_fails_five_percent(dtype, scale, masked):
    rng, step = np.random.default_rng(0), float(ml_dtypes.finfo(dtype).eps)
    terms = scale * rng.normal(size=(2, 4096))
    mask = rng.random(4096) < masked

    def result(values):
        return np.where(mask, ml_dtypes.finfo(dtype).min, values.sum(0)).astype(dtype)

    golden, recorded = result(terms), call(x=(4096,), dtypes={"x": np.dtype(dtype).name})
    rule = rule_for(recorded, outputs_of(recorded)[0], golden)
    assert gk.compare(result(terms * (1 + step / 2 * rng.uniform(-1, 1, terms.shape))), golden, rule).ok
    assert not gk.compare(result(1.05 * terms), golden, rule).ok
