// It has a file to itself because these headers take NVRTC over a second, for each kernel beside them.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <limits>
#include <type_traits>

template <class Op> __device__ __forceinline__ float block_reduce(float value, Op op) {
    static __shared__ float partial[32];
#pragma unroll
    for (int by = 16; by; by /= 2) value = op(value, __shfl_xor_sync(0xffffffff, value, by));
    __syncthreads();
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
    __syncthreads();
    value = partial[0];
    for (int w = 1; w < blockDim.x / warpSize; ++w) value = op(value, partial[w]);
    return value;
}

__global__ void softmax(const __nv_bfloat16* in, half* out, int cols) {
    bool inside = threadIdx.x < cols;
    float x = inside ? float(in[blockIdx.x * cols + threadIdx.x]) : -std::numeric_limits<float>::infinity();
    static_assert(std::is_floating_point<decltype(x)>::value);
    float e = std::exp(x - block_reduce(x, [](float a, float b) { return max(a, b); }));
    float total = block_reduce(e, [](float a, float b) { return a + b; });
    if (inside) out[blockIdx.x * cols + threadIdx.x] = e / total;
}
