// Goes from one value for each lane to one bit for each.
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "instruction.h"

INLINE u32 lanes_equal(const u32* values, u32 wanted) {
    u32 mask = 0;
#ifdef __SSE2__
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
