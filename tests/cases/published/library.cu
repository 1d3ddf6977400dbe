// A library with a C interface: templated launchers, a struct of parameters and constant memory.
#include <cublas_v2.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <sstream>

#include "check.h"

namespace imaging::kernels {
namespace {

constexpr int kRadius = 2;
static __constant__ float c_taps[16];
__device__ float d_bias;
cublasHandle_t handle = nullptr;

}  // namespace

struct Image {
    const float* in;
    float* out;
    int32_t height, width;
    cudaStream_t stream;

    HOST_DEVICE int at(int y, int x) const { return y * width + x; }
    void validate() const;
    std::string describe() const {
        std::ostringstream text;
        text << height << "x" << width;
        return text.str();
    }
};

void Image::validate() const {
    if (height < 1) throw std::invalid_argument(describe());
}

std::ostream& operator<<(std::ostream& out, const Image& image) { return out << image.describe(); }

__global__ void __launch_bounds__(128, 2) blur_rows(const Image image) {
    extern __shared__ float row[];
    const int y = blockIdx.x;
    for (int x = int(threadIdx.x) - kRadius; x < image.width + kRadius; x += blockDim.x)
        row[x + kRadius] = image.in[image.at(y, min(max(x, 0), image.width - 1))];
    __syncthreads();
    for (int x = threadIdx.x; x < image.width; x += blockDim.x) {
        float total = d_bias;
        for (int k = 0; k <= 2 * kRadius; ++k) total = fmaf(c_taps[k], row[x + k], total);
        image.out[image.at(y, x)] = total;
    }
}

template <typename T, int kSide = 32, int kRows = 8>
static __global__ void transpose(T* __restrict__ out, const T* __restrict__ in, int rows, int cols) {
    __shared__ T tile[kSide][kSide + 1];
    for (int j = threadIdx.y; j < kSide; j += kRows)
        if (int r = blockIdx.y * kSide + j, c = blockIdx.x * kSide + threadIdx.x; r < rows && c < cols)
            tile[j][threadIdx.x] = in[r * cols + c];
    __syncthreads();
    for (int j = threadIdx.y; j < kSide; j += kRows)
        if (int r = blockIdx.y * kSide + threadIdx.x, c = blockIdx.x * kSide + j; r < rows && c < cols)
            out[c * rows + r] = tile[threadIdx.x][j];
}

template <typename T, typename = std::enable_if_t<(sizeof(T) > 1)>>
cudaError_t launch_transpose(T* out, const T* in, int rows, int cols, cudaStream_t stream = nullptr) {
    transpose<T><<<dim3(ceil_div(cols, 32), ceil_div(rows, 32)), dim3(32, 8), 0, stream>>>(out, in, rows, cols);
    return cudaPeekAtLastError();
}

#define INSTANTIATE(T) template cudaError_t launch_transpose<T>(T*, const T*, int, int, cudaStream_t);
INSTANTIATE(float)
INSTANTIATE(half)
#undef INSTANTIATE

}  // namespace imaging::kernels

#ifdef __cplusplus
extern "C" {
#endif

int imaging_blur(imaging::kernels::Image image, const float* taps, float bias) {
    using namespace imaging::kernels;
    image.validate();
    CHECK_CUDA(cudaMemcpyToSymbol(c_taps, taps, (2 * kRadius + 1) * sizeof(float)));
    CHECK_CUDA(cudaMemcpyToSymbolAsync(imaging::kernels::d_bias, &bias, sizeof bias));
    blur_rows<<<image.height, 128, (image.width + 2 * kRadius) * sizeof(float), image.stream>>>(image);
    return cudaStreamSynchronize(image.stream);
}

#ifdef __cplusplus
}
#endif
