// The copy engine moves the tile, one bulk copy for each row, and each lane of a warp starts one of them.
// Addresses and sizes must be multiples of 16 bytes.
#include "tile.cuh"

__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Sets up a barrier that opens once this many bytes have arrived.
__device__ inline void expect_bytes(unsigned barrier, int bytes) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

__device__ inline void wait_for_bytes(unsigned barrier) {
    for (int open = 0; !open;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.s32 %0, 1, 0, p; }"
                     : "=r"(open) : "r"(barrier) : "memory");
}

__device__ inline void bulk_load(unsigned target, const void* source, int bytes, unsigned barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(target), "l"(source), "r"(bytes), "r"(barrier) : "memory");
}

// Writes to the same shared addresses in both blocks of the cluster, and signals the barrier of each.
__device__ inline void multicast_load(unsigned target, const void* source, int bytes, unsigned barrier) {
    unsigned short both_blocks = 0b11;
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1], %2, [%3], %4;"
                 ::"r"(target), "l"(source), "r"(bytes), "r"(barrier), "h"(both_blocks) : "memory");
}

__device__ inline void bulk_store(void* target, unsigned source, int bytes) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 ::"l"(target), "r"(source), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// The blocks of a cluster, one or two, share a source tile. The first loads it for them all.
template <class T, class Index, int Width, int Blocks>
__global__ void __cluster_dims__(Blocks, 1, 1)
bulk_copy_tiles(const T* x, const Index* order, T* y, int rows, int columns, size_t x_stride, size_t y_stride) {
    static_assert(Blocks <= 2);
    __shared__ __align__(128) T staged[TileRows][Width];
    __shared__ unsigned long long arrivals;
    Tile tile = this_tile<Width>(rows, columns, Blocks);
    int row = threadIdx.x, bytes = tile.columns * sizeof(T);
    unsigned barrier = shared_address(&arrivals);

    if (row == 0) expect_bytes(barrier, tile.rows * bytes);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    sync_cluster();
    if (row < tile.rows) {
        unsigned line = shared_address(staged[row]);
        if (__clusterRelativeBlockRank() == 0) {
            const T* source = x + source_row(tile, order, row) * x_stride + tile.left;
            if constexpr (Blocks == 1) bulk_load(line, source, bytes, barrier);
            else multicast_load(line, source, bytes, barrier);
        }
        wait_for_bytes(barrier);
        bulk_store(y + (tile.top + row) * y_stride + tile.left, line, bytes);
    }
    // The block that loads must stay until the other has its tile.
    sync_cluster();
}
