// Right kernels in the styles that people write. Each must pass on both backends.
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>

#define INDEX (int)(blockIdx.x * blockDim.x + threadIdx.x)

// The name is also a libc function's.
extern "C" __global__ void index(int32_t* out) {
    dim3 block = blockIdx;
    unsigned b = (block.z * gridDim.y + block.y) * gridDim.x + block.x;
    unsigned t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int lane = __shfl_sync(__activemask(), (int)t, t % 32);
    out[b * blockDim.x * blockDim.y * blockDim.z + t] = 1000 * b + lane;
}

namespace tiles {
template <class T, int SIDE>
__global__ void __launch_bounds__(SIDE* SIDE) transpose(const T* __restrict__ in, T* __restrict__ out, int rows, int cols) {
    alignas(16) __shared__ T tile[SIDE][SIDE + 1];
    int r = blockIdx.y * SIDE + threadIdx.y, c = blockIdx.x * SIDE + threadIdx.x;
    if (r < rows && c < cols) tile[threadIdx.y][threadIdx.x] = __ldg(&in[r * cols + c]);
    __syncthreads();
    r = blockIdx.y * SIDE + threadIdx.x, c = blockIdx.x * SIDE + threadIdx.y;
    if (r < rows && c < cols) out[c * rows + r] = tile[threadIdx.x][threadIdx.y];
}
}  // namespace tiles

template <class T> __global__ void reverse_in_shared(const T* in, T* out, int n) {
    extern __shared__ __align__(16) unsigned char raw[];
    T* all = reinterpret_cast<T*>(raw);
    for (int i = threadIdx.x; i < n; i += blockDim.x) all[i] = in[i];
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = all[n - 1 - i];
}

// Threads that have returned do not hold a barrier up.
__global__ void early_exit(const int* in, int* out, int n) {
    __shared__ int values[256];
    if (threadIdx.x >= n) return;
    values[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = values[n - 1 - threadIdx.x];
}

// The last block to finish adds up the others' sums.
__device__ unsigned blocks_done = 0;
__global__ void single_pass_sum(const int* in, volatile int* partial, int* out) {
    __shared__ int sum;
    __shared__ bool last;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, in[INDEX]);
    __syncthreads();
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        last = atomicInc(&blocks_done, gridDim.x - 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (!last || threadIdx.x) return;
    int total = 0;
    for (int b = 0; b < gridDim.x; ++b) total += partial[b];
    *out = total;
}

__global__ void locked_sum(const int* in, int* lock, volatile int* out) {
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    *out = *out + in[INDEX];
    __threadfence();
    atomicExch(lock, 0);
}

// Every block waits for all the others, and keeps a value in shared memory meanwhile.
__global__ void grid_barrier(const int* in, volatile int* staged, int* arrived, int* out) {
    __shared__ int own[256];
    own[threadIdx.x] = staged[INDEX] = in[INDEX];
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0)
        for (atomicAdd(arrived, 1); atomicAdd(arrived, 0) < gridDim.x;) {}
    __syncthreads();
    out[INDEX] = staged[gridDim.x * blockDim.x - 1 - INDEX] - own[threadIdx.x];
}

// Two harmless races: a plain read before compare-and-swap, and many threads storing one value.
__global__ void maximum_and_flag(const float* in, float* maximum, int* any_negative) {
    float x = in[INDEX];
    int* bits = reinterpret_cast<int*>(maximum);
    for (int seen = *bits, assumed = ~seen; seen != assumed;)
        assumed = seen, seen = atomicCAS(bits, assumed, __float_as_int(fmaxf(x, __int_as_float(assumed))));
    if (x < 0) *any_negative = 1;
}

__global__ void float_sum(const float* in, float* out) { atomicAdd(out, in[INDEX]); }

#ifndef STEP
#define STEP 0
#endif
template <class T> __global__ void add_step(const T* in, T* out, int n) {
    if (INDEX < n) out[INDEX] = in[INDEX] + STEP;
}

// Its neighbours in this file still run on the cpu backend.
__global__ void lane_ids(int* out) { asm volatile("mov.u32 %0, %%laneid;" : "=r"(out[INDEX])); }

__global__ void __cluster_dims__(2, 1, 1) clustered(int* out) { out[INDEX] = INDEX; }
