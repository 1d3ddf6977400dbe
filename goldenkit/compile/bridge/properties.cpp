// What the runtime says of the simulated card, an H100. It is compiled against the headers that the launcher uses.
#include <cuda_runtime_api.h>

#include <cstring>

extern "C" cudaError_t gk_unknown_attribute(int attribute);

#define BOTH(X)                                                                                              \
    X(major, ComputeCapabilityMajor, 9) X(minor, ComputeCapabilityMinor, 0) X(warpSize, WarpSize, 32)        \
    X(multiProcessorCount, MultiProcessorCount, 132) X(maxThreadsPerBlock, MaxThreadsPerBlock, 1024)         \
    X(maxThreadsDim[0], MaxBlockDimX, 1024) X(maxThreadsDim[1], MaxBlockDimY, 1024)                          \
    X(maxThreadsDim[2], MaxBlockDimZ, 64) X(maxGridSize[0], MaxGridDimX, 2147483647)                         \
    X(maxGridSize[1], MaxGridDimY, 65535) X(maxGridSize[2], MaxGridDimZ, 65535)                              \
    X(sharedMemPerBlock, MaxSharedMemoryPerBlock, 48 << 10) X(totalConstMem, TotalConstantMemory, 64 << 10)  \
    X(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, 227 << 10)                                       \
    X(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 228 << 10)                               \
    X(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock, 1 << 10)                                      \
    X(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 2048)                                        \
    X(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 32) X(l2CacheSize, L2CacheSize, 50 << 20)      \
    X(regsPerBlock, MaxRegistersPerBlock, 65536) X(regsPerMultiprocessor, MaxRegistersPerMultiprocessor, 65536) \
    X(memoryBusWidth, GlobalMemoryBusWidth, 5120) X(textureAlignment, TextureAlignment, 512)                 \
    X(concurrentKernels, ConcurrentKernels, 1) X(asyncEngineCount, AsyncEngineCount, 3)                      \
    X(unifiedAddressing, UnifiedAddressing, 1) X(canMapHostMemory, CanMapHostMemory, 1)                      \
    X(managedMemory, ManagedMemory, 1) X(concurrentManagedAccess, ConcurrentManagedAccess, 1)                \
    X(cooperativeLaunch, CooperativeLaunch, 1) X(memoryPoolsSupported, MemoryPoolsSupported, 1)              \
    X(clusterLaunch, ClusterLaunch, 1) X(integrated, Integrated, 0) X(ECCEnabled, EccEnabled, 1)             \
    X(texturePitchAlignment, TexturePitchAlignment, 32) X(memPitch, MaxPitch, 2147483647)                    \
    X(maxTexture1D, MaxTexture1DWidth, 131072) X(maxTexture2D[0], MaxTexture2DWidth, 131072)                 \
    X(maxTexture2D[1], MaxTexture2DHeight, 65536) X(streamPrioritiesSupported, StreamPrioritiesSupported, 1) \
    X(computePreemptionSupported, ComputePreemptionSupported, 1) X(tccDriver, TccDriver, 0)                  \
    X(pageableMemoryAccess, PageableMemoryAccess, 0) X(isMultiGpuBoard, IsMultiGpuBoard, 0)                  \
    X(hostRegisterSupported, HostRegisterSupported, 1) X(pciBusID, PciBusId, 0) X(pciDeviceID, PciDeviceId, 0) \
    X(persistingL2CacheMaxSize, MaxPersistingL2CacheSize, 30 << 20) X(pciDomainID, PciDomainId, 0)           \
    X(accessPolicyMaxWindowSize, MaxAccessPolicyWindowSize, 128 << 20)

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    *properties = {};
    std::strcpy(properties->name, "NVIDIA H100 (simulated)");
    properties->totalGlobalMem = size_t(80) << 30;
#define SET(field, attribute, value) properties->field = value;
    BOTH(SET)
    return device ? cudaErrorInvalidDevice : cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* answer, cudaDeviceAttr wanted, int device) {
    if (device) return cudaErrorInvalidDevice;
#define GET(field, attribute, value) if (wanted == cudaDevAttr##attribute) return *answer = value, cudaSuccess;
    BOTH(GET) GET(, ClockRate, 1980000) GET(, MemoryClockRate, 2619000) GET(, ComputeMode, 0)
    GET(, KernelExecTimeout, 0) GET(, GpuOverlap, 1)
    return gk_unknown_attribute(wanted);
}

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}
