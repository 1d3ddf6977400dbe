// Picks and weights each token's experts. One warp takes one token, and lane r ends up with the choice of rank r.
#include <cuda_bf16.h>

#include <cmath>

enum Method { Renormalize, RenormalizeNaive, Llama4, DeepSeekV3 };

template <class Weight> struct Choice {
    Weight weight;
    short expert;
};

struct Candidate {
    float key;
    int index;
};

constexpr unsigned AllLanes = 0xffffffff;

__device__ float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

__device__ float warp_sum(float value) {
    for (int lanes = warpSize / 2; lanes; lanes /= 2) value += __shfl_xor_sync(AllLanes, value, lanes);
    return value;
}

// The largest key of all lanes; among equal keys, the lowest index.
__device__ Candidate warp_best(Candidate best) {
    for (int lanes = warpSize / 2; lanes; lanes /= 2) {
        Candidate other = {__shfl_xor_sync(AllLanes, best.key, lanes), __shfl_xor_sync(AllLanes, best.index, lanes)};
        if (other.key == best.key ? other.index < best.index : other.key > best.key) best = other;
    }
    return best;
}

// Each lane owns every 32nd key, so only work across lanes needs a __syncwarp().
__device__ Candidate best_of(const float* keys, int experts) {
    Candidate best = {-INFINITY};
    for (int e = threadIdx.x; e < experts; e += warpSize)
        if (keys[e] > best.key) best = {keys[e], e};
    return warp_best(best);
}

__device__ void softmax(float* keys, int experts) {
    float peak = best_of(keys, experts).key, sum = 0.0f;
    for (int e = threadIdx.x; e < experts; e += warpSize) sum += expf(keys[e] - peak);
    sum = warp_sum(sum);
    for (int e = threadIdx.x; e < experts; e += warpSize) keys[e] = expf(keys[e] - peak) / sum;
}

// Lane g scores group g by its two largest keys. Keys can be negative, so the losers become -inf and not 0.
__device__ void drop_groups(float* keys, int experts, int groups, int kept_groups) {
    int lane = threadIdx.x, size = experts / groups;
    float first = -INFINITY, second = -INFINITY;
    __syncwarp();
    if (lane < groups)
        for (int e = lane * size; e < (lane + 1) * size; ++e) {
            second = fmaxf(second, fminf(first, keys[e]));
            first = fmaxf(first, keys[e]);
        }
    __syncwarp();
    bool kept = false;
    for (int round = 0; round < kept_groups; ++round)
        kept |= warp_best({kept ? -INFINITY : first + second, lane}).index == lane;
    unsigned dropped = __ballot_sync(AllLanes, !kept);
    for (int e = lane; e < experts; e += warpSize)
        if (dropped >> (e / size) & 1) keys[e] = -INFINITY;
}

// Blocks are 32 x n threads, with n * experts floats of shared memory. Only DeepSeekV3 reads `bias` and the groups.
template <Method M, class Score, class Weight>
__global__ void select_experts(const Score* scores, const __nv_bfloat16* bias, Weight* weights, Choice<Weight>* packed,
                               int* ids, int tokens, int experts, int k, int groups, int kept_groups, float scale) {
    extern __shared__ float block_keys[];
    int lane = threadIdx.x, token = blockIdx.x * blockDim.y + threadIdx.y;
    if (token >= tokens) return;
    const Score* row = scores + size_t(token) * experts;
    float* keys = block_keys + threadIdx.y * experts;

    for (int e = lane; e < experts; e += warpSize)
        keys[e] = M == DeepSeekV3 ? sigmoid(row[e]) + float(bias[e]) : float(row[e]);
    if (M == RenormalizeNaive) softmax(keys, experts);
    if (M == DeepSeekV3 && groups > 1) drop_groups(keys, experts, groups, kept_groups);

    Candidate mine = {-INFINITY};
    for (int rank = 0; rank < k; ++rank) {
        Candidate best = best_of(keys, experts);
        if (lane == rank) mine = best;
        if (lane == best.index % warpSize) keys[best.index] = -INFINITY;
    }

    float weight = mine.key;
    if (M == Renormalize) weight = expf(mine.key - warp_best(mine).key);
    if (M == Llama4 || M == DeepSeekV3) weight = sigmoid(row[mine.index]);
    if (M != Llama4) weight *= scale / warp_sum(lane < k ? weight : 0.0f);
    if (lane < k) {
        int pair = token * k + lane;
        weights[pair] = Weight(weight);
        packed[pair] = {Weight(weight), short(mine.index)};
        ids[pair] = mine.index;
    }
}
