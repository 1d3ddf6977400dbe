// Integer functions and bit intrinsics.
#pragma once

#define GK_MIN_MAX(MIN, MAX, R, A, B)                                 \
    GK_DEFAULT R MIN(A a, B b) { return (R)a < (R)b ? (R)a : (R)b; }  \
    GK_DEFAULT R MAX(A a, B b) { return (R)a > (R)b ? (R)a : (R)b; }
#define GK_SIGNED_AND_UNSIGNED(T)                               \
    GK_MIN_MAX(min, max, T, T, T)                               \
    GK_MIN_MAX(min, max, unsigned T, unsigned T, unsigned T)    \
    GK_MIN_MAX(min, max, unsigned T, T, unsigned T)             \
    GK_MIN_MAX(min, max, unsigned T, unsigned T, T)             \
    GK_INLINE T abs(T x) { return x < 0 ? -x : x; }
GK_SIGNED_AND_UNSIGNED(int)
GK_SIGNED_AND_UNSIGNED(long)
GK_SIGNED_AND_UNSIGNED(long long)
GK_MIN_MAX(umin, umax, unsigned, unsigned, unsigned)
GK_MIN_MAX(llmin, llmax, long long, long long, long long)
GK_MIN_MAX(ullmin, ullmax, unsigned long long, unsigned long long, unsigned long long)
GK_INLINE long labs(long x) { return abs(x); }
GK_INLINE long long llabs(long long x) { return abs(x); }

GK_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
GK_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
GK_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
GK_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
GK_INLINE int __ffs(int x) { return __builtin_ffs(x); }
GK_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; ++bit) reversed |= (x >> bit & 1) << (63 - bit);
    return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

inline unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0) return mask >> base & 1 ? base : ~0u;
    for (int bit = base, left = abs(offset); 0 <= bit && bit < 32; bit += offset > 0 ? 1 : -1)
        if (mask >> bit & 1 && --left == 0) return bit;
    return ~0u;
}

namespace goldenkit {
GK_INLINE unsigned long long joined(unsigned low, unsigned high) { return (unsigned long long)high << 32 | low; }
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selectors) {
    unsigned result = 0;
    for (int byte = 0; byte < 4; ++byte)
        result |= (goldenkit::joined(x, y) >> 8 * (selectors >> 4 * byte & 7) & 0xff) << 8 * byte;
    return result;
}
GK_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return goldenkit::joined(low, high) << (by & 31) >> 32; }
GK_INLINE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) { return goldenkit::joined(low, high) << min(by, 32u) >> 32; }
GK_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return goldenkit::joined(low, high) >> (by & 31); }
GK_INLINE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) { return goldenkit::joined(low, high) >> min(by, 32u); }

GK_INLINE int __mul24(int a, int b) { return (int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8); }
GK_INLINE unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
GK_INLINE int __mulhi(int a, int b) { return (long long)a * b >> 32; }
GK_INLINE unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
GK_INLINE long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
GK_INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
GK_INLINE int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
GK_INLINE int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
GK_INLINE unsigned __uhadd(unsigned a, unsigned b) { return ((long long)a + b) >> 1; }
GK_INLINE unsigned __urhadd(unsigned a, unsigned b) { return ((long long)a + b + 1) >> 1; }
GK_INLINE unsigned __sad(int a, int b, unsigned sum) { return abs((long long)a - b) + sum; }
GK_INLINE unsigned __usad(unsigned a, unsigned b, unsigned sum) { return abs((long long)a - b) + sum; }

#define GK_DOT_PRODUCTS(T, BYTE, SHORT, BYTES)                                                                     \
    GK_INLINE T __dp4a(BYTES a, BYTES b, T sum) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }    \
    GK_INLINE T __dp4a(T a, T b, T sum) { return __dp4a(goldenkit::bit_cast<BYTES>(a), goldenkit::bit_cast<BYTES>(b), sum); } \
    GK_INLINE T __dp2a_lo(T a, T b, T sum) { return sum + (SHORT)a * (BYTE)b + (SHORT)(a >> 16) * (BYTE)(b >> 8); }    \
    GK_INLINE T __dp2a_hi(T a, T b, T sum) { return __dp2a_lo(a, T(b >> 16), sum); }
GK_DOT_PRODUCTS(int, __INT8_TYPE__, __INT16_TYPE__, char4)
GK_DOT_PRODUCTS(unsigned, __UINT8_TYPE__, __UINT16_TYPE__, uchar4)

// SIMD within a word: `a` and `b` are one lane of each operand, widened.
#define GK_LANEWISE(NAME, LANE, ...)                                                   \
    inline unsigned NAME(unsigned left, unsigned right) {                              \
        constexpr int bits = 8 * sizeof(LANE), ones = (1 << bits) - 1;                 \
        constexpr int low = (LANE)-1 < 0 ? -(ones + 1) / 2 : 0, high = low + ones;     \
        unsigned result = 0;                                                           \
        for (int shift = 0; shift < 32; shift += bits) {                               \
            int a = (LANE)(left >> shift), b = (LANE)(right >> shift);                 \
            result |= unsigned((__VA_ARGS__) & ones) << shift;                         \
        }                                                                              \
        return result;                                                                 \
    }
#define GK_ORDERED_LANES(SIGN, N, LANE)                                                \
    GK_LANEWISE(__vadd##SIGN##s##N, LANE, max(low, min(high, a + b)))                  \
    GK_LANEWISE(__vsub##SIGN##s##N, LANE, max(low, min(high, a - b)))                  \
    GK_LANEWISE(__vabsdiff##SIGN##N, LANE, abs(a - b))                                 \
    GK_LANEWISE(__vmin##SIGN##N, LANE, min(a, b)) GK_LANEWISE(__vmax##SIGN##N, LANE, max(a, b))   \
    GK_LANEWISE(__vcmplt##SIGN##N, LANE, -(a < b)) GK_LANEWISE(__vcmple##SIGN##N, LANE, -(a <= b)) \
    GK_LANEWISE(__vcmpgt##SIGN##N, LANE, -(a > b)) GK_LANEWISE(__vcmpge##SIGN##N, LANE, -(a >= b))
#define GK_LANES(N, LANE)                                                              \
    GK_ORDERED_LANES(s, N, signed LANE) GK_ORDERED_LANES(u, N, unsigned LANE)          \
    GK_LANEWISE(__vadd##N, LANE, a + b) GK_LANEWISE(__vsub##N, LANE, a - b)            \
    GK_LANEWISE(__vcmpeq##N, LANE, -(a == b)) GK_LANEWISE(__vcmpne##N, LANE, -(a != b))
GK_LANES(2, short)
GK_LANES(4, char)
