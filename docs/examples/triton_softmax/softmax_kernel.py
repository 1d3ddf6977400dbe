import triton
import triton.language as tl


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 8)], key=["width"])
@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0).to(tl.int64) * width + columns, columns < width
    row = tl.load(x + places, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + places, weights / tl.sum(weights), mask=inside)
