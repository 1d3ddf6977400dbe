// Cooperative groups. One kernel for each family, since their headers are slow to compile.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cfloat>

namespace cg = cooperative_groups;

__device__ int tree_sum(cg::thread_group group, int* scratch, int value) {
    int rank = group.thread_rank();
    for (int half = group.size() / 2; half > 0; half /= 2) {
        scratch[rank] = value;
        group.sync();
        if (rank < half) value += scratch[rank + half];
        cg::sync(group);
    }
    return value;
}

struct Best { float value; int index; short spare[3]; };

// Each row of `out` holds one operation's answer for every thread.
__global__ void collectives(const int* in, int* out) {
    __shared__ int scratch[64], warp_totals[2];
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
    auto tile = cg::tiled_partition<8>(warp);
    const int me = cg::this_grid().thread_rank(), threads = cg::this_grid().size(), x = in[me];
    int row = 0;
    auto put = [&](int value) { out[row++ * threads + me] = value; };

    put(block.thread_rank() + 100 * block.group_index().x + 1000 * block.num_threads());
    put(tile.thread_rank() + 10 * tile.meta_group_rank() + 100 * tile.meta_group_size() + 1000 * warp.meta_group_rank());
    put(tile.shfl(x, 3));
    put(tile.shfl_up(x, 2));
    put(tile.shfl_down(x, 2));
    put(tile.shfl_xor(x, 5));
    put(tile.ballot(x > 0));
    put(tile.any(x > 80) + 2 * tile.all(x > -80));
    put(tile.match_any(x & 1));
    put(cg::reduce(warp, x, cg::plus<int>()));
    put(cg::reduce(tile, x, cg::less<int>()));
    put(cg::exclusive_scan(tile, x));
    auto better = [](Best a, Best b) { return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a; };
    put(cg::reduce(tile, Best{float(x), me}, better).index);

    int running = cg::inclusive_scan(warp, x);
    if (warp.thread_rank() == warp.size() - 1) warp_totals[warp.meta_group_rank()] = running;
    block.sync();
    put(running + (warp.meta_group_rank() ? warp_totals[0] : 0));

    int total = tree_sum(block, scratch, x);
    put(block.thread_rank() ? 0 : total);
    cg::thread_group sixteen = cg::tiled_partition(block, 16);
    total = tree_sum(sixteen, scratch + block.thread_rank() / 16 * 16, x);
    put(sixteen.thread_rank() ? 0 : total);

    cg::coalesced_group alike = cg::labeled_partition(warp, x & 3);
    put(alike.thread_rank() + 100 * alike.size());
    put(cg::reduce(cg::binary_partition(warp, x > 0), x, cg::plus<int>()));
}

__global__ void keep_positive(const int* in, int* count, int* out) {
    int x = in[blockIdx.x * blockDim.x + threadIdx.x];
    if (x > 0) {
        auto active = cg::coalesced_threads();
        int first;
        if (active.thread_rank() == 0) first = atomicAdd(count, active.size());
        out[active.shfl(first, 0) + active.thread_rank()] = x;
    }
}
