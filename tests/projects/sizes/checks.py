"""Each name ends in the kind of what probing must find, or in "pass"."""

import os
import signal

import pytest
import torch
from kernels import Double, double, double_both
from torch.testing import assert_close


def drawn(*shape):
    return torch.randn(shape, device="cuda")


@pytest.mark.parametrize("shape", [(8, 128), (2, 64)])
def test_in_a_tuple_counterexample(shape):
    assert_close(double(x := drawn(*shape), "overrun"), 2 * x)


@pytest.mark.parametrize("width", [64])
def test_wrong_values_counterexample(width):
    difference = (double(x := drawn(2, width), "value") - 2 * x).abs().max()
    assert difference < 1e-6


@pytest.mark.parametrize("rows", [2])
def test_index_overflow(rows):
    assert_close(double(x := drawn(rows, 64), "narrow"), 2 * x)


@pytest.mark.parametrize("width", [64])
@pytest.mark.parametrize("fault", ["", "overrun"])
def test_second_option_counterexample(width, fault):
    assert_close(double(x := drawn(2, width), fault), 2 * x)


@pytest.mark.parametrize("rows", [1 << 24])
def test_too_large_to_run_overflow(rows):
    assert_close(double(x := drawn(rows, 64), "narrow"), 2 * x)


@pytest.mark.parametrize("width", [64])
def test_host_crash_counterexample(width):
    if width == 65:
        os.kill(os.getpid(), signal.SIGFPE)
    double(drawn(2, width))


@pytest.mark.parametrize(("long", "short", "atol"), [(256, 1, 1)])
def test_one_grid_launch(long, short, atol):
    x, y = drawn(64 * long), drawn(short)
    assert_close(double_both(x, y), 2 * torch.cat([x, y]), atol=atol, rtol=0)


def check_gradient(rows, copies):
    x, gradient = drawn(rows, 64).requires_grad_(), drawn(rows, 64)
    Double.apply(x, copies).backward(gradient)
    assert_close(x.grad, 2 * gradient)


@pytest.mark.parametrize("rows", [2])
def test_gradient_bounds(rows):
    check_gradient(rows, copies=False)


@pytest.mark.parametrize("rows", [2])
def test_gradient_pass(rows):
    check_gradient(rows, copies=True)


@pytest.mark.parametrize("width", [2])
def test_tight_tolerance_pass(width):
    x = drawn(2, width)
    assert_close(double(x), 2 * x + 1e-5 * min(abs(width - 2), 9), atol=1e-6, rtol=0)


@pytest.mark.parametrize("width", [64])
def test_reference_refuses_pass(width):
    out = double(x := drawn(2, width), "overrun")
    assert_close(out, 2 * x.view(2, width // 2, 2).flatten(1))


@pytest.mark.goldenkit_assumes("width % 2 != 0")
@pytest.mark.parametrize("width", [64])
def test_marked_pass(width):
    assert_close(double(x := drawn(2, width), "overrun"), 2 * x)
