// Lays the (token, expert) pairs out expert by expert, each expert on a tile boundary. The kernels run in file order.

// This rank holds `count` experts, from `start` on and 2^stride_log2 apart.
struct LocalExperts {
    int start, count, stride_log2;

    __device__ int index(int expert) const { return (expert - start) >> stride_log2; }
    __device__ bool has(int expert) const {
        return expert >= start && index(expert) < count && (expert - start) % (1 << stride_log2) == 0;
    }
};

__global__ void clear_counts(int* counts) { counts[threadIdx.x] = 0; }

// Counts each expert's pairs, and gives each pair its place among them, or -1 if the expert is not local.
// A block counts in shared memory first, so it needs one global atomic for each expert and not for each pair.
__global__ void count_pairs(const int* ids, int* counts, int* places, int pairs, int experts, LocalExperts local) {
    extern __shared__ int tally[];
    int thread = threadIdx.x, pair = blockIdx.x * blockDim.x + thread;
    if (thread < experts) tally[thread] = 0;
    __syncthreads();
    bool counted = pair < pairs && local.has(ids[pair]);
    int place = counted ? atomicAdd(&tally[ids[pair]], 1) : -1;
    __syncthreads();
    if (thread < experts) tally[thread] = atomicAdd(&counts[thread], tally[thread]);
    __syncthreads();
    if (counted) place += tally[ids[pair]];
    if (pair < pairs) places[pair] = place;
}

// One block, one thread for each expert. A scan of the tile counts says where each expert begins.
__global__ void plan_tiles(const int* counts, int* offsets, int* permuted_size, int* ctas, int* cta_batch,
                           int* cta_limit, int tile, LocalExperts local) {
    extern __shared__ int ends[];
    int expert = threadIdx.x, count = counts[expert];
    int tiles = (count + tile - 1) / tile, end = tiles;
    for (int step = 1; step < blockDim.x; step *= 2) {
        ends[expert] = end;
        __syncthreads();
        if (expert >= step) end += ends[expert - step];
        __syncthreads();
    }
    int first = end - tiles;
    offsets[expert] = first * tile;
    for (int cta = first; cta < end; ++cta) {
        cta_batch[cta] = local.index(expert);
        cta_limit[cta] = min((cta + 1) * tile, first * tile + count);
    }
    if (expert == blockDim.x - 1) {
        offsets[blockDim.x] = *permuted_size = end * tile;
        *ctas = end;
    }
}

// Turns the places from count_pairs into rows, and fills in the way back.
__global__ void place_pairs(const int* ids, const int* offsets, int* pair_to_row, int* row_to_token, int pairs, int k) {
    int pair = blockIdx.x * blockDim.x + threadIdx.x;
    if (pair >= pairs || pair_to_row[pair] < 0) return;
    int row = offsets[ids[pair]] + pair_to_row[pair];
    pair_to_row[pair] = row;
    row_to_token[row] = pair / k;
}
