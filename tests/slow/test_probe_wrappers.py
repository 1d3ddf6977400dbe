"""`probe` on PyTorch wrappers, which allocate their own tensors and get gradients in any layout."""

import json

from harness import kinds, messages

WRAPPERS = """
import torch, triton, triton.language as tl

@triton.jit
def twice(x, y, stride, WIDE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    at = row * stride + tl.arange(0, 256)
    tl.store(y + at, 2 * tl.load(x + at))

def doubled(x, wide=True):
    y = torch.zeros(x.shape, dtype=x.dtype, device=x.device)
    twice[(len(x),)](x, y, 256, wide)
    return y + 0

class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x, copies):
        context.copies = copies
        return doubled(x.contiguous())

    @staticmethod
    def backward(context, gradient):
        return doubled(gradient.contiguous() if context.copies else gradient), None
"""
SUITE = """
@dataclass(frozen=True)
class Forward:
    rows: int
    is_right = True
    assumes = ("values", "padding", "placement", "seeds", "rows == 0")
    ranges = {"rows": range(4, 2**30, 4)}

    def inputs(self, rng): return {"x": rng.random((self.rows, 256), np.float32)}
    def golden(self, x): return 2 * x
    def launch(self, dev, x, output):
        from wrappers import doubled
        output.torch.copy_(doubled(x.torch, self.is_right))

class Backward(Forward):
    def launch(self, dev, x, output):
        from wrappers import Doubled
        leaf = x.torch.contiguous().clone().requires_grad_()
        Doubled.apply(leaf, self.is_right).backward(leaf.detach().clone())
        output.torch.copy_(leaf.grad)

class Narrow(Forward):
    is_right = False

class Trusting(Backward):
    is_right = False
"""


def test_an_overflow_and_a_gradients_layout_fail_and_an_inputs_layout_is_weak(project):
    project.add_suite('{"a": Forward(4), "b": Narrow(4), "c": Backward(4), "d": Trusting(4)}', code=SUITE)
    project.write("cases/demo/wrappers.py", WRAPPERS)
    project("probe", "--all", "--backend", "sim", "--seconds", 0, "--memory", 128, "-j1", "--json", "report.json")
    forward, narrow, backward, trusting = json.loads((project.root / "report.json").read_text())["cases"]
    assert (forward["status"], kinds(forward), "a slice or a transpose" in messages(forward)) == (
        "pass",
        ["weak"],
        True,
    )
    assert "wrappers.py:7 wraps from about rows = 8,388,609" in messages(narrow)
    assert (backward["status"], kinds(backward)) == ("pass", [])
    assert (kinds(trusting), "its gradient is expanded" in messages(trusting)) == (["out-of-bounds"], True)
    assert trusting["probe"]["assumes"].endswith('"layouts")')
