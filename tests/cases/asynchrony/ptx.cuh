#pragma once

#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

__device__ inline unsigned address(const void* shared) { return __cvta_generic_to_shared(shared); }
__device__ inline void proxy_fence() { PTX("fence.proxy.async;" ::); }
__device__ inline void sync_cluster() { PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::); }

__device__ inline void prepare(unsigned long long* barrier) {
    if (!threadIdx.x) PTX("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address(barrier)));
    proxy_fence();
    __syncthreads();
}

__device__ inline void expect(unsigned long long* barrier, int bytes) {
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address(barrier)), "r"(bytes));
}

__device__ inline void await(unsigned long long* barrier, int parity) {
    PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
        ::"r"(address(barrier)), "r"(parity));
}
