#include "gather.cuh"

// Keeps columns First, First + Step, ... of each row.
template <class T, int First, int Step>
__global__ void mask_gather(const T* source, T* output, int rows, int columns) {
    int kept = (columns - First + Step - 1) / Step;
    int i = global_thread();
    if (i < rows * kept) output[i] = source[i / kept * columns + First + i % kept * Step];
}

template <class T>
__global__ void index_gather(const T* source, const int* indices, T* output, int count) {
    int i = global_thread();
    if (i < count) output[i] = source[indices[i]];
}

enum Condition { Greater, Equal };

// Lists the flat indices of the first k elements of each row that meet the condition, then zeros.
// One warp takes one row, and a ballot gives each match its place.
template <class T, class Threshold, Condition Test>
__global__ void compare_gather(const T* source, const Threshold* thresholds, unsigned* output, int columns, int k) {
    int row = blockIdx.x, lane = threadIdx.x;
    double threshold = thresholds[row];
    int found = 0;
    for (int first = 0; first < columns && found < k; first += warpSize) {
        int index = row * columns + first + lane;
        bool matches = false;
        if (first + lane < columns) {
            double value = static_cast<double>(source[index]);
            matches = Test == Greater ? value > threshold : value == threshold;
        }
        unsigned matching = __ballot_sync(0xffffffff, matches);
        int place = found + __popc(matching & ((1u << lane) - 1));
        if (matches && place < k) output[row * k + place] = index;
        found += __popc(matching);
    }
    for (int place = found + lane; place < k; place += warpSize) output[row * k + place] = 0;
}
