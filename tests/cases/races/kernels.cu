// Kernels whose threads hand data to each other. Each sums 256 values, in 4 blocks of 64, and has a fault if `bug`.

__device__ int own(const int* x) { return x[blockIdx.x * 64 + threadIdx.x]; }

__device__ int block_sum(const int* x) {
    int sum = 0;
    for (int i = 0; i < 64; ++i) sum += x[blockIdx.x * 64 + i];
    return sum;
}

template <class Pointer> __device__ int total(Pointer parts) { return parts[1] + parts[2] + parts[3] + parts[4]; }

// A shuffle makes lanes wait for each other, but orders no memory.
__global__ void warp_barrier(const int* x, int* y, int*, bool bug) {
    __shared__ int staged[64];
    staged[threadIdx.x] = own(x);
    int zero = __shfl_xor_sync(~0u, 0, 1);
    if (!bug) __syncwarp();
    atomicAdd(y, staged[(threadIdx.x ^ 1) + zero]);
}

__global__ void writers_fence(const int* x, int* y, int* scratch, bool bug) {
    if (threadIdx.x) return;
    scratch[1 + blockIdx.x] = block_sum(x);
    if (!bug) __threadfence();
    if (atomicAdd(scratch, 1) != 3) return;
    __threadfence();
    *y = total(scratch);
    *scratch = 0;
}

__global__ void readers_fence(const int* x, int* y, int* scratch, bool bug) {
    if (threadIdx.x) return;
    scratch[1 + blockIdx.x] = block_sum(x);
    __threadfence();
    if (atomicAdd(scratch, 1) != 3) return;
    if (!bug) __threadfence();
    *y = total(scratch);
}

__global__ void volatile_data(const int* x, int* y, int* scratch, bool bug) {
    if (threadIdx.x) return;
    volatile int* parts = scratch;
    parts[1 + blockIdx.x] = block_sum(x);
    if (!bug) __threadfence();
    if (atomicAdd(scratch, 1) == 3) *y = total(parts);
}

__global__ void fence_scope(const int* x, int* y, int* scratch, bool bug) {
    if (threadIdx.x) return;
    scratch[1 + blockIdx.x] = block_sum(x);
    if (bug) __threadfence_block();
    else __threadfence();
    if (atomicAdd(scratch, 1) != 3) return;
    __threadfence();
    *y = total(scratch);
}

__global__ void atomic_scope(const int* x, int* y, int*, bool bug) {
    if (bug) atomicAdd_block(y, own(x));
    else atomicAdd(y, own(x));
}

// A fence speaks only for the threads that its own has met.
__global__ void barrier_before_flag(const int* x, int* y, int* scratch, bool bug) {
    if (threadIdx.x == 32) scratch[1 + blockIdx.x] = block_sum(x);
    __threadfence();
    if (!bug) __syncthreads();
    if (threadIdx.x || atomicAdd(scratch, 1) != 3) return;
    __threadfence();
    *y = total(scratch);
}

__global__ void release_and_acquire(const int* x, int* y, int* scratch, bool bug) {
    if (threadIdx.x) return;
    for (int turn = -1; turn != blockIdx.x;) {
        if (bug) asm volatile("ld.relaxed.gpu.s32 %0, [%1];" : "=r"(turn) : "l"(scratch) : "memory");
        else asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(turn) : "l"(scratch) : "memory");
    }
    *y += block_sum(x);
    asm volatile("st.release.gpu.s32 [%0], %1;" ::"l"(scratch), "r"(blockIdx.x + 1) : "memory");
}

__global__ void lock(const int* x, int* y, int* scratch, bool bug) {
    while (atomicCAS(scratch, 0, 1)) {}
    __threadfence();
    *y += own(x);
    if (!bug) __threadfence();
    atomicExch(scratch, 0);
}

__global__ void lost_update(const int* x, int* y, int*, bool bug) {
    if (bug) *y += own(x);
    else atomicAdd(y, own(x));
}

// The harmless race on scratch[5] must not take the blame.
__global__ void stale_index(const int* x, int* y, int* scratch, bool bug) {
    __shared__ int places[64];
    scratch[5] = 1;
    places[threadIdx.x] = blockIdx.x * 64 + threadIdx.x;
    int zero = __shfl_xor_sync(~0u, 0, 1);
    if (!bug) __syncwarp();
    atomicAdd(y, x[places[(threadIdx.x ^ 1) + zero]]);
}

// These have no fault, whatever `bug` says.

__global__ void look_first(const int* x, int* y, int* scratch, bool) {
    if (own(x) > *scratch) atomicMax(scratch, own(x));
    atomicAdd(y, own(x));
}

// Of two blocks that each raise a flag, pass a fence and look at the other's, one must see it.
__global__ void either_sees_the_other(const int* x, int* y, int* scratch, bool) {
    if (threadIdx.x) return;
    volatile int* raised = scratch;
    raised[blockIdx.x] = 1;
    __threadfence();
    if (!raised[blockIdx.x ^ 1] || atomicExch(scratch + 4 + blockIdx.x / 2, 1)) return;
    for (int i = 0; i < 128; ++i) atomicAdd(y, x[blockIdx.x / 2 * 128 + i]);
}
