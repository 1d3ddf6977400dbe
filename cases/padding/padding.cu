// Copies the head of each tensor in a list and fills the rest with zeros, which both pads and unpads rows.

// One row of the launch table. Offsets and sizes count elements.
struct Tensor {
    long long first_block, source_offset, output_offset, copied, output_size;
};

// What one thread moves in one access.
template <class T> union Vector {
    static constexpr int Size = sizeof(uint4) / sizeof(T);
    uint4 whole;
    T items[Size];
};

// The last tensor that begins at or before this block. That passes over empty ones, which have no block.
__device__ Tensor tensor_of_block(const Tensor* tensors, int count) {
    while (count > 1) {
        int half = count / 2;
        if (tensors[half].first_block <= blockIdx.x) tensors += half;
        count -= half;
    }
    return *tensors;
}

// Elements i, i + 1, ... of `source`, with zeros in place of those that it lacks.
template <class T> __device__ Vector<T> load(const T* source, long long i, long long size) {
    if (i >= 0 && i + Vector<T>::Size <= size && size_t(source + i) % sizeof(uint4) == 0)
        return {*reinterpret_cast<const uint4*>(source + i)};
    Vector<T> vector;
    for (int j = 0; j < Vector<T>::Size; ++j) vector.items[j] = i + j >= 0 && i + j < size ? source[i + j] : 0;
    return vector;
}

template <class T> __device__ void store(T* output, long long i, long long size, Vector<T> vector) {
    if (i >= 0 && i + Vector<T>::Size <= size)
        __stcs(reinterpret_cast<uint4*>(output + i), vector.whole);  // a plain store can get split into four
    else
        for (int j = 0; j < Vector<T>::Size; ++j)
            if (i + j >= 0 && i + j < size) output[i + j] = vector.items[j];
}

// Each thread fills `Vectors` aligned vectors of the output, so a tensor's first and last may be partial.
// T is an unsigned integer as wide as the elements, and `output` is aligned to 16 bytes.
template <class T, int Vectors>
__global__ void copy_and_fill(const T* __restrict__ source, T* __restrict__ output, const Tensor* tensors, int count) {
    Tensor tensor = tensor_of_block(tensors, count);
    long long first = (blockIdx.x - tensor.first_block) * Vectors * blockDim.x + threadIdx.x;
    for (int step = 0; step < Vectors; ++step) {
        long long i = (first + step * blockDim.x) * Vector<T>::Size - tensor.output_offset % Vector<T>::Size;
        Vector<T> vector = load(source + tensor.source_offset, i, tensor.copied);
        store(output + tensor.output_offset, i, tensor.output_size, vector);
    }
}
