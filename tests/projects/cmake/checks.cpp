#include <cuda_runtime.h>
#include <gtest/gtest.h>

void launch_scale(int* x, int blocks, int threads, int rounds);

int scaled(int blocks, int threads, int rounds) {
    int host[8] = {3}, *x;
    cudaMalloc(&x, sizeof host);
    cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
    launch_scale(x, blocks, threads, rounds);
    if (cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost)) exit(1);
    cudaFree(x);
    return host[0];
}

TEST(Scale, Overruns) { scaled(1, 9, 1); }
TEST(Scale, IsLarge) { EXPECT_EQ(scaled(1000000, 8, 10000), 0); }
TEST(Scale, IsRight) { EXPECT_EQ(scaled(1, 8, 1), 107); }
