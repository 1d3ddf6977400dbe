#pragma once

#include <torch/all.h>

#define SERVE_CASE_FLOATING(...)                         \
  AT_DISPATCH_CASE(at::ScalarType::Float, __VA_ARGS__)   \
  AT_DISPATCH_CASE(at::ScalarType::Half, __VA_ARGS__)    \
  AT_DISPATCH_CASE(at::ScalarType::BFloat16, __VA_ARGS__)

#define SERVE_DISPATCH_FLOATING(TYPE, NAME, ...) AT_DISPATCH_SWITCH(TYPE, NAME, SERVE_CASE_FLOATING(__VA_ARGS__))

#ifndef USE_ROCM
  #define SERVE_LDG(address) __ldg(address)
  #define SERVE_SHFL_XOR(value, lanes) __shfl_xor_sync(uint32_t(-1), value, lanes)
#else
  #include <hip/hip_runtime.h>
  #define SERVE_LDG(address) *(address)
  #define SERVE_SHFL_XOR(value, lanes) __shfl_xor(value, lanes)
#endif

// Maps PyTorch's types to CUDA's.
template <typename T> struct Native { using type = T; };
template <> struct Native<c10::Half> { using type = __half; };
template <> struct Native<c10::BFloat16> {
  using type = __nv_bfloat16;
  static __device__ float widen(c10::BFloat16 x) { return x; }
};
