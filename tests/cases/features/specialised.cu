// Threads with different roles, which wait for each other in other ways than one __syncthreads().

__global__ void produce_and_consume(const int* in, int* out, int tiles) {
    __shared__ int tile[64];
    for (int k = 0, t = threadIdx.x % 64; k < tiles; ++k) {
        if (threadIdx.x < 64) {
            if (k) asm volatile("bar.sync 2, 128;" ::: "memory");
            tile[t] = in[64 * k + t];
            asm volatile("bar.arrive 1, 128;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 128;" ::: "memory");
            out[64 * k + t] = tile[63 - t];
            if (k + 1 < tiles) asm volatile("bar.arrive 2, 128;" ::: "memory");
        }
    }
}

__global__ void swap_halves(const int* in, int* out) {
    __shared__ int low[64], high[64];
    int t = threadIdx.x;
    if (t < 64) {
        low[t] = in[t];
        __syncthreads();
        out[t] = high[63 - t];
    } else {
        high[t - 64] = in[t];
        __syncthreads();
        out[t] = low[127 - t];
    }
}

__global__ void locked_sum(const int* in, int* lock, int* total) {
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    *total += in[blockIdx.x * blockDim.x + threadIdx.x];
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void chained_scan(const int* in, volatile int* done, int* out) {
    int b = blockIdx.x;
    while (b && !done[b - 1]) {}
    __threadfence();
    out[b] = in[b % 1024] + (b ? out[b - 1] : 0);
    __threadfence();
    done[b] = 1;
}
