#include <cuda_bf16.h>
#include <cuda_fp8.h>

// One warp for each row.
__global__ void rmsnorm(const nv_bfloat16* x, const float* weight, __nv_fp8_e4m3* out, int width, float epsilon) {
    x += size_t(blockIdx.x) * width;
    out += size_t(blockIdx.x) * width;
    float squares = 0.0f;
    for (int i = threadIdx.x; i < width; i += warpSize) squares += float(x[i]) * float(x[i]);
    for (int lanes = warpSize / 2; lanes; lanes /= 2) squares += __shfl_xor_sync(0xffffffff, squares, lanes);
    float scale = rsqrtf(squares / width + epsilon);
    for (int i = threadIdx.x; i < width; i += warpSize) {
        float value = float(x[i]) * scale * weight[i];
        out[i] = __nv_fp8_e4m3(value);
    }
}
