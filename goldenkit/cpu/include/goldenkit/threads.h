// Thread indices, barriers and warp operations.
#pragma once

// The runtime changes these at each switch. To any one thread they are constant.
#pragma GCC visibility push(default)
extern "C" {
extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
}
#pragma GCC visibility pop
constexpr int warpSize = 32;

namespace goldenkit {
struct DynamicShared {
    template <class T> GK_INLINE operator T*() const { return (T*)gk_dynamic_shared(); }
};
template <class T> GK_INLINE T shuffle(WarpOp op, unsigned mask, T value, int lane, int width) {
    return bit_cast<T>(gk_warp(op, mask, bit_cast<unsigned long long>(value), lane, width));
}
}  // namespace goldenkit

// Macros, because each place in the source is a barrier of its own however the compiler merges or copies code.
// They expand among the user's macros, hence the prefixed names.
constexpr auto gk_none = goldenkit::Reduce::None, gk_count = goldenkit::Reduce::Count;
constexpr auto gk_and = goldenkit::Reduce::And, gk_or = goldenkit::Reduce::Or;
#define GK_BARRIER(reduce, predicate) gk_barrier(reduce, predicate, __COUNTER__, __FILE__, __LINE__)
#define __syncthreads() GK_BARRIER(gk_none, 0)
#define __syncthreads_count(...) GK_BARRIER(gk_count, (__VA_ARGS__))
#define __syncthreads_and(...) GK_BARRIER(gk_and, (__VA_ARGS__))
#define __syncthreads_or(...) GK_BARRIER(gk_or, (__VA_ARGS__))

GK_INLINE void __threadfence() { __asm__ __volatile__("" ::: "memory"); }
GK_INLINE void __threadfence_block() { __threadfence(); }
GK_INLINE void __threadfence_system() { __threadfence(); }
GK_INLINE void __nanosleep(unsigned) { gk_sleep(); }
GK_INLINE long long clock64() { return gk_clock(); }
GK_INLINE long clock() { return gk_clock(); }

#define GK_WARP(OP, mask, value) gk_warp(goldenkit::WarpOp::OP, mask, value, 0, 32)
GK_INLINE void __syncwarp(unsigned mask = 0xffffffff) { GK_WARP(Sync, mask, 0); }
#define __activemask() gk_active_mask(__COUNTER__)
GK_INLINE unsigned gk_active_mask(int site) { return GK_WARP(ActiveMask, 0, site); }
GK_INLINE unsigned __ballot_sync(unsigned mask, int predicate) { return GK_WARP(Ballot, mask, predicate != 0); }
GK_INLINE int __all_sync(unsigned mask, int predicate) { return GK_WARP(All, mask, predicate != 0); }
GK_INLINE int __any_sync(unsigned mask, int predicate) { return GK_WARP(Any, mask, predicate != 0); }
GK_INLINE int __uni_sync(unsigned mask, int predicate) { return GK_WARP(Uniform, mask, predicate != 0); }

#define GK_SHUFFLES(T)                                                                        \
    GK_INLINE T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {               \
        return goldenkit::shuffle(goldenkit::WarpOp::Index, mask, value, lane, width);        \
    }                                                                                         \
    GK_INLINE T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {      \
        return goldenkit::shuffle(goldenkit::WarpOp::Up, mask, value, delta, width);          \
    }                                                                                         \
    GK_INLINE T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {    \
        return goldenkit::shuffle(goldenkit::WarpOp::Down, mask, value, delta, width);        \
    }                                                                                         \
    GK_INLINE T __shfl_xor_sync(unsigned mask, T value, int lanes, int width = 32) {          \
        return goldenkit::shuffle(goldenkit::WarpOp::Xor, mask, value, lanes, width);         \
    }
#define GK_EXCHANGES(T)                                                                       \
    GK_SHUFFLES(T)                                                                            \
    GK_INLINE unsigned __match_any_sync(unsigned mask, T value) {                             \
        return GK_WARP(MatchAny, mask, goldenkit::bit_cast<unsigned long long>(value));       \
    }                                                                                         \
    GK_INLINE unsigned __match_all_sync(unsigned mask, T value, int* all) {                   \
        unsigned lanes = GK_WARP(MatchAll, mask, goldenkit::bit_cast<unsigned long long>(value)); \
        *all = lanes != 0;                                                                    \
        return lanes;                                                                         \
    }
GK_EXCHANGES(int)
GK_EXCHANGES(unsigned)
GK_EXCHANGES(long)
GK_EXCHANGES(unsigned long)
GK_EXCHANGES(long long)
GK_EXCHANGES(unsigned long long)
GK_EXCHANGES(float)
GK_EXCHANGES(double)

#define GK_REDUCTION(NAME, OP, T) \
    GK_INLINE T __reduce_##NAME##_sync(unsigned mask, T value) { return GK_WARP(OP, mask, (long long)value); }
GK_REDUCTION(add, Add, int)
GK_REDUCTION(min, Min, int)
GK_REDUCTION(max, Max, int)
GK_REDUCTION(add, Add, unsigned)
GK_REDUCTION(min, Min, unsigned)
GK_REDUCTION(max, Max, unsigned)
GK_REDUCTION(and, And, unsigned)
GK_REDUCTION(or, Or, unsigned)
GK_REDUCTION(xor, BitXor, unsigned)
