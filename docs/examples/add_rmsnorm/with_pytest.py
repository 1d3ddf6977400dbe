"""The same cases of the same kernel without goldenkit, for comparison. They need a GPU."""

from pathlib import Path

import cupy
import pytest
import torch

NAMES = {torch.float16: "add_rmsnorm<__half>", torch.bfloat16: "add_rmsnorm<__nv_bfloat16>"}
module = cupy.RawModule(code=Path(__file__).with_name("kernel.cu").read_text(), name_expressions=[*NAMES.values()])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(1, 64), (7, 769), (32, 1024), (5, 4096)])
def test_add_rmsnorm(dtype, shape):
    torch.manual_seed(0)
    x, residual = torch.randn(2, *shape, dtype=dtype, device="cuda")
    weight = torch.randn(shape[1], dtype=dtype, device="cuda")
    total = x + residual
    y = torch.rms_norm(total.double(), weight.shape, weight.double(), 1e-6).to(dtype)
    pointers = [cupy.uint64(tensor.data_ptr()) for tensor in (x, residual, weight)]
    module.get_function(NAMES[dtype])((len(x),), (32,), (*pointers, cupy.int32(len(weight))))
    torch.testing.assert_close(x, y)
    torch.testing.assert_close(residual, total)
