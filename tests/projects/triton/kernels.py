"""Kernels as a library would have them. Each has a switch for a fault."""

import torch
import triton
import triton.language as tl


@triton.jit
def _double(x, out, n, masks: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    inside = (i < n) if masks else (i >= 0)
    tl.store(out + i, 2 * tl.load(x + i, i < n), inside)


def double(x, masks=True, covers=True, out=None):
    out = torch.empty_like(x) if out is None else out
    _double[(triton.cdiv(x.numel(), 64) if covers else x.numel() // 64,)](x, out, x.numel(), masks)
    return out


@triton.jit
def _total(x, out):
    tl.atomic_add(out, tl.sum(tl.load(x + tl.program_id(0) * 64 + tl.arange(0, 64))))


def total(x, clears=True):
    out = x.new_zeros(1) if clears else x.new_empty(1)
    _total[(x.numel() // 64,)](x, out)
    return out


@triton.jit
def _shift(x, out):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i + 1))


def shift(x, in_place):
    out = x if in_place else torch.empty_like(x)
    _shift[(x.numel() // 64,)](x, out)
    return out[:-1]


@triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 32})], key=[])
@triton.jit
def _negate(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, -tl.load(x + i))


def negate(x, out, follows_block=True):
    _negate[lambda meta: (x.numel() // (meta["BLOCK"] if follows_block else 128),)](x, out)
    return out
