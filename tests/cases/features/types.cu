// Kernels on vectors, narrow floats and structs.
#include <cuda_fp4.h>

#include <cstdint>

#define INDEX (int)(blockIdx.x * blockDim.x + threadIdx.x)

__constant__ float weights[4] = {1, 2, 3, 4};
__global__ void vectors(const float4* in, half2* out) {
    float local[4];
    *reinterpret_cast<float4*>(local) = in[INDEX];
    half narrow[4];
    for (int k = 0; k < 4; ++k) narrow[k] = __float2half(local[k] * weights[k]);
    reinterpret_cast<uint2*>(out)[INDEX] = *reinterpret_cast<uint2*>(narrow);
}

__global__ void quantise(const float2* in, __nv_fp4x2_e2m1* out) { out[INDEX] = __nv_fp4x2_e2m1(in[INDEX]); }

__global__ void conjugate(const float2* in, float2* out) { out[INDEX] = make_float2(in[INDEX].x, -in[INDEX].y); }

enum class Mode : int { Add, Subtract };
struct Job { const float* in; float* out; double scale; short repeats; };
__global__ void by_value(const __grid_constant__ Job job, Mode mode, bool negate, uint64_t big, half h, int2 pair, signed char c) {
    float x = job.in[INDEX] * job.scale * job.repeats + (big >> 62) + float(h) + pair.x * pair.y;
    x = mode == Mode::Subtract ? x - c : x + c;
    job.out[INDEX] = negate ? -x : x;
}
