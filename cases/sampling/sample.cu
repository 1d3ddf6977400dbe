// One decoding step of top-k or top-p sampling: a block for each request, and no sort.
#include <cuda_fp16.h>

#include "select.cuh"

// Keys ascend in the order of the candidates: by falling probability, then by rising token.
constexpr int TokenBits = 20;
constexpr unsigned ProbabilityMask = (1u << (KeyBits - TokenBits)) - 1;  // holds the bits of any float from 0 to 1

template <class T>
struct Row {
    const T* probs;
    __device__ Key operator[](int token) const {
        return Key(__float_as_uint(probs[token]) ^ ProbabilityMask) << TokenBits | token;
    }
};
__device__ inline float probability_of(Key key) { return __uint_as_float((key >> TokenBits) ^ ProbabilityMask); }
__device__ inline int token_of(Key key) { return key % (1 << TokenBits); }

// Probabilities are summed in fixed point, so the order of the atomics cannot change the token.
// Even a probability of 0 weighs something, so that its token can be the last candidate.
constexpr float WholeMass = 0x1p40f;
struct Mass {
    __device__ Weight operator()(Key key) const { return fmaxf(probability_of(key) * WholeMass, 1.0f); }
};
struct Count {
    __device__ Weight operator()(Key) const { return 1; }
};

// Both draws read the row twice: to find the answer's top digit, and to make a short list for the rest of the search.
template <class T>
__device__ Key draw_top_p(Row<T> row, int vocab, double share, Key* list) {
    Search search = find_top_digit(row, vocab, Mass(), ceil(share * WholeMass));
    int count = collect(row, vocab, [=](Key key) { return key >> TopShift == search.prefix; }, list);
    return select_key(list, count, Mass(), search.target);
}

template <class T>
__device__ Key draw_top_k(Row<T> row, int vocab, int k, double share, Key* list) {
    Search search = find_top_digit(row, vocab, Count(), k);
    int count = collect(row, vocab, [=](Key key) { return key >> TopShift <= search.prefix; }, list);
    Key last = select_key(list, count, Count(), k);
    Weight mass = total_weight(list, count, [=](Key key) { return key <= last ? Mass()(key) : 0; });
    return select_key(list, count, Mass(), ceil(share * mass));
}

// `probs`, `uniforms` and `scratch` go by row, and all else by slot. Without `top_k`, every token is a candidate.
template <class T>
__global__ void __launch_bounds__(Threads)
sample(const T* probs, const float* uniforms, const int* slots, const int* top_k, const float* top_p,
       const int* end_ids, const bool* skip, int* ids, int* seq_len, unsigned char* finished, float* log_probs,
       float* cum_log_probs, Key* scratch, int vocab, int slot_count, int max_length) {
    int slot = slots[blockIdx.x];
    if (skip[slot] || finished[slot]) return;

    size_t start = size_t(blockIdx.x) * vocab;
    Row<T> row = {probs + start};
    Key* list = scratch + start;
    double share = double(uniforms[blockIdx.x]) * top_p[slot];
    Key key = top_k ? draw_top_k(row, vocab, top_k[slot], share, list) : draw_top_p(row, vocab, share, list);

    if (threadIdx.x == 0) {
        int token = token_of(key), length = seq_len[slot];
        float log_prob = logf(probability_of(key));
        ids[slot * max_length + length] = token;
        log_probs[length * slot_count + slot] = log_prob;
        cum_log_probs[slot] += log_prob;
        if (token == end_ids[slot]) finished[slot] = 1;
        else seq_len[slot] = length + 1;
    }
}
