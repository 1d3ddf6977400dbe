// A PyTorch extension, as inference servers write them.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <torch/extension.h>

#include <cmath>
#include <optional>

#include "csrc/dispatch.h"

namespace py = pybind11;
using torch::Tensor;
using namespace at;

namespace serve {

template <typename T>
__device__ __forceinline__ T silu(const T& x) {
  return (T)((float)x / (1.0f + expf(-(float)x)));
}

template <typename scalar_t, scalar_t (*ACTIVATION)(const scalar_t&)>
__global__ void gate_kernel(scalar_t* __restrict__ out,          // [..., d]
                            const scalar_t* __restrict__ input,  // [..., 2, d]
                            const int d) {
  using native_t = typename Native<scalar_t>::type;
  const int64_t token = blockIdx.x;
  for (int64_t i = threadIdx.x; i < d; i += blockDim.x) {
    const native_t gate = SERVE_LDG(&input[token * 2 * d + i]), up = SERVE_LDG(&input[token * 2 * d + d + i]);
    out[token * d + i] = ACTIVATION(gate) * up;
  }
}

template <typename scalar_t, bool HALVES>
__global__ void rotary_kernel(const int64_t* __restrict__ positions, scalar_t* __restrict__ query,
                              const scalar_t* __restrict__ table, const int heads, const int head_size) {
  const int pairs = head_size / 2;
  const scalar_t* angles = table + positions[blockIdx.x] * head_size;
  for (int i = threadIdx.x; i < heads * pairs; i += blockDim.x) {
    scalar_t* head = query + (int64_t(blockIdx.x) * heads + i / pairs) * head_size;
    const int p = i % pairs, first = HALVES ? p : 2 * p, second = HALVES ? p + pairs : 2 * p + 1;
    const float cos = SERVE_LDG(angles + p), sin = SERVE_LDG(angles + pairs + p), x = head[first], y = head[second];
    head[first] = x * cos - y * sin;
    head[second] = y * cos + x * sin;
  }
}

__inline__ __device__ float warp_sum(float value) {
#pragma unroll
  for (int lanes = 16; lanes > 0; lanes >>= 1) value += SERVE_SHFL_XOR(value, lanes);
  return value;
}

// One warp for each row.
__global__ void layer_norm_kernel(half2* out, const half2* __restrict__ in, const half2* __restrict__ gamma, int pairs) {
  in += blockIdx.x * pairs, out += blockIdx.x * pairs;
  float total = 0, squares = 0;
  for (int i = threadIdx.x; i < pairs; i += 32) {
    float2 v = __half22float2(in[i]);
    total += v.x + v.y, squares += v.x * v.x + v.y * v.y;
  }
  const float mean = warp_sum(total) / (2 * pairs), scale = rsqrtf(warp_sum(squares) / (2 * pairs) - mean * mean + 1e-5f);
  for (int i = threadIdx.x; i < pairs; i += 32) {
    auto [x, y] = __half22float2(in[i]);
    out[i] = __hmul2(__floats2half2_rn((x - mean) * scale, (y - mean) * scale), gamma[i]);
  }
}

// The others must not be held up by a kernel that needs PyTorch's types.
__global__ void fill_kernel(torch::PackedTensorAccessor32<float, 1> out) { out[threadIdx.x] = 1; }

}  // namespace serve

#define LAUNCH_GATE(KERNEL)                                                              \
  int d = input.size(-1) / 2;                                                            \
  const at::cuda::OptionalCUDAGuard guard(device_of(input));                             \
  SERVE_DISPATCH_FLOATING(input.scalar_type(), "gate_kernel", [&] {                      \
    serve::gate_kernel<scalar_t, KERNEL<scalar_t>>                                       \
        <<<input.numel() / (2 * d), std::min(d, 1024), 0, at::cuda::getCurrentCUDAStream()>>>( \
            out.data_ptr<scalar_t>(), input.data_ptr<scalar_t>(), d);                    \
  });

void silu_and_mul(Tensor& out,    // [..., d]
                  Tensor& input)  // [..., 2 * d]
{
  LAUNCH_GATE(serve::silu);
}

std::tuple<Tensor, Tensor> rotary(Tensor positions, Tensor query, Tensor table, std::optional<int64_t> heads) {
  TORCH_CHECK(query.is_contiguous(), "query must be contiguous");
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(query.scalar_type(), "rotary", ([&] {
    serve::rotary_kernel<scalar_t, true><<<query.size(0), 128>>>(
        positions.data_ptr<int64_t>(), query.data_ptr<scalar_t>(), table.data_ptr<scalar_t>(), *heads, table.size(1));
  }));
  return {positions, query};
}

TORCH_LIBRARY(serve, ops) { ops.def("silu_and_mul(Tensor! out, Tensor input) -> ()"); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("silu_and_mul", &silu_and_mul, py::arg("out"), py::arg("input"));
  m.def("rotary", &rotary);
}
