// Each kernel leaves twice x in y, of 256 floats, unless `bug` is set. Blocks have 256 threads.
#include <mma.h>

// Only an order in which one middle warp overtakes the first is wrong.
__global__ void overtaken_read(const float* x, float* y, float* work, int bug) {
    __shared__ float tile[256];
    const int t = threadIdx.x;
    tile[t] = x[t];
    __syncthreads();
    const float own = tile[t], theirs = t ? 0 : tile[100];
    if (!bug) __syncthreads();
    if (t == 100) tile[t] = 0;
    else y[t] = 2 * own;
    if (!t) y[100] = 2 * theirs;
}

__global__ void uncleared_flag(const float* x, float* y, float* work, int bug) {
    int* flag = reinterpret_cast<int*>(work);
    if (blockIdx.x && !threadIdx.x)
        while (atomicAdd(flag, 0) != 1) {}
    __threadfence();
    __syncthreads();
    y[threadIdx.x] = blockIdx.x ? y[threadIdx.x] + x[threadIdx.x] : x[threadIdx.x];
    __threadfence();
    __syncthreads();
    if (!blockIdx.x && !threadIdx.x) atomicExch(flag, 1);
}

__global__ void erased_after_a_loop(const float* x, float* y, float* work, int bug) {
    float sum = 0;
    for (int lap = 0; lap < 4096; ++lap) sum += x[lap % 256] * 0;
    for (int at = threadIdx.x; at < 300; at += 256) {
        if (!bug && at >= 256) break;
        const float early = x[at];
        if (at < 256) y[at] = 2 * early + sum;
    }
}

template <int alignment> __device__ void through_vectors(const float* x, float* y) {
    __shared__ float factor;
    __shared__ alignas(alignment) float tile[256];
    if (!threadIdx.x) factor = x[0] * 0 + 2;
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    const float4 four = reinterpret_cast<float4*>(tile)[threadIdx.x / 4];
    y[threadIdx.x] = factor * (threadIdx.x % 4 == 0 ? four.x : threadIdx.x % 4 == 1 ? four.y : threadIdx.x % 4 == 2 ? four.z : four.w);
}
__global__ void shared_alignment_ok(const float* x, float* y, float* work, int) { through_vectors<16>(x, y); }
__global__ void shared_alignment_bug(const float* x, float* y, float* work, int) { through_vectors<4>(x, y); }

__global__ void fragment_stride(const float* x, float* y, float* work, int bug) {
    using namespace nvcuda::wmma;
    __shared__ alignas(32) float tile[16 * 20];
    const int stride = bug ? 17 : 20, at = threadIdx.x / 16 * stride + threadIdx.x % 16;
    tile[at] = 2 * x[threadIdx.x];
    __syncthreads();
    if (threadIdx.x >= 32) return;
    fragment<accumulator, 16, 16, 16, float> part;
    load_matrix_sync(part, tile, stride, mem_row_major);
    store_matrix_sync(y, part, 16, mem_row_major);
}

__global__ void vector_atomic(const float* x, float* y, float* work, int bug) {
    __shared__ float2 tile[256];
    float2* cell = (bug ? tile : reinterpret_cast<float2*>(work)) + threadIdx.x;
    *cell = {x[threadIdx.x], 0};
    atomicAdd(cell, float2{x[threadIdx.x], 0});
    y[threadIdx.x] = cell->x;
}

__device__ __noinline__ float descend(float value, int depth) {
    volatile float frame[16];
    frame[depth % 16] = value;
    return depth ? descend(value, depth - 1) + frame[depth % 16] * 0 : 2 * value;
}
__global__ void deep_recursion(const float* x, float* y, float* work, int bug) {
    y[threadIdx.x] = descend(x[threadIdx.x], bug ? 200 : 3);
}

// It holds 80 values at once, so 1,024 threads are too many for a multiprocessor's registers.
__global__ void many_registers(const float* x, float* y, float* work, int bug) {
    float held[80], sum = 0;
    for (int i = 0; i < 80; ++i) held[i] = *(volatile const float*)(x + i);
    __syncthreads();
    for (int i = 0; i < 80; ++i) sum = sum * *(volatile const float*)(x + i) * 0 + held[i];
    if (threadIdx.x < 256) y[threadIdx.x] = 2 * x[threadIdx.x] + sum * 0;
}

__global__ void large_angle(const float* x, float* y, float* work, int bug) {
    const float angle = 100000 + threadIdx.x, sine = bug ? __sinf(angle) : sinf(angle), cosine = cosf(angle);
    y[threadIdx.x] = fabsf(sine * sine + cosine * cosine - 1) < 1e-5f ? 2 * x[threadIdx.x] : 0;
}

// People write such registers by hand, and compilers do not.
__global__ void vector_registers(const float* x, float* y, float* work, int) {
    if (threadIdx.x % 2) return;
    asm volatile("{ .reg .v2 .f32 pair; ld.global.v2.f32 pair, [%0]; add.f32 pair.x, pair.x, pair.x;"
                 "add.f32 pair.y, pair.y, pair.y; st.global.v2.f32 [%1], pair; }"
                 ::"l"(x + threadIdx.x), "l"(y + threadIdx.x) : "memory");
}

// The other warps load copies that they never store.
__global__ void in_place(const float* x, float* y, float* work, int) {
    y[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    for (int start = 0; start < 256; start += 32) {
        float value;
        asm volatile("ld.global.f32 %0, [%1];" : "=f"(value) : "l"(y + start + threadIdx.x % 32));
        if (threadIdx.x < 32) y[start + threadIdx.x] = 2 * value;
    }
}

// Each block waits for the one before it, and shares what it polls through shared memory, as Triton does.
__global__ void shared_polling(const float* x, float* y, float* work, int) {
    __shared__ int seen;
    int* turn = reinterpret_cast<int*>(work);
    for (bool is_due = false; !is_due;) {
        if (!threadIdx.x) seen = atomicAdd(turn, 0);
        __syncthreads();
        is_due = seen == gridDim.x - 1 - blockIdx.x;
        __syncthreads();
    }
    __threadfence();
    y[threadIdx.x] = 2 * x[threadIdx.x];
    __threadfence();
    __syncthreads();
    if (!threadIdx.x) atomicAdd(turn, 1);
}

template <int count> __device__ void harmless_conflicts(float* work) {
    asm volatile("st.global.f32 [%0], 0f3f800000; // %1" ::"l"(work + 8 + count), "n"(count));
    if constexpr (count) harmless_conflicts<count - 1>(work);
}
__global__ void race_among_many(const float* x, float* y, float* work, int bug) {
    harmless_conflicts<150>(work);
    int* flag = reinterpret_cast<int*>(work);
    if (!blockIdx.x) work[256 + threadIdx.x] = x[threadIdx.x];
    if (!bug) __threadfence();
    __syncthreads();
    if (!threadIdx.x && !blockIdx.x) atomicExch(flag, 1);
    if (!threadIdx.x)
        while (!atomicAdd(flag, 0)) {}
    if (!bug) __threadfence();
    __syncthreads();
    if (blockIdx.x) y[threadIdx.x] = 2 * work[256 + threadIdx.x];
}
