#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

using namespace nvcuda::wmma;
constexpr int TILE = 64, DEPTH = 32, PADDED = DEPTH + 8;

// c = a b', all row-major. Each of four warps takes 16 rows of a tile, while the next slices of a and b are on their way.
__global__ void gemm(const half* a, const half* b, float* c, int n, int k) {
    __shared__ __align__(32) half slices[2][2][TILE][PADDED];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE, band = threadIdx.x / 32 * 16;
    auto fetch = [&](int start) {
        for (int row = threadIdx.x / 4, column = threadIdx.x % 4 * 8; start < k && row < TILE; row += 32) {
            auto& stage = slices[start / DEPTH % 2];
            __pipeline_memcpy_async(&stage[0][row][column], a + size_t(top + row) * k + start + column, 16);
            __pipeline_memcpy_async(&stage[1][row][column], b + size_t(left + row) * k + start + column, 16);
        }
        __pipeline_commit();
    };
    fragment<matrix_a, 16, 16, 16, half, row_major> rows;
    fragment<matrix_b, 16, 16, 16, half, col_major> columns;
    fragment<accumulator, 16, 16, 16, float> sums[TILE / 16];
    for (auto& sum : sums) fill_fragment(sum, 0);
    fetch(0);
    for (int start = 0; start < k; start += DEPTH) {
        fetch(start + DEPTH);
        __pipeline_wait_prior(1);
        __syncthreads();
        auto& stage = slices[start / DEPTH % 2];
        for (int step = 0; step < DEPTH; step += 16) {
            load_matrix_sync(rows, &stage[0][band][step], PADDED);
            for (int i = 0; i < TILE / 16; ++i) {
                load_matrix_sync(columns, &stage[1][16 * i][step], PADDED);
                mma_sync(sums[i], rows, columns, sums[i]);
            }
        }
        __syncthreads();
    }
    for (int i = 0; i < TILE / 16; ++i) store_matrix_sync(c + size_t(top + band) * n + left + 16 * i, sums[i], n, mem_row_major);
}
