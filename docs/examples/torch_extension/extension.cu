#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

__global__ void clamp_kernel(const float* in, float* out, long n, float limit) {
    long i = long(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] > limit ? limit : in[i];  // fminf would drop a NaN
}

at::Tensor clamp(const at::Tensor& in, double limit) {
    at::Tensor out = in.new_empty(in.sizes());
    long n = in.numel(), blocks = (n + 255) / 256;
    auto stream = c10::cuda::getCurrentCUDAStream();
    if (n) clamp_kernel<<<blocks, 256, 0, stream>>>(in.data_ptr<float>(), out.data_ptr<float>(), n, limit);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return out;
}

TORCH_LIBRARY(example, library) { library.def("clamp(Tensor x, float limit) -> Tensor", clamp); }
