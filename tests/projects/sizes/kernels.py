"""A small library whose faults show only at sizes that its tests do not list."""

import torch
import triton
import triton.language as tl


@triton.jit
def _double(x, out, stride, width, FAULT: tl.constexpr):
    row, at = tl.program_id(0), tl.program_id(1) * 64 + tl.arange(0, 64)
    start = (row if FAULT == "narrow" else row.to(tl.int64)) * stride
    inside = at < (width + 1) // 2 * 2 if FAULT == "overrun" else at < width
    value = tl.load(x + start + at, mask=inside)
    tl.store(out + start + at, tl.where(FAULT == "value" and width == 3, value, 2 * value), mask=inside)


def double(x, fault=""):
    rows, width = x.shape
    if width > 4096 or rows >= 2**31:
        raise ValueError("too large")
    out = torch.zeros_like(x, memory_format=torch.contiguous_format)
    if out.numel():
        _double[rows, triton.cdiv(width, 64)](x, out, width, width, fault, num_warps=1)
    return out


def double_both(x, y):
    """One grid serves both, so it grows with the longer."""
    both = torch.cat([x, y])
    out, blocks = torch.zeros_like(both), 2 * triton.cdiv(max(len(x), len(y)), 64)
    _double[1, blocks](both, out, 0, len(both), "", num_warps=1)
    return out


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x, copies):
        context.copies = copies
        return double(x)

    @staticmethod
    def backward(context, gradient):
        return double(gradient.contiguous() if context.copies else gradient), None
