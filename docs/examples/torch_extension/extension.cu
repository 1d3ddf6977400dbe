#include <ATen/cuda/CUDAContext.h>
#include <torch/library.h>

__global__ void clamp_kernel(const float* in, float* out, long n, float limit) {
    long i = long(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) out[i] = fminf(in[i], limit);
}

void clamp(const at::Tensor& in, at::Tensor out, double limit) {
    long n = in.numel(), blocks = (n + 255) / 256;
    auto stream = at::cuda::getCurrentCUDAStream();
    if (n) clamp_kernel<<<blocks, 256, 0, stream>>>(in.data_ptr<float>(), out.data_ptr<float>(), n, limit);
}

TORCH_LIBRARY(example, library) { library.def("clamp(Tensor x, Tensor(a!) out, float limit) -> ()", clamp); }
