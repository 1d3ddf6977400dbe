#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

__global__ void cub_sum(const int* in, int* out) {
    using Reduce = cub::BlockReduce<int, 256>;
    __shared__ Reduce::TempStorage storage;
    int total = Reduce(storage).Sum(in[threadIdx.x]);
    if (threadIdx.x == 0) *out = total;
}

__global__ void sort_and_scan(const int* in, int* out) {
    using Sort = cub::BlockRadixSort<int, 256, 4>;
    using Scan = cub::BlockScan<int, 256>;
    __shared__ union { Sort::TempStorage sort; Scan::TempStorage scan; } storage;
    int items[4];
    for (int k = 0; k < 4; ++k) items[k] = in[4 * threadIdx.x + k];
    Sort(storage.sort).Sort(items);
    __syncthreads();
    Scan(storage.scan).InclusiveSum(items, items);
    for (int k = 0; k < 4; ++k) out[4 * threadIdx.x + k] = items[k];
}

__global__ void sum_tiles(const int* in, int* out) {
    namespace cg = cooperative_groups;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = cg::reduce(cg::tiled_partition<128>(cg::this_thread_block()), in[i], cg::plus<int>());
}
