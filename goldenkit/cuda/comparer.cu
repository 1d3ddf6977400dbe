// One pass over device memory that can clear an output. Whatever it doubts is downloaded and judged on the host.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct Summary {
    double squares;  // of the finite golden values
    unsigned long long finite;
    float used;      // the largest error over its limit
    unsigned doubts;
};

struct Sweep {
    const void *output, *golden;
    size_t count, step;  // packs in all; tiles from one that is visited to the next
    Summary* summary;
    const Summary* sample;
    double floor, offset, rtol;
};

template <class T, int Lanes> struct alignas(Lanes * sizeof(T)) Pack { T lane[Lanes]; };

constexpr int THREADS = 256, DEPTH = 4, TILE = THREADS * DEPTH;

template <class P> __device__ P load(const P* address) {
    if constexpr (sizeof(P) != sizeof(uint4)) return *address;
    P pack;
    uint4 bits = __ldcs(reinterpret_cast<const uint4*>(address));
    memcpy(&pack, &bits, sizeof pack);
    return pack;
}

// Loading a few first keeps the memory busy.
template <class P, class Visit>
__device__ void for_each_pair(const Sweep& sweep, Visit visit) {
    const P *output = static_cast<const P*>(sweep.output), *golden = static_cast<const P*>(sweep.golden);
    const size_t count = sweep.count, step = sweep.step;
    for (size_t first = blockIdx.x * step * TILE + threadIdx.x; first < count; first += gridDim.x * step * TILE) {
        P got[DEPTH], wanted[DEPTH];
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) {
            size_t i = min(first + k * THREADS, count - 1);
            got[k] = load(output + i);
            wanted[k] = load(golden + i);
        }
#pragma unroll
        for (int k = 0; k < DEPTH; ++k)
            if (first + k * THREADS < count) visit(got[k], wanted[k]);
    }
}

// The divisor is a normal number far from overflow, which the quick reciprocal needs, or else not finite.
__device__ float quotient(float a, float b) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
    return a * b;
}
__device__ double quotient(double a, double b) { return a / b; }

// The limit is max(floor, offset + rtol |golden|). With a `sample`, the floor is scaled by min(1, its RMS).
template <class T, class Real, int Lanes>
__global__ void __launch_bounds__(THREADS, 3) measure(const Sweep sweep) {
    Summary* summary = sweep.summary;
    double scale = sweep.sample ? fmin(1.0, sqrt(sweep.sample->squares / max(sweep.sample->finite, 1ull))) : 1.0;
    const Real least = sweep.floor * scale, added = sweep.offset, relative = sweep.rtol;
    auto share = [&](Real got, Real wanted) {
        return quotient(fabs(got - wanted), fmax(least, added + relative * fabs(wanted)));
    };
    double squares = 0;
    unsigned long long finite = 0;
    Real used = 0;
    for_each_pair<Pack<T, Lanes>>(sweep, [&](const Pack<T, Lanes>& one, const Pack<T, Lanes>& other) {
        Real most = 0, total = 0, partial = 0;
#pragma unroll
        for (int i = 0; i < Lanes; ++i) {
            Real wanted = other.lane[i], part = share(one.lane[i], wanted);
            most = fmax(most, part), total += part, partial += wanted * wanted;
        }
        finite += Lanes;
        // The maximum ignores a NaN, but the sum does not.
        if (!isfinite(total)) {
            most = partial = 0;
#pragma unroll
            for (int i = 0; i < Lanes; ++i) {
                Real got = one.lane[i], wanted = other.lane[i], part = share(got, wanted);
                if (isfinite(wanted)) partial += wanted * wanted;
                else --finite;
                if (isfinite(part)) most = fmax(most, part);
                else if (got != wanted && !(isnan(got) && isnan(wanted))) summary->doubts = 1;
            }
        }
        used = fmax(used, most);
        squares += partial;
    });
    for (int apart = warpSize / 2; apart; apart /= 2) {
        squares += __shfl_xor_sync(~0u, squares, apart);
        finite += __shfl_xor_sync(~0u, finite, apart);
        used = fmax(used, __shfl_xor_sync(~0u, used, apart));
    }
    if (threadIdx.x % warpSize) return;
    atomicAdd(&summary->squares, squares);
    atomicAdd(&summary->finite, finite);
    // Floats that are not negative order as their bits do.
    atomicMax(reinterpret_cast<unsigned*>(&summary->used), __float_as_uint(used));
}

template <class T, int Lanes>
__global__ void __launch_bounds__(THREADS) differ(const Sweep sweep) {
    T changed = 0;
    for_each_pair<Pack<T, Lanes>>(sweep, [&](const Pack<T, Lanes>& one, const Pack<T, Lanes>& other) {
#pragma unroll
        for (int i = 0; i < Lanes; ++i) changed |= one.lane[i] ^ other.lane[i];
    });
    if (changed) sweep.summary->doubts = 1;
}

__global__ void differ_from_byte(const unsigned char* bytes, size_t count, Summary* summary, unsigned char expected) {
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS)
        if (bytes[i] != expected) summary->doubts = 1;
}
