"""An extension's own test, which knows nothing of goldenkit. Run it with `goldenkit exec pytest`."""

from pathlib import Path

import torch
from torch.utils.cpp_extension import load

load("example", [str(Path(__file__).with_name("extension.cu"))], is_python_module=False)


def test_clamp():
    x = torch.randn(1000, device="cuda")
    torch.testing.assert_close(torch.ops.example.clamp(x, 0.5), x.clamp(max=0.5))
