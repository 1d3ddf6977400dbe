// c = a b', in tiles of 64 x 64 of which each of 256 threads keeps 4 x 4 in registers.
__global__ void gemm(const float* a, const float* b, float* c, int n, int k) {
    __shared__ float a_slice[16][64], b_slice[16][64];
    int top = blockIdx.y * 64, left = blockIdx.x * 64, row = threadIdx.x / 16 * 4, column = threadIdx.x % 16 * 4;
    float sums[4][4] = {};
    for (int start = 0; start < k; start += 16) {
        for (int i = threadIdx.x; i < 1024; i += 256) {
            a_slice[i % 16][i / 16] = a[(top + i / 16) * k + start + i % 16];
            b_slice[i % 16][i / 16] = b[(left + i / 16) * k + start + i % 16];
        }
        __syncthreads();
        for (int step = 0; step < 16; ++step) {
            float down[4], across[4];
            for (int i = 0; i < 4; ++i) down[i] = a_slice[step][row + i], across[i] = b_slice[step][column + i];
            for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] += down[i / 4] * across[i % 4];
        }
        __syncthreads();
    }
    for (int i = 0; i < 16; ++i) c[(top + row + i / 4) * n + left + column + i % 4] = sums[i / 4][i % 4];
}
