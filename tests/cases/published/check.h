#ifndef CHECK_H
#define CHECK_H

#include <cuda_runtime.h>

#include <iostream>
#include <stdexcept>
#include <string>

#define CHECK_CUDA(call)                                                         \
    do {                                                                         \
        cudaError_t status = (call);                                             \
        if (status != cudaSuccess) fail(status, __FILE__, __LINE__);             \
    } while (0)

[[noreturn]] inline void fail(cudaError_t status, const char* file, int line) {
    throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": " + cudaGetErrorString(status));
}

#define HOST_DEVICE __host__ __device__ __forceinline__

HOST_DEVICE constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

template <class T> class DeviceArray {
public:
    explicit DeviceArray(size_t count) : count_{count} { CHECK_CUDA(cudaMalloc(&data_, count * sizeof(T))); }
    ~DeviceArray() { cudaFree(data_); }
    T* get() const { return data_; }

private:
    T* data_ = nullptr;
    size_t count_;
};

#endif
