// A tile goes from global to shared memory and back by ordinary loads and stores, on any GPU.
#include "tile.cuh"

template <class T, class Index, int Width, int Threads>
__global__ void copy_tiles(const T* __restrict__ x, const Index* __restrict__ order, T* __restrict__ y, int rows,
                           int columns, size_t x_stride, size_t y_stride, int copies) {
    constexpr int Size = TileRows * Width;
    __shared__ T staged[TileRows][Width];
    Tile tile = this_tile<Width>(rows, columns, copies);
#pragma unroll
    for (int first = 0; first < Size; first += Threads) {
        int i = first + threadIdx.x, row = i / Width, column = i % Width;
        if (row < tile.rows && column < tile.columns)
            staged[row][column] = x[source_row(tile, order, row) * x_stride + tile.left + column];
    }
    __syncthreads();
    // Backwards, so that threads store what others loaded and the barrier matters.
#pragma unroll
    for (int last = Size - 1; last > 0; last -= Threads) {
        int i = last - threadIdx.x, row = i / Width, column = i % Width;
        if (row < tile.rows && column < tile.columns)
            y[(tile.top + row) * y_stride + tile.left + column] = staged[row][column];
    }
}
