// A whole program: kernels, a reference on the host, timing and main().
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <vector>

#include "check.h"

using namespace std;
using Clock = std::chrono::steady_clock;

#define TILE 16
#define REPEATS (10 * 10)
const int BINS = 64;
static std::mt19937 generator{1'000'003};
static struct timeval started;

__global__ void matmul(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float As[TILE][TILE], Bs[TILE][TILE];
    int row = blockIdx.y * TILE + threadIdx.y, col = blockIdx.x * TILE + threadIdx.x;
    float sum = 0.f;
    for (int t = 0; t < ceil_div(K, TILE); ++t) {
        int a = t * TILE + threadIdx.x, b = t * TILE + threadIdx.y;
        As[threadIdx.y][threadIdx.x] = row < M && a < K ? A[row * K + a] : 0.f;
        Bs[threadIdx.y][threadIdx.x] = col < N && b < K ? B[b * N + col] : 0.f;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; ++k) sum += As[threadIdx.y][k] * Bs[k][threadIdx.x];
        __syncthreads();
    }
    if (row < M && col < N) C[row * N + col] = sum;
}

// An overload with the kernel's own name, and its prototype.
void matmul(const float* A, const float* B, float* C, int n);
void matmul(const float* A, const float* B, float* C, int n) {
    dim3 block(TILE, TILE), grid(ceil_div(n, TILE), ceil_div(n, TILE));
    matmul<<<grid, block>>>(A, B, C, n, n, n);
    CHECK_CUDA(cudaGetLastError());
}

// Named as one of the kernel's variables is.
double sum(const vector<float>& values) { return accumulate(values.begin(), values.end(), 0.0); }

__global__ void histogram(const unsigned char* __restrict__ text, size_t size, unsigned* __restrict__ bins) {
    __shared__ unsigned local[BINS];
    for (int b = threadIdx.x; b < BINS; b += blockDim.x) local[b] = 0;
    __syncthreads();
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x)
        atomicAdd(&local[std::min<int>(text[i] / 3, BINS - 1)], 1u);
    __syncthreads();
    for (int b = threadIdx.x; b < BINS; b += blockDim.x) atomicAdd(&bins[b], local[b]);
}

int main(int argc, char** argv) try {
    const int n = argc > 1 ? atoi(argv[1]) : 1024;
    vector<float> host(n * n);
    generate(host.begin(), host.end(), [] { return uniform_real_distribution<float>{}(generator); });
    DeviceArray<float> a(n * n), c(n * n);
    CHECK_CUDA(cudaMemcpy(a.get(), host.data(), n * n * sizeof(float), cudaMemcpyHostToDevice));
    auto start = Clock::now();
#ifdef ONCE
    for (int i = 0; i < 1; ++i) {
#else
    for (int i = 0; i < REPEATS; ++i) {
#endif
        matmul(a.get(), a.get(), c.get(), n);
    }
    cout << R"(took "}" )" << (Clock::now() - start).count() << " µs, sum " << sum(host) << '}' << endl;
    return 0;
} catch (const exception& error) {
    cerr << error.what() << endl;
    return 1;
}
