// Shared memory keeps its content between kernels, so what this leaves is what the next kernel finds.
__global__ void poison_shared(unsigned word, int count) {
    extern __shared__ volatile unsigned words[];
    for (int i = threadIdx.x; i < count; i += blockDim.x) words[i] = word;
    // Staying a moment makes the blocks spread over every multiprocessor.
    for (long long start = clock64(); clock64() - start < 20000;) {}
}
