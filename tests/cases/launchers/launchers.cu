// One launcher that doubles n floats, in many right and wrong ways. suite.py reads the names of the ways.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <vector>

enum class Way {
    plain, workspace, leak, side_stream, pinned, from_the_host, constant, large_shared, ordered_free, cached,
    floored_grid, empty_grid, tall_grid, large_block, shared_not_asked_for, workspace_unset, workspace_too_small,
    use_after_free, double_free, error_returned, exception, exit, crash, failed_assert, device_memory_on_the_host,
    not_forked, not_waited_for, shared_unset, not_joined, copy_too_long, graph, cublas, undefined,
};

extern "C" int cublasCreate_v2(void**);
void defined_nowhere();

__constant__ float factor;

__global__ void scale(const float* in, float* out, int n, float by) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * (by ? by : factor);
}

__global__ void add(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] += in[i];
}

__global__ void through_shared(const float* in, float* out, int n, bool clears) {
    extern __shared__ float staged[];
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        if (clears) staged[i] = 0;
        out[i] = staged[i] + 2 * in[i];
    }
}

namespace doubling {

static void by_workspace(Way way, const float* in, float* out, int n, int blocks, cudaStream_t stream) {
    float* work;
    if (way == Way::ordered_free) cudaMallocAsync(&work, n * sizeof(float), stream);
    else cudaMalloc(&work, (n - (way == Way::workspace_too_small)) * sizeof(float));
    if (way != Way::workspace_unset && way != Way::workspace_too_small)
        cudaMemsetAsync(work, 0, n * sizeof(float), stream);
    add<<<blocks, 64, 0, stream>>>(in, work, n);
    if (way == Way::use_after_free || way == Way::double_free) cudaFree(work);
    if (way != Way::double_free) scale<<<blocks, 64, 0, stream>>>(work, out, n, 2);
    if (way == Way::ordered_free) cudaFreeAsync(work, stream);
    else if (way != Way::leak && way != Way::use_after_free) cudaFree(work);
}

static void by_side_stream(Way way, const float* in, float* out, int n, int blocks, cudaStream_t stream) {
    cudaStream_t side;
    cudaEvent_t event;
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking), cudaEventCreate(&event);
    scale<<<blocks, 64, 0, stream>>>(in, out, n, 1);
    cudaEventRecord(event, stream);
    if (way != Way::not_forked) cudaStreamWaitEvent(side, event);
    add<<<blocks, 64, 0, side>>>(in, out, n);
    cudaEventRecord(event, side);
    if (way != Way::not_joined) cudaStreamWaitEvent(stream, event);
    cudaStreamDestroy(side), cudaEventDestroy(event);
}

static void by_pinned(Way way, const float* in, float* out, int n, cudaStream_t stream) {
    float* host;
    cudaMallocHost(&host, n * sizeof(float));
    cudaMemcpyAsync(host, in, n * sizeof(float), cudaMemcpyDeviceToHost, stream);
    if (way != Way::not_waited_for) cudaStreamSynchronize(stream);
    std::vector<float> doubled(host, host + n);
    for (float& each : doubled) each *= 2;
    cudaMemcpyAsync(out, doubled.data(), n * sizeof(float), cudaMemcpyHostToDevice, stream);
    cudaFreeHost(host);
}

cudaError_t run(Way way, const float* in, float* out, int n, cudaStream_t stream) {
    static int calls;
    int blocks = (n + 63) / 64;
    float two = 2;
    std::vector<float> host(n + 1);
    switch (way) {
        case Way::plain: scale<<<blocks, 64, 0, stream>>>(in, out, n, 2); break;
        case Way::cached: scale<<<blocks, 64, 0, stream>>>(in, out, n, 2 + calls++); break;
        case Way::floored_grid: scale<<<n / 64, 64, 0, stream>>>(in, out, n, 2); break;
        case Way::empty_grid: scale<<<n / 1000, 64, 0, stream>>>(in, out, n, 2); break;
        case Way::tall_grid: scale<<<dim3(blocks, 65536), 64, 0, stream>>>(in, out, n, 2); break;
        case Way::large_block: scale<<<1, dim3(64, 32), 0, stream>>>(in, out, n, 2); break;
        case Way::constant:
            cudaMemcpyToSymbolAsync(factor, &two, sizeof two, 0, cudaMemcpyHostToDevice, stream);
            scale<<<blocks, 64, 0, stream>>>(in, out, n, 0);
            break;
        case Way::large_shared:
            cudaFuncSetAttribute(through_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10);
        case Way::shared_not_asked_for: through_shared<<<1, 64, 64 << 10, stream>>>(in, out, n, true); break;
        case Way::shared_unset: through_shared<<<1, 64, 4 * n, stream>>>(in, out, n, false); break;
        case Way::from_the_host:
        case Way::copy_too_long:
            cudaMemcpy(host.data(), in, (n + (way == Way::copy_too_long)) * sizeof(float), cudaMemcpyDeviceToHost);
            for (float& each : host) each *= 2;
            return cudaMemcpyAsync(out, host.data(), n * sizeof(float), cudaMemcpyHostToDevice, stream);
        case Way::side_stream:
        case Way::not_forked:
        case Way::not_joined: by_side_stream(way, in, out, n, blocks, stream); break;
        case Way::pinned: case Way::not_waited_for: by_pinned(way, in, out, n, stream); break;
        case Way::error_returned: return cudaErrorNotSupported;
        case Way::exception: throw std::invalid_argument("n must be a multiple of 8");
        case Way::exit: std::printf("giving up\n"), std::exit(3);
        case Way::crash: *reinterpret_cast<volatile int*>(size_t(n)) = 1; break;
        case Way::failed_assert: assert(n % 8 == 0); break;
        case Way::device_memory_on_the_host: return cudaError_t(in[0] > 1e9f);
        case Way::graph: return cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        case Way::cublas: return cudaError_t(cublasCreate_v2(nullptr));
        case Way::undefined: defined_nowhere(); break;
        default: by_workspace(way, in, out, n, blocks, stream);
    }
    return cudaSuccess;
}

}  // namespace doubling
