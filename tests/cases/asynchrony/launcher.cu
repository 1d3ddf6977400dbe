#include <cuda.h>
#include <cudaTypedefs.h>

#include "ptx.cuh"

// Each block of a cluster of two takes 8 of the 16 rows, with their 16-byte pieces swizzled.
__global__ void load_box(const __grid_constant__ CUtensorMap map, int* y) {
    __shared__ __align__(1024) int tile[8][32];
    __shared__ unsigned long long barrier;
    int top = 8 * __clusterRelativeBlockRank();
    prepare(&barrier);
    if (!threadIdx.x) {
        expect(&barrier, sizeof tile);
        PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2}], [%3];"
            ::"r"(address(tile)), "l"(&map), "r"(top), "r"(address(&barrier)));
    }
    await(&barrier, 0);
    for (int row = 0; row < 8; ++row) y[32 * (top + row) + threadIdx.x] = tile[row][threadIdx.x ^ 4 * row];
}

int copy(int* x, int* y, bool by_name) {
    PFN_cuTensorMapEncodeTiled_v12000 encode = nullptr;
    if (by_name) cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault);
    CUtensorMap map;
    cuuint64_t extents[] = {32, 16}, strides[] = {128};
    cuuint32_t box[] = {32, 8}, steps[] = {1, 1};
#define ENCODE(function)                                                                                            \
    function(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, x, extents, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, \
             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
    if (CUresult status = by_name ? ENCODE(encode) : ENCODE(cuTensorMapEncodeTiled)) return status;
    cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config{2, 32, 0, nullptr, &cluster, 1};
    return cudaLaunchKernelEx(&config, load_box, map, y);
}
