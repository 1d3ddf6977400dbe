"""Triton kernels. Where one has a constant BUG, that plants a fault."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr, BUG: tl.constexpr = None):
    tl.static_assert(BLOCK >= 32, "less than a warp")
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < n
    total = tl.load(x + places, mask=inside) + tl.load(y + places, mask=inside)
    if BUG == "overrun":
        tl.store(out + places, total, mask=places <= n)
    elif BUG == "tail":
        tl.store(out + places, total, mask=places < n - 1)
    else:
        tl.store(out + places, total, mask=inside)


@triton.jit
def accumulate(x, total, n, BLOCK: tl.constexpr, BUG: tl.constexpr = None):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    part = tl.sum(tl.load(x + places, mask=places < n, other=0))
    if BUG == "lost_update":
        tl.store(total, tl.load(total) + part)
    else:
        tl.atomic_add(total, part)


@triton.jit
def first_column(x, out, width):
    tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0) * width))


@triton.jit
def matmul(a, b, c, m, n, k, BLOCK: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    sums = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + rows * k + inner[None, :], mask=(rows < m) & (inner[None, :] < k), other=0)
        right = tl.load(b + inner[:, None] * n + columns, mask=(inner[:, None] < k) & (columns < n), other=0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + columns, sums, mask=(rows < m) & (columns < n))


@triton.jit
def matmul_by_descriptors(a, b, c, k, BLOCK: tl.constexpr, STEP: tl.constexpr):
    row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    sums = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, STEP):
        sums = tl.dot(a.load([row, start]), b.load([start, column]), sums)
    c.store([row, column], sums)


@triton.jit
def attention(q, k, v, out, length, scale, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """Causal attention of one head, which keeps a running maximum and sum for each query."""
    queries, across = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None], tl.arange(0, WIDTH)[None, :]
    asked = tl.load(q + queries * WIDTH + across, mask=queries < length, other=0)
    peak, total = tl.full((BLOCK, 1), -float("inf"), tl.float32), tl.zeros((BLOCK, 1), tl.float32)
    mixed = tl.zeros((BLOCK, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        places, inside = keys[:, None] * WIDTH + across, keys[:, None] < length
        scores = tl.dot(asked, tl.trans(tl.load(k + places, mask=inside, other=0))) * scale
        scores = tl.where(keys[None, :] <= queries, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
        weights, shrink = tl.exp(scores - higher), tl.exp(peak - higher)
        peak, total = higher, total * shrink + tl.sum(weights, 1, keep_dims=True)
        mixed = tl.dot(weights.to(asked.dtype), tl.load(v + places, mask=inside, other=0), mixed * shrink)
    tl.store(out + queries * WIDTH + across, mixed / total, mask=queries < length)


def tuned(kernel, *settings, **options):
    configurations = [triton.Config(each, num_stages=each.pop("num_stages", 3)) for each in settings]
    return triton.autotune(configurations, key=[], **options)(kernel)
