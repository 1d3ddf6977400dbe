// Small programs in one binary, chosen by its argument. Those named _ok are right, on a card too.
#include <cublas_v2.h>
#include <cuda.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call) \
    if (cudaError_t status = (call)) printf("%s: %s\n", #call, cudaGetErrorName(status)), exit(3)

constexpr int N = 64;
using Ints = std::vector<int>;

__global__ void add(int* x, int n, int amount) {
    if (threadIdx.x < n) x[threadIdx.x] += amount;
}
__global__ void count_up(int* x) { x[threadIdx.x] = threadIdx.x; }
__global__ void accumulate(int* total, const int* x) { total[threadIdx.x] += x[threadIdx.x]; }
__global__ void reverse(int* x, bool waits) {
    __shared__ int tile[N];
    tile[threadIdx.x] = x[threadIdx.x];
    if (waits) __syncthreads();
    x[threadIdx.x] = tile[N - 1 - threadIdx.x];
}
__global__ void local_overrun(int* x, int at) {
    int own[4] = {};
    own[at] = 1;
    x[threadIdx.x] += own[0];
}
__global__ void architecture(int* x) {
#ifdef __CUDA_ARCH__
    *x = __CUDA_ARCH__;
#endif
}
__global__ void slow(int* x) {
    for (int i = 0; i < 100000; ++i) atomicAdd(x, 1);
}
__managed__ int managed;
__global__ void bump() { ++managed; }
__global__ void speak() { printf("from the card\n"); }

int* upload(const Ints& host) {
    int* device;
    CHECK(cudaMalloc(&device, host.size() * sizeof(int)));
    CHECK(cudaMemcpy(device, host.data(), host.size() * sizeof(int), cudaMemcpyHostToDevice));
    return device;
}
template <class T> std::vector<T> download(const T* device, int count = N) {
    std::vector<T> host(count);
    CHECK(cudaMemcpy(host.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
    return host;
}

bool reversed(bool waits) {
    int* x = upload(Ints(N));
    count_up<<<1, N>>>(x);
    reverse<<<1, N>>>(x, waits);
    return download(x)[N - 1] == 0;
}

bool pinned(bool waits) {
    int *x = upload(Ints(N, 4)), *host;
    CHECK(cudaMallocHost(&host, N * sizeof(int)));
    CHECK(cudaMemcpyAsync(host, x, N * sizeof(int), cudaMemcpyDeviceToHost));
    if (waits) CHECK(cudaStreamSynchronize(0));
    return host[1] == 4;
}

bool captured(bool is_ordered, bool joins = true) {
    int *a = upload(Ints(N, 1)), *b = upload(Ints(N));
    cudaStream_t first, second;
    cudaEvent_t event;
    cudaStreamCreate(&first), cudaStreamCreate(&second), cudaEventCreate(&event);
    auto order = [&](cudaStream_t earlier, cudaStream_t later) {
        cudaEventRecord(event, earlier), cudaStreamWaitEvent(later, event);
    };
    CHECK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    order(first, second);
    add<<<1, N, 0, first>>>(a, N, 1);
    add<<<1, N, 0, second>>>(b, N, 10);
    if (is_ordered) order(first, second);
    accumulate<<<1, N, 0, second>>>(b, a);
    if (joins) order(second, first);
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CHECK(cudaStreamEndCapture(first, &graph));
    const bool has_waited = download(a)[0] == 1;
    CHECK(cudaGraphInstantiate(&ready, graph));
    cudaGraphLaunch(ready, first), cudaGraphLaunch(ready, first);
    return has_waited && download(b)[0] == 25;
}

bool built_by_hand() {
    int *x = upload(Ints(N)), n = N, amount = 2, calls = 0;
    void* arguments[] = {&x, &n, &amount};
    cudaGraph_t graph;
    cudaGraphNode_t fill, kernel, host;
    cudaGraphExec_t ready;
    const cudaMemsetParams filling = {x, 0, 5, 4, N, 1};
    const cudaKernelNodeParams launch = {(void*)add, dim3(1), dim3(N), 0, arguments, nullptr};
    const cudaHostNodeParams call = {[](void* count) { ++*static_cast<int*>(count); }, &calls};
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &filling));
    CHECK(cudaGraphAddKernelNode(&kernel, graph, &fill, 1, &launch));
    CHECK(cudaGraphAddHostNode(&host, graph, &kernel, 1, &call));
    CHECK(cudaGraphInstantiate(&ready, graph));
    CHECK(cudaGraphLaunch(ready, 0));
    const int first = download(x)[3];
    amount = 4;
    CHECK(cudaGraphExecKernelNodeSetParams(ready, kernel, &launch));
    CHECK(cudaGraphLaunch(ready, 0));
    return first == 7 && download(x)[3] == 9 && calls == 2;
}

__global__ void fetch(float* out, cudaTextureObject_t clamped, cudaTextureObject_t wrapped, cudaTextureObject_t flat) {
    out[0] = tex2D<float>(clamped, 1.5f, 1.5f), out[1] = tex2D<float>(clamped, -3, 9);
    out[2] = tex2D<float>(wrapped, 0.5f, 0.5f), out[3] = tex2D<float>(wrapped, 1.125f, 1.25f);
    out[4] = tex2D<float>(wrapped, 0, 0.25f), out[5] = tex2D<float>(wrapped, 0.2f, 0.25f);
    out[6] = tex1Dfetch<float4>(flat, 0).z, out[7] = tex1Dfetch<float4>(flat, 100).x;
}

bool textures() {
    const float texels[] = {0, 1, 2, 3, 10, 11, 12, 13};
    const auto format = cudaCreateChannelDesc<float>();
    cudaResourceDesc array = {cudaResourceTypeArray}, linear = {cudaResourceTypeLinear};
    CHECK(cudaMallocArray(&array.res.array.array, &format, 4, 2));
    CHECK(cudaMemcpy2DToArray(array.res.array.array, 0, 0, texels, 16, 16, 2, cudaMemcpyHostToDevice));
    linear.res.linear = {upload({0x00ff0000, 0}), cudaCreateChannelDesc<uchar4>(), 8};
    cudaTextureDesc nearest = {{cudaAddressModeClamp, cudaAddressModeClamp}}, smooth = {}, scaled = {};
    smooth.filterMode = cudaFilterModeLinear, smooth.normalizedCoords = true;
    scaled.readMode = cudaReadModeNormalizedFloat;
    cudaTextureObject_t clamped, wrapped, flat;
    CHECK(cudaCreateTextureObject(&clamped, &array, &nearest, nullptr));
    CHECK(cudaCreateTextureObject(&wrapped, &array, &smooth, nullptr));
    CHECK(cudaCreateTextureObject(&flat, &linear, &scaled, nullptr));
    auto* out = reinterpret_cast<float*>(upload(Ints(8)));
    fetch<<<1, 1>>>(out, clamped, wrapped, flat);
    for (float each : download(out, 8)) printf("%g ", each);
    return download(out, 8) == std::vector<float>{11, 10, 6.5, 0, 1.5, 77 / 256.f, 1, 0};
}

bool threads() {
    int* x[4];
    std::vector<std::thread> running;
    for (int i = 0; i < 4; ++i)
        running.emplace_back([&, i] {
            x[i] = upload(Ints(N));
            for (int turn = 0; turn < 5; ++turn) add<<<1, 16 * (i + 1)>>>(x[i], N, 1);
        });
    for (auto& each : running) each.join();
    return download(x[0])[16] == 0 && download(x[3])[N - 1] == 5;
}

bool pool() {
    cudaMemPool_t own;
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned};
    properties.location.type = cudaMemLocationTypeDevice;
    int* x;
    CHECK(cudaMemPoolCreate(&own, &properties));
    CHECK(cudaMallocFromPoolAsync(&x, N * sizeof(int), own, 0));
    count_up<<<1, N>>>(x);
    return download(x)[5] == 5 && !cudaFreeAsync(x, 0);
}

bool half_written() {
    int* x;
    cudaMalloc(&x, N * sizeof(int));
    count_up<<<1, N / 2>>>(x);
    return download(x)[N - 1] == N - 1;
}

const std::map<std::string, bool (*)()> kScenes = {
    {"barrier_ok", [] { return reversed(true); }},
    {"barrier", [] { return reversed(false); }},
    {"pinned_ok", [] { return pinned(true); }},
    {"pinned", [] { return pinned(false); }},
    {"graph_ok", [] { return captured(true); }},
    {"graph_race", [] { return captured(false); }},
    {"graph_unjoined", [] { return captured(true, false); }},
    {"nodes_ok", built_by_hand},
    {"textures_ok", textures},
    {"threads_ok", threads},
    {"pool_ok", pool},
    {"unwritten", half_written},
    {"managed_ok", [] { return managed = 4, bump<<<1, 1>>>(), cudaDeviceSynchronize(), managed == 5; }},
    {"printf_ok", [] { return puts("first"), speak<<<1, 1>>>(), !cudaDeviceSynchronize(); }},
    {"exit_ok", [] { return puts("PASSED"), add<<<1, N>>>(upload(Ints(N)), N, 1), exit(0), false; }},
    {"architecture_ok", [] { int* x = upload({0}); return architecture<<<1, 1>>>(x), download(x, 1)[0] == 900; }},
    {"overrun", [] { return add<<<1, N>>>(upload(Ints(N - 1)), N, 1), true; }},
    {"local", [] { return local_overrun<<<1, N>>>(upload(Ints(N)), 4), true; }},
    {"dereference", [] { return *upload({7}) == 7; }},
    {"slow", [] { return slow<<<10000, 256>>>(upload({0})), !cudaDeviceSynchronize(); }},
    {"cublas", [] { cublasHandle_t handle; return cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS; }},
    {"driver", [] { return !cuInit(0); }},
};

int main(int, char** words) {
    const bool is_right = kScenes.at(words[1])();
    puts(is_right ? "PASSED" : "FAILED");
    return is_right ? 0 : 7;
}
