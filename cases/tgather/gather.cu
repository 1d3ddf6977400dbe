#include "gather.cuh"

// Keeps columns First, First + Step, ... of each row. A thread loads Depth of them before it stores any, which keeps
// the memory busy.
template <class T, int First, int Step, int Depth>
__global__ void mask_gather(const T* source, T* output, size_t columns, size_t kept) {
    source += blockIdx.x * columns + First;
    output += blockIdx.x * kept;
    unsigned start = blockIdx.y * Depth * blockDim.x + threadIdx.x;
    T values[Depth];
    for (int k = 0; k < Depth; ++k)
        if (unsigned column = start + k * blockDim.x; column < kept) values[k] = source[column * Step];
    for (int k = 0; k < Depth; ++k)
        if (unsigned column = start + k * blockDim.x; column < kept) output[column] = values[k];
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
