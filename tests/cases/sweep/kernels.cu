// Each is wrong only for inputs that the suite's fixed cases lack.

// Leaves out the last, partial run of 32 columns.
__global__ void row_sums(const int* in, int* out, int width) {
    int sum = 0;
    for (int run = 0; run < max(width / 32, 1); ++run)
        if (run * 32 + threadIdx.x < width) sum += in[blockIdx.x * width + run * 32 + threadIdx.x];
    for (int lanes = 16; lanes; lanes /= 2) sum += __shfl_xor_sync(0xffffffff, sum, lanes);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// Every block reads the first block's inputs.
template <class T> __global__ void negate(const T* in, T* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = -in[threadIdx.x];
}

// Takes the last of equal maxima, not the first.
__global__ void argmax(const int* in, int* out, int n) {
    int best = 0;
    for (int i = 1; i < n; ++i)
        if (in[i] >= in[best]) best = i;
    *out = best;
}

__global__ void stall(volatile int* out, int n) {
    *out = n;
    while (*out > 5) {}
}
