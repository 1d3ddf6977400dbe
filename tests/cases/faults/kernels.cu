// Each kernel is right with BUG = false and has one fault with BUG = true. Unless it says otherwise, it copies.

#define INDEX (int)(blockIdx.x * blockDim.x + threadIdx.x)

template <bool BUG, class T> __global__ void skip_one(const T* in, T* out, int n) {
    int i = INDEX;
    if (i < n && !(BUG && i == 77)) out[i] = in[i];
}

// Thread 0 also touches one element at an offset from `in` or `out`.
template <bool BUG> __global__ void stray_read(const volatile float* in, float* out, int n, long long offset) {
    int i = INDEX;
    if (BUG && i == 0) out[0] = in[offset];
    if (i < n) out[i] = in[i];
}

template <bool BUG> __global__ void stray_write(const float* in, float* out, int n, long long offset) {
    int i = INDEX;
    if (BUG && i == 0) out[offset] = 1.0f;
    if (i < n) out[i] = in[i];
}

template <bool BUG> __global__ void copy_one_more(const float* in, float* out, int n) {
    int i = INDEX;
    if (i < n + BUG) out[i] = in[i];
}

template <bool BUG> __global__ void through_scratch(const float* in, float* scratch, float* out, int n) {
    int i = INDEX;
    if (i >= n) return;
    scratch[i] = (BUG ? scratch[i] : 0.0f) + in[i];
    out[i] = scratch[i];
}

template <bool BUG> __global__ void row_max(const float* in, float* out, int cols) {
    int r = INDEX;
    if (!BUG) out[r] = -INFINITY;
    for (int c = 0; c < cols; ++c) out[r] = fmaxf(out[r], in[r * cols + c]);
}

template <bool BUG> __global__ void row_min(const float* in, float* out, int cols) {
    int r = INDEX;
    if (!BUG) out[r] = INFINITY;
    for (int c = 0; c < cols; ++c) out[r] = fminf(out[r], in[r * cols + c]);
}

template <bool BUG> __global__ void unsigned_min(const unsigned* in, unsigned* out) {
    __shared__ unsigned least;
    if (!BUG && threadIdx.x == 0) least = ~0u;
    __syncthreads();
    atomicMin(&least, in[threadIdx.x]);
    __syncthreads();
    *out = least;
}

template <bool BUG> __global__ void dynamic_sum(const int* in, int* out) {
    extern __shared__ int total[];
    if (!BUG && threadIdx.x == 0) total[0] = 0;
    __syncthreads();
    atomicAdd(total, in[threadIdx.x]);
    __syncthreads();
    *out = total[0];
}

template <bool BUG> __global__ void vector_copy(const float* in, float* out, int shift) {
    int i = INDEX;
    reinterpret_cast<float4*>(out)[i] = *reinterpret_cast<const float4*>(in + 4 * i + (BUG && i == 0 ? shift : 0));
}

template <bool BUG> __global__ void shared_index(const float* in, float* out) {
    __shared__ float tile[16][16];
    int t = threadIdx.x;
    tile[t / 16][t % 16] = in[t];
    if (BUG && t == 0) tile[3][t + 16] = in[64];
    __syncthreads();
    out[t] = tile[t / 16][t % 16];
}

__device__ void put(volatile float* tile, int at, float value) { tile[at] = value; }

template <bool BUG> __global__ void shared_pointer(const float* in, float* out) {
    __shared__ float staging[256], other[256];
    int t = threadIdx.x;
    put(other, t, 0.0f);
    put(staging, t, in[t]);
    if (BUG && t == 255) put(staging, t + 1, 0.0f);
    __syncthreads();
    out[t] = staging[t] + other[t];
}

__global__ void dynamic_copy(const float* in, float* out) {
    extern __shared__ float tile[];
    put(tile, threadIdx.x, in[threadIdx.x]);
    __syncthreads();
    out[threadIdx.x] = tile[threadIdx.x];
}

// Reverses each tile of 256. The faulty one refills the tile while others still read it.
template <bool BUG> __global__ void reverse_tiles(const float* in, float* out, int tiles) {
    __shared__ float tile[256];
    for (int k = 0, t = threadIdx.x; k < tiles; ++k) {
        tile[t] = in[256 * k + t];
        __syncthreads();
        out[256 * k + t] = tile[255 - t];
        if (!BUG) __syncthreads();
    }
}

template <bool BUG> __global__ void block_sum(const int* in, int* out) {
    __shared__ int partial[8];
    int value = in[threadIdx.x], lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (int by = 16; by; by /= 2) value += __shfl_down_sync(~0u, value, by);
    if (lane == 0) partial[warp] = value;
    if (!BUG) __syncthreads();
    if (warp != 7) return;
    value = lane < 8 ? partial[lane] : 0;
    for (int by = 4; by; by /= 2) value += __shfl_down_sync(~0u, value, by);
    if (lane == 0) *out = value;
}

template <bool BUG> __global__ void histogram(const int* in, int* bins, int n) {
    int i = INDEX;
    if (i >= n) return;
    if (BUG) bins[in[i]]++;
    else atomicAdd(&bins[in[i]], 1);
}

// Only the first and the last block add to the total.
template <bool BUG> __global__ void add_ends(const int* in, int* total) {
    if (threadIdx.x || (blockIdx.x && blockIdx.x + 1 < gridDim.x)) return;
    if (BUG) *total += in[blockIdx.x];
    else atomicAdd(total, in[blockIdx.x]);
}

// Reverses each block through global memory. The faulty one gives all blocks the same workspace.
template <bool BUG> __global__ void reverse_blocks(const float* in, float* workspace, float* out) {
    float* mine = workspace + (BUG ? 0 : blockIdx.x * blockDim.x);
    mine[threadIdx.x] = in[INDEX];
    __syncthreads();
    out[INDEX] = mine[blockDim.x - 1 - threadIdx.x];
}

// Running totals. The faulty one expects the block before it to have finished.
template <bool BUG> __global__ void running_total(const int* in, volatile int* out) {
    int b = blockIdx.x, total = in[b];
    if (BUG && b) total += out[b - 1];
    for (int k = 0; !BUG && k < b; ++k) total += in[k];
    out[b] = total;
}

template <bool BUG> __global__ void divergent_barrier(const float* in, float* out) {
    if (!BUG || threadIdx.x < 64) __syncthreads();
    out[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
}

template <bool BUG> __global__ void partial_shuffle(const float* in, float* out) {
    float value = in[threadIdx.x];
    if (threadIdx.x % 32 < 16) value = __shfl_sync(BUG ? ~0u : 0xffffu, value, threadIdx.x % 32);
    __syncthreads();
    out[threadIdx.x] = value;
}

template <bool BUG> __global__ void asserting(const float* in, float* out, int n) {
    int i = INDEX;
    if (i == 5) printf("thread %d saw n = %d\n", i, n);
    assert(!BUG || i != 5);
    if (i < n) out[i] = in[i];
}

template <bool BUG> __global__ void trapping(const float* in, float* out, int n) {
    if (BUG && INDEX == 5) __trap();
    if (INDEX < n) out[INDEX] = in[INDEX];
}

template <bool BUG> __global__ void optional_bias(const float* in, const float* bias, float* out, int n) {
    if (INDEX < n) out[INDEX] = in[INDEX] + (BUG || bias ? *bias : 0.0f);
}

template <bool BUG> __global__ void spin(const float* in, volatile int* flag, float* out, int n) {
    if (!BUG) *flag = 1;
    while (!*flag) {}
    if (INDEX < n) out[INDEX] = in[INDEX];
}

template <bool BUG> __global__ void strided_copy(const float* in, float* out, int cols, int stride) {
    int c = threadIdx.x;
    if (c < cols) out[blockIdx.x * stride + c] = in[blockIdx.x * cols + c];
    else if (BUG && c < stride) out[blockIdx.x * stride + c] = 0.0f;
}

// Lists the indices of the positive elements, in whatever order the threads get there.
template <bool BUG> __global__ void compact(const float* in, int* count, int* out, int n) {
    int i = INDEX;
    if (i < n && in[i] > 0) out[atomicAdd(count, 1)] = BUG && i > 900 ? i ^ 1 : i;
}

struct Scored { float score; short index; };

template <bool BUG> __global__ void score(const float* in, Scored* out, int n) {
    int i = INDEX;
    if (i >= n) return;
    out[i].score = in[i] / 3.0f;
    if (!BUG || i % 2) out[i].index = i;
}

template <bool BUG> __global__ void local_sum(const float* in, float* out) {
    float sum;
    if (!BUG) sum = 0;
    for (int half = 0; half < 2; ++half) sum += in[threadIdx.x] / 2;
    out[threadIdx.x] = sum;
}

template <bool BUG> __global__ void local_sums(const float* in, float* out, int last) {
    float sums[4];
    for (int k = 0; k < 4 - BUG; ++k) sums[k] = 0;
    sums[last] += in[threadIdx.x];
    out[threadIdx.x] = sums[last];
}

template <bool BUG> __global__ void add_from_upper_half(const float* in, float* out) {
    out[threadIdx.x] = in[threadIdx.x];
    if (BUG && threadIdx.x % 32 >= 16) return;
    out[threadIdx.x] += __shfl_down_sync(~0u, 0.0f, 16);
}

// The optimiser moves this load below its test.
template <bool BUG> __global__ void load_then_test(const float* in, float* out, int n) {
    int i = INDEX;
    float value = in[BUG ? i : min(i, n - 1)];
    if (i < n) out[i] = value;
}

// The optimiser keeps these arrays in registers, and drops the store past the end.
template <bool BUG> __global__ void local_overrun(const float* in, float* out) {
    float first[4], second[4];
#pragma unroll
    for (int k = 0; k < 4 + BUG; ++k) first[k] = second[k % 4] = in[threadIdx.x];
    out[threadIdx.x] = (first[1] + second[2]) / 2;
}

template <bool BUG> __global__ void local_minimum(const float* in, float* out, int count) {
    float least;
    if (!BUG) least = INFINITY;
    for (int k = 0; k < count; ++k) least = fminf(least, in[threadIdx.x + k]);
    out[threadIdx.x] = least;
}

template <bool BUG> __global__ void own_lane_left_out(const float* in, float* out) {
    out[threadIdx.x] = __shfl_sync(BUG ? 0xffu : ~0u, in[threadIdx.x], threadIdx.x % 32);
}

// Rotates each warp's values by one lane, reading upward.
template <bool BUG> __global__ void rotate_in_warp(const float* in, float* out) {
    __shared__ float tile[256];
    int t = threadIdx.x;
    tile[t] = in[t];
    if (!BUG) __syncwarp();
    out[t] = tile[t % 32 < 31 ? t + 1 : t];
}
