// The kernel around a batch of checks. CHECKS, which the suite defines, calls CHECK for each.
using u32 = unsigned;
using u64 = unsigned long long;

template <int bits> struct Sized { using Type = unsigned short; };
template <> struct Sized<32> { using Type = u32; };
template <> struct Sized<64> { using Type = u64; };
template <int bits> using Register = typename Sized<bits>::Type;

template <int bits> __device__ Register<bits> part(ulonglong2 whole, int number) {
    return (number * bits < 64 ? whole.x : whole.y) >> number * bits % 64;
}
__device__ u64 one_nan(u64 bits) { return bits << 1 > 0xffe0000000000000 ? ~0ull : bits; }
template <class T> __device__ void keep(u64& r, T value) {
    constexpr int turn = sizeof(T) < 8 ? 8 * sizeof(T) : 31;
    r = (r << turn | r >> (64 - turn)) ^ value;
}

__device__ __noinline__ u32 recurse(u32 depth, u32 x) { return depth ? recurse(depth - 1, x + 1) * recurse(depth / 2, x) + x : x ^ 5; }
__device__ u32 tripled(u32 x) { return 3 * x; }
__device__ u32 flipped(u32 x) { return ~x; }
__device__ u32 (*functions[])(u32) = {tripled, flipped};
__constant__ u64 constants[2] = {0x0123456789abcdef, 42};

#define IN(kind, place) operands[((kind) * 4 + (place)) * threads + thread]
#define PRED(place) u32(IN(2, place).x >> 1 & 1)
#define HALVES (blockIdx.x % 2 ? ~0u : 0xffffu << (threadIdx.x & 16))
#define CHECK(row, ...) { u64 r = 0; __VA_ARGS__ results[(row) * threads + thread] = r; }

__global__ void checks(const ulonglong2* operands, ulonglong2* cells, u64* results, const __grid_constant__ u64 parameter) {
    __shared__ ulonglong2 shared_cells[64];
    const u32 thread = blockIdx.x * 64 + threadIdx.x, threads = gridDim.x * 64;
    ulonglong2 own, *local_cell = &own, *cell = cells + thread, *shared_cell = shared_cells + threadIdx.x;
    CHECKS
}
