// The kernel around a batch of checks of tensor cores and asynchronous copies. Its blocks are in clusters of two.
using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 kThreads = 128, kWords = 32, kTileWords = 2 * kWords * kThreads;

template <int bits> struct Sized { using Type = unsigned short; };
template <> struct Sized<32> { using Type = u32; };
template <> struct Sized<64> { using Type = u64; };
template <int bits> using Register = typename Sized<bits>::Type;

struct Maps { alignas(64) unsigned char bytes[26][128]; };

// A thread's results, folded into kWords words. They start as zeros.
struct Results {
    u32 *words, count;
};
__device__ __forceinline__ void keep(Results& r, u32 value) {
    u32& word = r.words[r.count++ % kWords * kThreads];
    word = r.count > kWords ? word * 3 + value : value;
}
__device__ __forceinline__ void keep(Results& r, unsigned short value) { keep(r, u32(value)); }
__device__ __forceinline__ void keep(Results& r, u64 value) { keep(r, u32(value)), keep(r, u32(value >> 32)); }
__device__ __forceinline__ u64 one_nan(u64 bits) { return bits << 1 > 0xffe0000000000000 ? ~0ull : bits; }

__device__ __noinline__ void meet() {
    asm volatile("fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

__device__ __noinline__ void fill(u32* target, const u32* source, u32 words) {
    for (u32 i = threadIdx.x; i < words; i += kThreads) target[i] = source[i];
    meet();
}

__device__ __noinline__ void keep_all(u32* words, const u32* source) {
    for (u32 i = 0; i < kWords * kThreads; i += kThreads) words[i] = __ldcv(source + i + threadIdx.x);
}

__device__ __noinline__ void keep_tile(u32* words, const u32* tile) {
    for (u32 i = 0; i < kWords * kThreads; i += kThreads) words[i] = tile[i + threadIdx.x];
}

// It gives up in the end, so that a wrong count of bytes cannot hang a GPU.
__device__ __noinline__ u32 await(u32 barrier, u32 parity) {
    u32 open = 0;
    for (u32 tries = 0; !open && tries < 2000; ++tries)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(open) : "r"(barrier), "r"(parity) : "memory");
    return open;
}

#define TABLE(kind) (operands + ((kind) * gridDim.x + blockIdx.x) * kTileWords)
#define IN(kind, place) TABLE(kind)[(place) * kThreads + threadIdx.x]
#define IN64(kind, place) reinterpret_cast<const u64*>(TABLE(kind))[(place) * kThreads + threadIdx.x]
#define PRED(place) (IN(0, place) & 1)
#define CHECK(row, ...) \
    { Results r{results + ((row) * gridDim.x + blockIdx.x) * kWords * kThreads + threadIdx.x, 0}; __VA_ARGS__ meet(); }

// The bounds give the kernel 168 registers, which setmaxnreg needs to know.
__global__ void __launch_bounds__(384, 1)
checks(const u32* operands, u32* cells, u32* results, const __grid_constant__ Maps maps) {
    __shared__ __align__(1024) u32 tile[kTileWords];
    __shared__ u64 barriers[64];
    const u32 base = __cvta_generic_to_shared(tile), bars = __cvta_generic_to_shared(barriers);
    const u32 thread = threadIdx.x, warp = thread / 32, rank = blockIdx.x % 2;
    u32* own_cells = cells + blockIdx.x * kWords * kThreads;
    CHECKS
}
