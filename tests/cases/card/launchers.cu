// Each function leaves twice x in y, of 256 floats, unless `bug` is set.
#include <cstring>

constexpr int kBytes = 256 * sizeof(float);

__global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }

template <class Body> cudaError_t on_a_side_stream(Body body) {
    cudaStream_t side;
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    body(side);
    cudaDeviceSynchronize();
    cudaStreamDestroy(side);
    return cudaGetLastError();
}

cudaError_t staged_copy(const float* x, float* y, int bug) {
    float host[256];
    cudaMemcpy(host, x, kBytes, cudaMemcpyDeviceToHost);
    cudaMemcpy(y, host, kBytes, cudaMemcpyHostToDevice);
    if (!bug) cudaDeviceSynchronize();
    return on_a_side_stream([&](cudaStream_t side) { twice<<<1, 256, 0, side>>>(y, y); });
}

cudaError_t query(const float* x, float* y, int bug) {
    float *pinned, host[256];
    cudaMallocHost(&pinned, kBytes);
    twice<<<1, 256>>>(x, pinned);
    while (cudaStreamQuery(nullptr) == cudaErrorNotReady && !bug) {}
    std::memcpy(host, pinned, kBytes);
    cudaMemcpy(y, host, kBytes, cudaMemcpyHostToDevice);
    return cudaFreeHost(pinned);
}

cudaError_t pool(const float* x, float* y, int bug) {
    return on_a_side_stream([&](cudaStream_t side) {
        float* work;
        cudaMallocAsync(&work, kBytes, bug ? nullptr : side);
        twice<<<1, 256, 0, side>>>(x, work);
        cudaMemcpyAsync(y, work, kBytes, cudaMemcpyDeviceToDevice, side);
        cudaFreeAsync(work, side);
    });
}

cudaError_t overlapping_copy(const float* x, float* y, int bug) {
    float* work;
    cudaMalloc(&work, 2 * kBytes);
    float* start = work + (bug ? 100 : 256);
    twice<<<1, 256>>>(x, start);
    cudaMemcpy(work, start, kBytes, cudaMemcpyDeviceToDevice);
    cudaMemcpy(y, work, kBytes, cudaMemcpyDeviceToDevice);
    return cudaFree(work);
}

cudaError_t last_error(const float* x, float* y, int bug) {
    cudaSetDevice(bug ? 99 : 0);
    twice<<<1, 256>>>(x, y);
    return cudaGetLastError();
}

cudaError_t wrong_free(const float* x, float* y, int bug) {
    float* pinned;
    cudaMallocHost(&pinned, kBytes);
    twice<<<1, 256>>>(x, y);
    return bug ? cudaFree(pinned) : cudaFreeHost(pinned);
}

cudaError_t large_cluster(const float* x, float* y, int bug) {
    if (!bug) cudaFuncSetAttribute(twice, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {16, 1, 1};
    cudaLaunchConfig_t configuration{16, 256, 0, nullptr, &cluster, 1};
    return cudaLaunchKernelEx(&configuration, twice, x, y);
}

cudaError_t pinned_fill(const float* x, float* y, int) {
    float *pinned, host[256];
    cudaMallocHost(&pinned, kBytes);
    cudaMemcpy(host, x, kBytes, cudaMemcpyDeviceToHost);
    cudaMemset(pinned, 0, kBytes);
    std::memcpy(pinned, host, kBytes);
    twice<<<1, 256>>>(pinned, y);
    cudaDeviceSynchronize();
    return cudaFreeHost(pinned);
}

cudaError_t managed_pointer(const float* x, float* y, int) {
    float* managed;
    cudaPointerAttributes found;
    cudaMallocManaged(&managed, kBytes);
    cudaPointerGetAttributes(&found, managed);
    if (found.type == cudaMemoryTypeManaged) twice<<<1, 256>>>(x, y);
    return cudaFree(managed);
}

__global__ void through_the_heap(const float* x, float* y) {
    float* work = static_cast<float*>(malloc(12 << 20));
    for (int i = 0; work && i < 256; ++i) y[i] = 2 * (work[i] = x[i]);
    free(work);
}
cudaError_t heap_limit(const float* x, float* y, int bug) {
    size_t limit;
    cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize);
    if (!bug && limit < 64 << 20) cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20);
    through_the_heap<<<1, 1>>>(x, y);
    return cudaGetLastError();
}
