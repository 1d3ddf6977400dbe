"""A project's own tests, which know nothing of goldenkit. The name of each ends with the verdict that it must get."""

import contextlib
import ctypes
import subprocess
import sys
import unittest

import pytest
import torch
from kernels import double, negate, shift, total
from torch.testing import assert_close


def data(n=100):
    return torch.randn(n, device="cuda")


def test_double_pass():
    assert_close(double(x := data()), 2 * x)


def test_overrun_that_is_caught_fail():
    with contextlib.suppress(Exception):
        double(data(), masks=False)


def test_gap_fail():
    assert_close(double(x := data(), covers=False), 2 * x)


def test_sum_pass():
    assert_close(total(x := data(128)), x.sum()[None])


def test_uncleared_sum_fail():
    assert_close(total(x := data(128), clears=False), x.sum()[None])


def test_crash_fail():
    ctypes.string_at(8)


@pytest.mark.parametrize("in_place", [False, True], ids=["pass", "fail"])
def test_shift(in_place):
    expected = (x := data(257))[1:].clone()
    assert_close(shift(x, in_place), expected)


@pytest.mark.parametrize("follows_block", [True, False], ids=["pass", "fail"])
def test_configurations_with_a_kept_output(follows_block):
    assert_close(negate(x := data(128), torch.empty_like(x), follows_block), -x)


@pytest.mark.parametrize("waits", [True, False], ids=["pass", "fail"])
def test_side_stream(waits):
    x, side = data(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        out = double(x)
    if waits:
        torch.cuda.current_stream().wait_stream(side)
    assert_close(out + 0, 2 * x)


def test_graph_pass():
    x, count, graph = data(), torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    double(x)
    with torch.cuda.graph(graph):
        out = double(x + 1) * 3
        count += 1
    assert count.item() == 0
    for turn in (1, 2):
        x.copy_(data())
        graph.replay()
        assert_close(out, 6 * (x + 1))
        assert count.item() == turn


def test_device_pass():
    layer, x = torch.nn.Linear(8, 4).cuda(), torch.randn(2, 8, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        out = layer(x)
    assert out.dtype is torch.bfloat16
    out.sum().backward()
    assert layer.weight.grad.is_cuda
    with torch.autocast("cuda"):
        (half := x.half().requires_grad_()).log_softmax(1).sum().backward()
    assert half.grad.dtype is torch.half
    columns = half.detach().T.contiguous().T
    assert torch.ops.aten.sigmoid_backward(columns[:, :1].expand(2, 8), columns).stride() == columns.stride()
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(2, 8)
    with pytest.raises(ValueError, match="cpu tensor"):
        double(torch.ones(8))
    check_long_sums()


def check_long_sums():
    """Tests hold kernels to references in float32, so those must be as near the truth as on a card."""
    x, results = torch.randn(32, 32000, device="cuda"), []
    for leaf in (x.clone().requires_grad_(), x.double().requires_grad_()):
        leaf.log_softmax(1).backward(torch.full_like(leaf, 0.3))
        results.append([leaf.grad, leaf.norm(), leaf.flatten() @ leaf.flatten()])
    for narrow, wide in zip(*results, strict=True):
        assert_close(narrow, wide.float(), rtol=2e-6, atol=1e-6)


def test_compile_pass():
    def work(x):
        return double(x.sin()) + 1

    compiled, x = torch.compile(work, mode="reduce-overhead"), data()
    for _ in range(3):
        assert_close(compiled(x), 2 * x.sin() + 1)


def test_seeds_pass():
    torch.cuda.manual_seed_all(1)
    first = data()
    torch.manual_seed(1)
    assert torch.equal(data(), first)


def test_child_fail():
    code = "import torch, kernels; kernels.double(torch.ones(5, device='cuda'), masks=False)"
    subprocess.run([sys.executable, "-c", code], check=False, capture_output=True)


def test_second_card_skip():
    torch.ones(1, device="cuda:1")


def test_large_skip():
    double(torch.ones(1 << 33, device="cuda"))


class Plain(unittest.TestCase):
    def test_pass(self):
        assert_close(double(x := data()), 2 * x)

    def test_fail(self):
        double(data(), masks=False)
