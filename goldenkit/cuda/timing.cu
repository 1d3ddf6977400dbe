__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Empties L2 by reading zeros. Writing would leave dirty lines, which the timed kernel would then pay to evict.
__global__ void evict_and_wait(uint4* zeros, size_t count, unsigned long long delay) {
    unsigned long long start = nanoseconds();
    size_t first = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned seen = 0;
    for (size_t i = first; i < count; i += gridDim.x * blockDim.x) seen |= __ldcg(zeros + i).x;
    if (seen) zeros->y = seen;  // never true, but the compiler cannot know
    while (first == 0 && nanoseconds() - start < delay) {}
}
