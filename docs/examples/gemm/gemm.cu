#include <cuda_fp16.h>

constexpr int TILE = 16;
using Accumulator = float;

// c = a b, all row-major. k is a multiple of TILE.
__global__ void gemm(const half* a, const half* b, half* c, int m, int n, int k) {
    __shared__ half a_tile[TILE][TILE], b_tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    Accumulator sum = 0.0f;
    for (int start = 0; start < k; start += TILE) {
        a_tile[y][x] = row < m ? a[row * k + start + x] : half(0.0f);
        b_tile[y][x] = column < n ? b[(start + y) * n + column] : half(0.0f);
        __syncthreads();
        for (int i = 0; i < TILE; ++i) sum += Accumulator(a_tile[y][i]) * Accumulator(b_tile[i][x]);
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}
