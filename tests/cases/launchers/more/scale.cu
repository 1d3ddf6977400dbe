#include "scale.h"

namespace {
__global__ void scale(const float* in, float* out, int n, float by) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < n) out[i] = in[i] * by;
}
}  // namespace

void launch_scale(const float* in, float* out, int n, float by) { scale<<<blocks_for(n), THREADS>>>(in, out, n, by); }
