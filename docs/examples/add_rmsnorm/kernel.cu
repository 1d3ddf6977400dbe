#include <cuda_bf16.h>
#include <cuda_fp16.h>

// In place: residual += x, and x becomes the RMS norm of that sum. One warp for each row.
template <class T>
__global__ void add_rmsnorm(T* x, T* residual, const T* weight, int width) {
    x += size_t(blockIdx.x) * width;
    residual += size_t(blockIdx.x) * width;
    float squares = 0.0f;
    for (int i = threadIdx.x; i < width; i += warpSize) {
        residual[i] = T(float(x[i]) + float(residual[i]));
        squares += float(residual[i]) * float(residual[i]);
    }
    for (int lanes = warpSize / 2; lanes; lanes /= 2) squares += __shfl_xor_sync(0xffffffff, squares, lanes);
    float scale = rsqrtf(squares / width + 1e-6f);
    for (int i = threadIdx.x; i < width; i += warpSize) x[i] = T(float(residual[i]) * scale * float(weight[i]));
}
