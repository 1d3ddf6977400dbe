"""Calibrates rule `auto` on PyTorch's own kernels. Each *_ok must pass, and each *_bug, a little too large, fail."""

from dataclasses import dataclass

import numpy as np
import torch
from ml_dtypes import bfloat16
from torch.nn import functional

import goldenkit as gk

torch.backends.cudnn.allow_tf32 = False


def rope(x, angle):
    left, right = x.chunk(2, -1)
    cos, sin = angle.cos(), angle.sin()
    return torch.cat([left * cos - right * sin, right * cos + left * sin], -1)


def attention(q, k, v):
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def loss_gradient(x):
    return (x.softmax(-1, torch.promote_types(x.dtype, torch.float32)) - torch.eye(*x.shape, device=x.device)).to(
        x.dtype
    )


# A function, and the shape, mean and deviation of each input.
OPERATIONS = {
    "matmul": (torch.matmul, [((128, 4096), 0, 1), ((4096, 128), 0, 1)]),
    "matvec": (torch.matmul, [((16, 65536), 0, 1), ((65536,), 0, 1)]),
    "linear_relu": (lambda *given: functional.linear(*given).relu(), [((256, 512), 0, 1)] * 2 + [((256,), 0, 1)]),
    "conv2d": (functional.conv2d, [((2, 32, 24, 24), 0, 1), ((32, 32, 3, 3), 0, 0.1)]),
    "attention": (attention, [((1, 2, 256, 64), 0, 1)] * 3),
    "softmax": (lambda x: x.softmax(-1), [((16, 8192), 0, 3)]),
    "log_softmax": (lambda x: x.log_softmax(-1), [((64, 1024), 0, 3)]),
    "loss_gradient": (loss_gradient, [((4, 32003), 0, 2)]),
    "layer_norm": (lambda x: functional.layer_norm(x, x.shape[1:]), [((64, 1024), 10, 1)]),
    "rms_norm": (lambda x, w: functional.rms_norm(x, x.shape[1:], w, 1e-6), [((64, 1024), 0, 1), ((1024,), 1, 0.2)]),
    "gelu": (functional.gelu, [((65536,), 0, 2)]),
    "swiglu": (lambda gate, up: functional.silu(gate) * up, [((64, 1024), 0, 2)] * 2),
    "rope": (rope, [((512, 128), 0, 1), ((512, 64), 0, 3)]),
    "row_sum": (lambda x: x.sum(-1), [((64, 16384), 0, 1)]),
    "top_k": (lambda x: x.topk(32).values, [((64, 2048), 0, 1)]),
}
ERRORS = {"float32": 0.001, "float16": 0.01, "bfloat16": 0.06}


def tensor_of(array, dtype, device):
    return torch.from_numpy(array.astype(np.float64)).to(device, dtype)


@dataclass(frozen=True)
class Torch:
    name: str
    dtype: type
    error: float = 0.0

    def inputs(self, rng):
        drawn = (rng.normal(mean, deviation, shape) for shape, mean, deviation in OPERATIONS[self.name][1])
        return {f"src{number}": array.astype(np.float32).astype(self.dtype) for number, array in enumerate(drawn)}

    def golden(self, **inputs):
        exact = OPERATIONS[self.name][0](*(tensor_of(array, torch.float64, "cpu") for array in inputs.values()))
        return gk.Expect(exact.float().numpy().astype(self.dtype), rule="auto")

    def launch(self, dev, output, **inputs):
        def over(buffer):
            raw = torch.from_dlpack(buffer.view("uint8").array)
            return raw.view(getattr(torch, buffer.dtype.name)).reshape(buffer.shape)

        result = OPERATIONS[self.name][0](*map(over, inputs.values()))
        over(output).copy_(result.float() * (1 + self.error))


suite = gk.Suite(
    "Calibration",
    {
        f"{name}_{np.dtype(dtype).name}_{label}": Torch(name, dtype, error)
        for name in OPERATIONS
        for dtype in (np.float32, np.float16, bfloat16)
        for label, error in (("ok", 0.0), ("bug", ERRORS[np.dtype(dtype).name]))
    },
)
