"""Calibrates the rule of a case that names none, on kernels that NumPy imitates down to their roundings."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from ml_dtypes import bfloat16

from goldenkit.comparison.rules.assess import assess
from goldenkit.comparison.rules.expect import Expect
from goldenkit.comparison.rules.tensors import Inputs, Tensors
from goldenkit.suite.goldens.limits import with_limits

f2, f4, f8 = np.float16, np.float32, np.float64
erf = np.vectorize(math.erf, otypes=[f8])


def normal(*shapes, mean=0, deviation=1):
    return lambda rng: [rng.normal(mean, deviation, shape) for shape in shapes]


def through(dtype, x):
    return x.astype(dtype).astype(f4)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def zeroed(share):
    return lambda x: np.where(softmax(x) < np.quantile(softmax(x), share), 0, softmax(x))


def stepwise(a, b, dtype=f4):
    total = np.zeros((len(a), b.shape[1]), f4)
    for k in range(len(b)):
        total = through(dtype, total + np.outer(a[:, k], b[k]))
    return total


def tf32(x):
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(f4)


def attention(q, k, v, dtype=None):
    weights = softmax(q @ k.T / 8)
    return (through(dtype, weights) if dtype else weights) @ v


def angles(x):
    """Returns the angles of a positional encoding, which no input moves, in the precision of `x`."""
    position, pair = np.indices(x.shape, x.dtype)
    return position * x.dtype.type(10000) ** (-(pair // 2 * 2) / x.shape[1])


def rope(x, sign=1):
    partner = (x.reshape(len(x), -1, 2)[..., ::-1] * f4([-sign, sign])).reshape(x.shape)
    return x * np.cos(angles(x)) + partner * np.sin(angles(x))


def layer_norm(x, ddof=0):
    return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True, ddof=ddof)


def rms_norm(x, weight, dtype=None, eps=1e-6):
    unit = x / np.sqrt((x * x).mean(1, keepdims=True) + eps)
    return (through(dtype, unit) if dtype else unit) * weight


def gelu(x):
    return x / 2 * (1 + erf(x / 2**0.5).astype(x.dtype))


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def silu(x):
    return x / (1 + np.exp(-x))


def softplus(x):
    return np.log1p(np.exp(x))


def gradient(x):
    return softmax(x) - np.eye(*x.shape, dtype=x.dtype)


def times(factor, function):
    return lambda *inputs: factor * function(*inputs)


GEMM, ROWS = normal((64, 4096), (4096, 64)), normal((256, 512), (512,))
LOGITS, LINE = normal((16, 1024), deviation=4), normal(50000, deviation=2)
PAIR, HEADS = normal(200000, 200000, deviation=2), normal((256, 64), (256, 64), (256, 64))

# The dtype, the inputs and the reference; then the right kernels, and the wrong ones. None is the reference itself.
KINDS = {
    "sgemm": (f4, GEMM, np.matmul, [stepwise], [lambda a, b: tf32(a) @ tf32(b), lambda a, b: a[:, 1:] @ b[1:]]),
    "hgemm": (f2, GEMM, np.matmul, [stepwise], [lambda a, b: stepwise(a, b, f2), times(1.005, np.matmul)]),
    "bgemm": (bfloat16, GEMM, np.matmul, [stepwise], [lambda a, b: a[:, 16:] @ b[16:], times(1.04, np.matmul)]),
    "relu_gemm": (f4, GEMM, lambda a, b: (a @ b).clip(0), [lambda a, b: stepwise(a, b).clip(0)], []),
    "softmax": (f4, LOGITS, softmax, [None], [zeroed(0.3), zeroed(0.45), times(1.001, softmax)]),
    "half_softmax": (f2, normal((16, 1024), deviation=2), softmax, [None], [zeroed(0.1), times(1.005, softmax)]),
    "brain_softmax": (bfloat16, LOGITS, softmax, [None], [zeroed(0.3), times(1.05, softmax)]),
    "log_softmax": (f4, LOGITS, lambda x: np.log(softmax(x)), [None], [lambda x: np.log(softmax(x) + 1e-9)]),
    "gradient": (bfloat16, normal((4, 32003), deviation=2), gradient, [None], [lambda x: gradient(x).round(4)]),
    "attention": (
        bfloat16,
        HEADS,
        attention,
        [lambda *x: attention(*x, bfloat16)],
        [lambda q, k, v: attention(q, k[1:], v[1:])],
    ),
    "half_attention": (f2, HEADS, attention, [lambda *x: attention(*x, f2)], [lambda *x: attention(*x, bfloat16)]),
    "rope": (f4, normal((512, 64)), rope, [None], [lambda x: rope(x, -1), times(1.001, rope)]),
    "brain_rope": (bfloat16, normal((2048, 64)), rope, [None], [times(1.03, rope)]),
    "encoding": (
        f4,
        normal((256, 64)),
        lambda x: x + np.sin(angles(x)),
        [None],
        [lambda x: x + through(f2, np.sin(angles(x)))],
    ),
    "layer_norm": (f4, normal((64, 768), mean=100), layer_norm, [None], [lambda x: layer_norm(x, 1)]),
    "rms_norm": (f4, ROWS, rms_norm, [None], [lambda *x: rms_norm(*x, eps=1e-3), lambda *x: rms_norm(*x, f2)]),
    "brain_rms_norm": (bfloat16, ROWS, rms_norm, [None, lambda *x: rms_norm(*x, bfloat16)], [times(1.02, rms_norm)]),
    "half_rms_norm": (f2, ROWS, rms_norm, [None, lambda *x: rms_norm(*x, f2)], [times(1.003, rms_norm)]),
    "gelu": (f4, LINE, gelu, [None], [gelu_tanh, lambda x: np.where(x < -4, 0, gelu(x))]),
    "half_gelu": (f2, LINE, gelu_tanh, [None], [lambda x: x / (1 + np.exp(-1.702 * x))]),
    "softplus": (
        f4,
        normal(50000, deviation=5),
        softplus,
        [None, lambda x: np.log(1 + np.exp(x))],
        [lambda x: np.where(x > 5, x, softplus(x))],
    ),
    "swiglu": (
        bfloat16,
        PAIR,
        lambda a, b: silu(a) * b,
        [None, lambda a, b: through(bfloat16, silu(a)) * b],
        [lambda a, b: 1.03 * silu(a) * b],
    ),
    "axpy": (
        f2,
        PAIR,
        lambda x, y: 1.7 * x + y,
        [None, lambda x, y: through(f2, 1.7 * x) + y],
        [lambda x, y: 1.707 * x + y],
    ),
    "scale": (bfloat16, LINE, lambda x: 1.3 * x, [None], [lambda x: 1.313 * x]),
    "cumsum": (f4, normal((8, 4096)), lambda x: x.cumsum(1), [None], [lambda x: through(f2, x).cumsum(1)]),
    "row_sum": (
        f4,
        normal((256, 4096)),
        lambda x: x.sum(1),
        [lambda x: x.cumsum(1)[:, -1]],
        [lambda x: x[:, 1:].sum(1)],
    ),
    "exp": (
        f4,
        normal(50000, deviation=3),
        np.exp,
        [lambda x: np.exp2(x * f4(1.442695))],
        [lambda x: np.exp2(x * f4(1.4427e0 + 1e-4))],
    ),
    "double": (
        f8,
        normal((32, 512), (512, 32)),
        np.matmul,
        [None],
        [lambda a, b: stepwise(a.astype(f4), b.astype(f4))],
    ),
}


def verdicts(dtype, draw, reference, kernels, seed):
    def tensors_of(inputs):
        golden = reference(*(array.astype(f8) for array in inputs.values())).astype(f8 if dtype is f8 else f4)
        return Tensors(inputs, {"output": Expect(golden.astype(dtype), rule="fitted")})

    drawn = draw(np.random.default_rng(seed))
    inputs = Inputs(
        {str(n): array.astype(f8 if dtype is f8 else f4).astype(dtype) for n, array in enumerate(drawn)}, {}
    )
    expect = with_limits(SimpleNamespace(reference=tensors_of), tensors_of(inputs)).outputs["output"]
    given = [array.astype(f8 if dtype is f8 else f4) for array in inputs.values()]
    return [assess((kernel or reference)(*given).astype(dtype), expect) for kernel in kernels]


@pytest.mark.parametrize("name", KINDS)
def test_right_kernels_pass_and_slightly_wrong_ones_fail(name):
    dtype, draw, reference, right, wrong = KINDS[name]
    found = verdicts(dtype, draw, reference, [*right, *wrong], seed=0)
    assert [each.ok for each in found] == [True] * len(right) + [False] * len(wrong)
