extern "C" __global__ void scale(const float* in, float* out) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    out[i] = 0.1f * in[i];
}
