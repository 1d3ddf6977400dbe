#include <cuda_fp16.h>

// One block for each token, one thread for each element of its row.
__global__ void update_cache(half* cache, const half* rows, const int* slots) {
    size_t slot = slots[blockIdx.x];
    cache[slot * blockDim.x + threadIdx.x] = rows[blockIdx.x * blockDim.x + threadIdx.x];
}
