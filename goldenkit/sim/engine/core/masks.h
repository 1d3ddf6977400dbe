// Loops over the lanes of a warp, and goes between one value for each lane and one bit for each.
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/instruction.h"

constexpr u32 kAllLanes = ~0u;

#define FOR_LANES(lane, mask) \
    for (u32 left_ = (mask), lane = 0; left_ && (lane = __builtin_ctz(left_), true); left_ &= left_ - 1)
// The compiler takes such a loop with vector instructions.
#define ALL_LANES(lane) _Pragma("omp simd") for (u32 lane = 0; lane < 32; ++lane)

// FOR_LANES, with a straight path for a whole warp.
template <class Step> INLINE void for_lanes(u32 mask, Step step) {
    if (mask == kAllLanes)
        for (u32 lane = 0; lane < 32; ++lane) step(lane);
    else
        FOR_LANES(lane, mask) step(lane);
}

// std::copy_n would call memmove.
template <class From, class To> INLINE void copy_lanes(const From* from, To* to) {
    ALL_LANES(lane) to[lane] = To(from[lane]);
}

// Returns the bits that the value of any lane has.
template <class T, class Value> INLINE T any_lane(Value value) {
    T bits = 0;
    _Pragma("GCC unroll 8") for (u64 lane = 0; lane < 32; ++lane) bits |= value(lane);
    return bits;
}

template <class T> INLINE bool are_alike(const T* values) {
    return !any_lane<T>([values, first = *values](u64 lane) { return values[lane] ^ first; });
}

// Reading these is quicker than computing them. A shift by each lane's own count is slow on some hosts.
template <class T> struct Lanes {
    alignas(64) T numbers[32] = {}, bits[32] = {};
    constexpr Lanes() {
        for (u32 lane = 0; lane < 32; ++lane) numbers[lane] = lane, bits[lane] = T(1) << lane;
    }
};
template <class T> inline constexpr Lanes<T> kLanes;

// Returns all ones for a lane that is not in the mask.
template <class T> INLINE T if_absent(u32 mask, u32 lane) { return -T(!(T(mask) & kLanes<T>.bits[lane])); }

template <class T> INLINE T masked(u32 mask, u32 lane, T within, T without) {
    return within ^ ((within ^ without) & if_absent<T>(mask, lane));
}

template <class T> INLINE void assign_lanes(T* target, u32 mask, T value) {
    if (mask == kAllLanes) {
        ALL_LANES(lane) target[lane] = value;
    } else {
        ALL_LANES(lane) target[lane] = masked(mask, lane, value, target[lane]);
    }
}

using Sixteen = s32 __attribute__((vector_size(64)));

// `to` may be `from`.
INLINE void permute_lanes(const u32* from, const u32* sources, u32* to) {
#if defined(__AVX512F__) && !defined(__clang__)
    Sixteen offered[2], wanted[2];
    std::memcpy(offered, from, sizeof offered), std::memcpy(wanted, sources, sizeof wanted);
    for (Sixteen& half : wanted) half = __builtin_shuffle(offered[0], offered[1], half);
    std::memcpy(to, wanted, sizeof wanted);
#else
    u32 offered[32];
    copy_lanes(from, offered);
    for (u32 lane = 0; lane < 32; ++lane) to[lane] = offered[sources[lane]];
#endif
}

template <u32 distance> INLINE void swap_near_lanes(const u32* from, u32 far, u32* to) {
    for (u64 first = 0; first < 32; first += 4) {
        const u32* four = from + (first ^ far);
        u32 a = four[distance], b = four[1 ^ distance], c = four[2 ^ distance], d = four[3 ^ distance];
        to[first] = a, to[first + 1] = b, to[first + 2] = c, to[first + 3] = d;
    }
}

// Gives each lane the value of the one whose number differs from its own in these bits. `to` may be `from`.
INLINE void swap_lanes(const u32* from, u32 bits, u32* to) {
    u32 offered[32];
    if (from == to) copy_lanes(from, offered), from = offered;
    if (bits & 2) (bits & 1 ? swap_near_lanes<3>(from, bits & 28, to) : swap_near_lanes<2>(from, bits & 28, to));
    else (bits & 1 ? swap_near_lanes<1>(from, bits & 28, to) : swap_near_lanes<0>(from, bits & 28, to));
}

INLINE u32 lanes_equal(const u32* values, u32 wanted) {
    u32 mask = 0;
#if defined(__AVX512F__)
    // <immintrin.h> would add half to the time that the engine takes to build.
    for (u64 at = 0; at < 32; at += 16) {
        Sixteen some;
        std::memcpy(&some, values + at, sizeof some);
        mask |= u32(__builtin_ia32_cmpd512_mask(some, Sixteen{} + s32(wanted), 0, 0xffff)) << at;
    }
#elif defined(__SSE2__)
    auto four = [&](u64 first) {
        return _mm_cmpeq_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(values + first)),
                               _mm_set1_epi32(wanted));
    };
    _Pragma("GCC unroll 2") for (u64 at = 0; at < 32; at += 16) {
        __m128i low = _mm_packs_epi32(four(at), four(at + 4)), high = _mm_packs_epi32(four(at + 8), four(at + 12));
        mask |= u32(_mm_movemask_epi8(_mm_packs_epi16(low, high))) << at;
    }
#else
    for (u32 lane = 0; lane < 32; ++lane) mask |= u32(values[lane] == wanted) << lane;
#endif
    return mask;
}

// Which lane's store stays, and which lane's atomic comes first, is for the hardware to choose.
template <class Step> INLINE void in_order(bool reverse, u32 mask, Step step) {
    if (!reverse) for_lanes(mask, step);
    else
        for (u32 lane; mask; mask ^= 1u << lane) step(lane = 31 - __builtin_clz(mask));
}

struct Spread {
    u32 lowest, highest;
    u32 unlike_bits;  // those in which some value differs from the one given
};

INLINE Spread spread_of(const u32* values, u32 given) {
    using Eight = u32 __attribute__((vector_size(32)));
    using Four = u32 __attribute__((vector_size(16)));
    Eight parts[4];
    std::memcpy(parts, values, sizeof parts);
    auto fold = [](Eight(&eights)[4], auto combine) __attribute__((always_inline)) {
        Eight front = eights[0], back = eights[2];
        combine(front, eights[1]);
        combine(back, eights[3]);
        combine(front, back);
        Four four = {front[0], front[1], front[2], front[3]};
        combine(four, Four{front[4], front[5], front[6], front[7]});
        combine(four, Four{four[2], four[3], four[0], four[1]});
        combine(four, Four{four[1], four[0], four[3], four[2]});
        return four[0];
    };
    Eight unlike[4] = {parts[0] ^ given, parts[1] ^ given, parts[2] ^ given, parts[3] ^ given};
    const u32 unlike_bits = fold(unlike, [](auto& a, const auto& b) { a |= b; });
    if (!unlike_bits) return {given, given, 0};
    return {fold(parts, [](auto& a, const auto& b) { a = a < b ? a : b; }),
            fold(parts, [](auto& a, const auto& b) { a = a > b ? a : b; }), unlike_bits};
}

// Tells whether each value is the one before it plus `step`, which is a power of two.
INLINE bool counts_up(const u32* values, u32 step) {
    const u32 first = values[0], bits = __builtin_ctz(step);
    return !any_lane<u32>([=](u64 lane) { return values[lane] ^ (first + (kLanes<u32>.numbers[lane] << bits)); });
}
