// Each kernel but the last has 128 threads, and takes 512 numbers. `bug` chooses a fault, or none if it is 0.
#include "ptx.cuh"

// Two halves go through one tile, and each thread takes what another brought.
__global__ void small_copies(const int2* x, int2* y, int bug) {
    __shared__ int2 tile[128];
    for (int start = 0; start < 256; start += 128) {
        PTX("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(address(tile + threadIdx.x)), "l"(x + start + threadIdx.x));
        if (bug != 1) PTX("cp.async.commit_group;" ::);
        if (bug == 2) PTX("cp.async.wait_group 1;" ::);
        else PTX("cp.async.wait_group 0;" ::);
        if (bug != 3) __syncthreads();
        y[start + 127 - threadIdx.x] = tile[127 - threadIdx.x];
        if (bug != 4) __syncthreads();
    }
}

__global__ void bulk_loads(const int2* x, int2* y, int bug) {
    __shared__ __align__(16) int2 tile[128];
    __shared__ unsigned long long barrier;
    prepare(&barrier);
    for (int half = 0; half < 2; ++half) {
        if (!threadIdx.x) {
            expect(&barrier, bug == 1 ? 2048 : bug == 2 ? 512 : 1024);
            PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 1024, [%2];"
                ::"r"(address(tile)), "l"(x + 128 * half), "r"(address(&barrier)));
        }
        await(&barrier, bug == 3 ? 0 : half);
        y[128 * half + threadIdx.x] = tile[threadIdx.x];
        __syncthreads();
    }
    if (bug == 4) await(&barrier, 0);
}

__global__ void bulk_stores(const int2* x, int2* y, int bug) {
    __shared__ __align__(16) int2 tile[128];
    for (int half = 0; half < 2; ++half) {
        tile[threadIdx.x] = x[128 * half + threadIdx.x];
        if (bug != 1) proxy_fence();
        __syncthreads();
        if (!threadIdx.x) {
            PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;" ::"l"(y + 128 * half), "r"(address(tile)));
            PTX("cp.async.bulk.commit_group;" ::);
            if (bug != 2 + half) PTX("cp.async.bulk.wait_group.read 0;" ::);
        }
        __syncthreads();
    }
}

// Each block of a cluster of two stores what the other loaded.
__global__ void neighbours(const int2* x, int2* y, int bug) {
    __shared__ int2 tile[128];
    tile[threadIdx.x] = x[128 * blockIdx.x + threadIdx.x];
    if (bug != 1) sync_cluster();
    y[128 * (blockIdx.x ^ 1) + threadIdx.x] = static_cast<int2*>(__cluster_map_shared_rank(tile, blockIdx.x ^ 1))[threadIdx.x];
    if (bug != 2) sync_cluster();
}

__global__ void dependent(const int4* x, int4* y, int bug) {
    if (bug == 2) y[threadIdx.x] = {};
    if (bug != 1) PTX("griddepcontrol.wait;" ::);
    PTX("griddepcontrol.launch_dependents;" ::);
    y[threadIdx.x] = x[threadIdx.x];
}

// Sums the bytes of x eight times, as its product with a matrix of ones.
__global__ void products(const int4* x, int* sum, int bug) {
    __shared__ __align__(128) int4 tile[128], ones[16];
    tile[threadIdx.x] = x[threadIdx.x];
    if (threadIdx.x < 64) reinterpret_cast<int*>(ones)[threadIdx.x] = 0x01010101;
    if (bug != 1) proxy_fence();
    __syncthreads();
    auto descriptor = [](const int4* matrix) { return 16ull << 32 | 8 << 16 | (address(matrix) & 0x3ffff) >> 4; };
    int d[4] = {}, early = 0;
    if (bug != 4) PTX("wgmma.fence.sync.aligned;" ::);
    PTX("wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 {%0, %1, %2, %3}, %4, %5, 1; wgmma.commit_group.sync.aligned;"
        "{ .reg .pred p; setp.eq.s32 p, %6, 5; @p ld.shared.b32 %1, [%7]; }"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
        : "l"(descriptor(tile)), "l"(descriptor(ones)), "r"(bug), "r"(address(ones)));
    if (bug == 2) early = atomicAdd(sum, d[0]) * 0 + 1;
    if (bug == 3) tile[threadIdx.x] = {};
    PTX("wgmma.wait_group.sync.aligned 0;" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) :);
    atomicAdd(sum, (early ? 0 : d[0]) + d[1] + d[2] + d[3]);
}

__device__ void store_tile(int4* y, const int4* tile) {
    PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 2048;" ::"l"(y), "r"(address(tile)));
    PTX("cp.async.bulk.commit_group;" ::);
}

__global__ void copied_then_stored(const int4* x, int4* y, int bug) {
    __shared__ int4 tile[128];
    PTX("cp.async.ca.shared.global [%0], [%1], 16, %2; cp.async.wait_all;"
        ::"r"(address(tile + threadIdx.x)), "l"(x + threadIdx.x), "r"(bug == 2 ? 32 : 16));
    if (bug != 1) proxy_fence();
    __syncthreads();
    if (threadIdx.x) return;
    store_tile(y, tile);
    PTX("cp.async.bulk.wait_group 0;" ::);
}

// The output is stored, loaded by a bulk copy, and stored again.
__global__ void round_trip(const int4* x, int4* y, int bug) {
    __shared__ int4 tile[128];
    __shared__ unsigned long long barrier;
    prepare(&barrier);
    y[threadIdx.x] = x[threadIdx.x];
    if (bug != 1) proxy_fence();
    __syncthreads();
    if (!threadIdx.x) {
        expect(&barrier, 2048);
        PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 2048, [%2];"
            ::"r"(address(tile)), "l"(y), "r"(address(&barrier)));
    }
    await(&barrier, 0);
    y[threadIdx.x] = tile[threadIdx.x];
}

__global__ void read_back(const int4* x, int4* y, int bug) {
    __shared__ int4 tile[128];
    tile[threadIdx.x] = x[threadIdx.x];
    proxy_fence();
    __syncthreads();
    if (!threadIdx.x) {
        store_tile(y, tile);
        if (bug) PTX("cp.async.bulk.wait_group.read 0;" ::);
        else PTX("cp.async.bulk.wait_group 0;" ::);
    }
    __syncthreads();
    volatile int* own = &y[threadIdx.x].x;
    const int value = *own;
    if (!threadIdx.x) PTX("cp.async.bulk.wait_group 0;" ::);
    proxy_fence();
    __syncthreads();
    *own = value;
}

// One warpgroup gives up registers, and the other two take them.
__global__ void __launch_bounds__(384, 1) traded_registers(const int4* x, int4* y, int bug) {
    if (threadIdx.x >= 256) {
        PTX("setmaxnreg.dec.sync.aligned.u32 40;" ::);
        return;
    }
    if (bug) PTX("setmaxnreg.inc.sync.aligned.u32 256;" ::);
    else PTX("setmaxnreg.inc.sync.aligned.u32 232;" ::);
    PTX("bar.sync 1, 256;" ::);
    if (threadIdx.x < 128) y[threadIdx.x] = x[threadIdx.x];
}
