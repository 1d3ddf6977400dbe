// What the three gathers share.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

__device__ inline int global_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
