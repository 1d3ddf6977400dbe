// What extensions call of PyTorch's CUDA libraries, answered by the device that goldenkit has given PyTorch.
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

extern "C" int gk_closed(const char* name);

namespace {

const c10::Device kCard(c10::kCUDA, 0);
const c10::impl::DeviceGuardImplInterface& guard() { return *c10::impl::getDeviceGuardImpl(c10::kCUDA); }

c10::Device the_card(c10::DeviceIndex index) {
    TORCH_CHECK(index <= 0, "CUDA error: invalid device ordinal");
    return kCard;
}

[[noreturn]] void refuse(const char* name) {
    gk_closed(name);
    TORCH_CHECK(false, "KernelError: sim lacks ", name);
}

}  // namespace

namespace c10::cuda {

DeviceIndex device_count() noexcept { return 1; }
DeviceIndex device_count_ensure_non_zero() { return 1; }
DeviceIndex current_device() { return 0; }
void set_device(DeviceIndex device, bool) { the_card(device); }
void device_synchronize() { C10_CUDA_CHECK(cudaDeviceSynchronize()); }
void warn_or_error_on_sync() {}
cudaError_t GetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t GetDevice(DeviceIndex* device) { return *device = 0, cudaSuccess; }
cudaError_t SetDevice(DeviceIndex device, bool) { return device ? cudaErrorInvalidDevice : cudaSuccess; }
cudaError_t MaybeSetDevice(DeviceIndex device) { return SetDevice(device); }
DeviceIndex ExchangeDevice(DeviceIndex device) { return the_card(device).index(); }
DeviceIndex MaybeExchangeDevice(DeviceIndex device) { return the_card(device).index(); }
void SetTargetDevice() {}
bool hasPrimaryContext(DeviceIndex) { return true; }
const char* get_cuda_check_suffix() noexcept { return ""; }

void c10_cuda_check_implementation(int32_t status, const char* file, const char*, uint32_t line, bool) {
    if (!status) return;
    cudaGetLastError();
    TORCH_CHECK(false, "CUDA error: ", cudaGetErrorString(cudaError_t(status)), ", at ", file, ":", line);
}

// A stream's id is its handle in sim's runtime.
cudaStream_t CUDAStream::stream() const { return reinterpret_cast<cudaStream_t>(id()); }
CUDAStream getCurrentCUDAStream(DeviceIndex device) { return CUDAStream(guard().getStream(the_card(device))); }
CUDAStream getDefaultCUDAStream(DeviceIndex device) { return CUDAStream(guard().getDefaultStream(the_card(device))); }
CUDAStream getStreamFromPool(int, DeviceIndex device) { return CUDAStream(guard().getNewStream(the_card(device), 0)); }
CUDAStream getStreamFromPool(bool, DeviceIndex device) { return getStreamFromPool(0, device); }
CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex device) {
    return CUDAStream(Stream(Stream::UNSAFE, the_card(device), StreamId(stream)));
}
void setCurrentCUDAStream(CUDAStream stream) { guard().exchangeStream(stream); }
std::ostream& operator<<(std::ostream& out, const CUDAStream& stream) { return out << stream.unwrap(); }

namespace CUDACachingAllocator {
namespace {

struct Refusing : CUDAAllocator {
#include "refused.h"
};

struct Allocating final : Refusing {
    static Allocator& card() { return *GetAllocator(kCUDA); }
    DataPtr allocate(size_t size) override { return card().allocate(size); }
    DeleterFnPtr raw_deleter() const override { return card().raw_deleter(); }
    void copy_data(void* to, const void* from, size_t size) const override { card().copy_data(to, from, size); }
    void* raw_alloc(size_t size) override { return card().raw_allocate(size); }
    void* raw_alloc_with_stream(size_t size, cudaStream_t) override { return raw_alloc(size); }
    void raw_delete(void* data) override { card().raw_deallocate(data); }
    bool initialized() override { return true; }
    // No address is used again while streams are watched, and no freed memory is kept.
    using CUDAAllocator::recordStream;
    void recordStream(const DataPtr&, CUDAStream) override {}
    void emptyCache(MempoolId_t) override {}
};

}  // namespace

std::atomic<CUDAAllocator*> allocator{new Allocating};

}  // namespace CUDACachingAllocator
}  // namespace c10::cuda

namespace at {

// The generator is no CUDAGeneratorImpl, so these use only what every generator has.
DeviceType CUDAGeneratorImpl::device_type() { return kCUDA; }

std::pair<uint64_t, uint64_t> CUDAGeneratorImpl::philox_engine_inputs(uint64_t increment) {
    c10::GeneratorImpl* volatile generator = this;
    const uint64_t offset = generator->get_offset();
    generator->set_offset(offset + (increment + 3) / 4 * 4);
    return {generator->current_seed(), offset};
}

PhiloxCudaState CUDAGeneratorImpl::philox_cuda_state(uint64_t increment) {
    const auto [seed, offset] = philox_engine_inputs(increment);
    return PhiloxCudaState(seed, offset);
}

namespace cuda {

const Generator& detail::getDefaultCUDAGenerator(DeviceIndex) {
    return at::detail::getCUDAHooks().getDefaultGenerator(0);
}
c10::Allocator* getCUDADeviceAllocator() { return c10::GetAllocator(kCUDA); }
int warp_size() { return 32; }
cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(0); }

cudaDeviceProp* getDeviceProperties(c10::DeviceIndex device) {
    static cudaDeviceProp properties;
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, the_card(device).index()));
    return &properties;
}

}  // namespace cuda
}  // namespace at

// PyTorch's versions differ in whether they declare these, and how, so they are defined by their symbols.
#define BY_SYMBOL(result, name, parameters, symbol)    \
    extern "C" result name parameters __asm__(symbol); \
    extern "C" result name parameters
#define OF_A_CLOSED_LIBRARY(name, symbol, library) \
    BY_SYMBOL(void, name, (), "_ZN2at4cuda" symbol) { refuse(library); }
OF_A_CLOSED_LIBRARY(gk_blas, "24getCurrentCUDABlasHandleEv", "cublasCreate")
OF_A_CLOSED_LIBRARY(gk_blas_set_up, "24getCurrentCUDABlasHandleEb", "cublasCreate")
OF_A_CLOSED_LIBRARY(gk_blas_lt, "26getCurrentCUDABlasLtHandleEv", "cublasLtCreate")
OF_A_CLOSED_LIBRARY(gk_sparse, "26getCurrentCUDASparseHandleEv", "cusparseCreate")
OF_A_CLOSED_LIBRARY(gk_solver, "28getCurrentCUDASolverDnHandleEv", "cusolverDnCreate")
OF_A_CLOSED_LIBRARY(gk_blas_error, "4blas19_cublasGetErrorEnumEi", "cublasGetStatusName")
BY_SYMBOL(bool, gk_query, (const c10::cuda::CUDAStream* self), "_ZNK3c104cuda10CUDAStream5queryEv") {
    return guard().queryStream(*self);
}
BY_SYMBOL(void, gk_synchronize, (const c10::cuda::CUDAStream* self), "_ZNK3c104cuda10CUDAStream11synchronizeEv") {
    guard().synchronizeStream(*self);
}
