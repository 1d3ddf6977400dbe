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

// A vector's place in a tensor of `size` elements. It may stick out at either end.
template <class T> struct Window {
    long long first, size;

    __device__ bool has(int j) const { return first + j >= 0 && first + j < size; }
    __device__ bool is_whole() const { return has(0) && has(Vector<T>::Size - 1); }

    // Elements outside the tensor read as zeros.
    __device__ Vector<T> load(const T* tensor) const {
        const T* items = tensor + first;
        if (is_whole() && size_t(items) % sizeof(uint4) == 0) return {*reinterpret_cast<const uint4*>(items)};
        Vector<T> vector;
        for (int j = 0; j < Vector<T>::Size; ++j) vector.items[j] = has(j) ? items[j] : 0;
        return vector;
    }

    __device__ void store(T* tensor, Vector<T> vector) const {
        T* items = tensor + first;
        // The compiler may split a plain 16-byte store to share code with the loop; it cannot split __stcs.
        if (is_whole()) return __stcs(reinterpret_cast<uint4*>(items), vector.whole);
        for (int j = 0; j < Vector<T>::Size; ++j)
            if (has(j)) items[j] = vector.items[j];
    }
};

// Each thread fills `Vectors` aligned vectors of the output, so a tensor's first and last may be partial.
// T is an unsigned integer as wide as the elements, and `output` is aligned to 16 bytes.
template <class T, int Vectors>
__global__ void copy_and_fill(const T* __restrict__ source, T* __restrict__ output, const Tensor* tensors, int count) {
    Tensor tensor = tensor_of_block(tensors, count);
    long long first = (blockIdx.x - tensor.first_block) * Vectors * blockDim.x + threadIdx.x;
    for (int step = 0; step < Vectors; ++step) {
        long long i = (first + step * blockDim.x) * Vector<T>::Size - tensor.output_offset % Vector<T>::Size;
        Vector<T> vector = Window<T>{i, tensor.copied}.load(source + tensor.source_offset);
        Window<T>{i, tensor.output_size}.store(output + tensor.output_offset, vector);
    }
}

// `tensors` is the table on the device, and `last` a copy of its last row. Elements are `width` bytes wide.
cudaError_t pad_tensors(const void* source, void* output, int width, const Tensor* tensors, int count, Tensor last,
                        cudaStream_t stream) {
    constexpr int Threads = 256, Vectors = 4;
    int vector = sizeof(uint4) / width, each = Threads * Vectors * vector;
    long long blocks = last.first_block;
    if (last.output_size) blocks += (last.output_offset % vector + last.output_size + each - 1) / each;
    if (!blocks) return cudaSuccess;
    auto launch = [&](auto element) {
        using T = decltype(element);
        copy_and_fill<T, Vectors><<<blocks, Threads, 0, stream>>>((const T*)source, (T*)output, tensors, count);
        return cudaGetLastError();
    };
    if (width == 4) return launch(0u);
    return width == 2 ? launch((unsigned short)0) : launch((unsigned char)0);
}
