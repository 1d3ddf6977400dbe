// Weighted radix selection by one block: which key would a running sum over the sorted keys stop at?
#pragma once

using Key = unsigned long long;
using Weight = unsigned long long;

constexpr int KeyBits = 50;
constexpr int DigitBits = 10;
constexpr int TopShift = KeyBits - DigitBits;
constexpr int Digits = 1 << DigitBits;
constexpr int Threads = 512;
constexpr int Lanes = 32;
constexpr unsigned AllLanes = 0xffffffff;

// The sum over this lane and those before it.
__device__ inline Weight warp_scan(Weight sum, int lane) {
    for (int distance = 1; distance < Lanes; distance *= 2) {
        Weight earlier = __shfl_up_sync(AllLanes, sum, distance);
        if (lane >= distance) sum += earlier;
    }
    return sum;
}

// The first lane at which the running sum reaches the target, or else the total.
// Takes the weight of the lanes before it off the target.
__device__ inline int find_lane(Weight weight, int lane, Weight& target) {
    Weight sum = warp_scan(weight, lane);
    target = min(target, __shfl_sync(AllLanes, sum, Lanes - 1));
    int found = __popc(__ballot_sync(AllLanes, sum < target));
    target -= __shfl_sync(AllLanes, sum - weight, found);
    return found;
}

// Shares the keys out among the threads. Each loads several before it uses any, which hides the loads' latency.
template <class Keys, class Visit>
__device__ void for_each_key(Keys keys, int count, Visit visit) {
    constexpr int Batch = 16;
    int next = threadIdx.x;
#pragma unroll 1
    for (; next + (Batch - 1) * Threads < count; next += Batch * Threads) {
        Key loaded[Batch];
        for (int i = 0; i < Batch; ++i) loaded[i] = keys[next + i * Threads];
        for (Key key : loaded) visit(key);
    }
#pragma unroll 1
    for (; next < count; next += Threads) visit(keys[next]);
}

// Copies the keys that pass the test, in any order, and returns their number.
template <class Keys, class Test>
__device__ int collect(Keys keys, int count, Test test, Key* kept) {
    __shared__ int found;
    if (threadIdx.x == 0) found = 0;
    __syncthreads();
    for_each_key(keys, count, [=](Key key) {
        if (test(key)) kept[atomicAdd(&found, 1)] = key;
    });
    __syncthreads();
    return found;
}

template <class Weigh>
__device__ Weight total_weight(const Key* keys, int count, Weigh weigh) {
    __shared__ Weight warp_sums[Threads / Lanes];
    int lane = threadIdx.x % Lanes;
    Weight sum = 0;
    for_each_key(keys, count, [&](Key key) { sum += weigh(key); });
    sum = warp_scan(sum, lane);
    if (lane == Lanes - 1) warp_sums[threadIdx.x / Lanes] = sum;
    __syncthreads();
    Weight total = 0;
    for (Weight warp_sum : warp_sums) total += warp_sum;
    return total;
}

struct Search {
    Key prefix;     // the digits of the answer that are settled
    Weight target;  // what is left to reach among the keys that begin with them
};

// Settles the digit at `shift`.
template <class Keys, class Weigh>
__device__ Search narrow(Keys keys, int count, Weigh weigh, Search search, int shift) {
    // The weight under each digit. It is kept in halves because shared memory has no fast 64-bit atomicAdd.
    __shared__ unsigned low[Digits], high[Digits];
    __shared__ Search narrowed;
    for (int digit = threadIdx.x; digit < Digits; digit += Threads) low[digit] = high[digit] = 0;
    __syncthreads();
    Key first = search.prefix << DigitBits;
    for_each_key(keys, count, [=](Key key) {
        Key digit = (key >> shift) - first;
        if (digit >= Digits) return;
        Weight weight = weigh(key);
        unsigned carry = (atomicAdd(&low[digit], unsigned(weight)) + weight) >> 32;
        if (carry) atomicAdd(&high[digit], carry);
    });
    __syncthreads();

    // One warp finds the run of 32 digits that holds the target, and then the digit. The xor avoids bank conflicts.
    static_assert(Digits == Lanes * Lanes);
    if (int lane = threadIdx.x; lane < Lanes) {
        auto weight_of = [](int digit) { return Weight(high[digit]) << 32 | low[digit]; };
        Weight run_weight = 0;
        for (int i = 0; i < Lanes; ++i) run_weight += weight_of(lane * Lanes + (i ^ lane));
        int run = find_lane(run_weight, lane, search.target) * Lanes;
        if (lane == find_lane(weight_of(run + lane), lane, search.target))
            narrowed = {first + run + lane, search.target};
    }
    __syncthreads();
    return narrowed;
}

template <class Keys, class Weigh>
__device__ Search find_top_digit(Keys keys, int count, Weigh weigh, Weight target) {
    return narrow(keys, count, weigh, {0, target}, TopShift);
}

// The first key, in ascending order, at which the sum of the weights reaches the target; failing that, the last.
// Keys must be distinct, and weights and the target positive.
template <class Weigh>
__device__ Key select_key(const Key* keys, int count, Weigh weigh, Weight target) {
    Search search = find_top_digit(keys, count, weigh, target);
#pragma unroll 1
    for (int shift = TopShift - DigitBits; shift >= 0; shift -= DigitBits)
        search = narrow(keys, count, weigh, search, shift);
    return search.prefix;
}
