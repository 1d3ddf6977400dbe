// The part of cuda_fp16.h and cuda_bf16.h that differs only in names. Every operation rounds once, from double.
#pragma once

// H and H2 are the types. NAME and NAME2 are how function names spell them: __float2half, __low2bfloat162.
#define GK_FLOAT16(H, H2, NAME, NAME2, EXPONENT_BITS)                                                              \
    struct alignas(2) H##_raw { unsigned short x; };                                                               \
    struct alignas(4) H2##_raw { unsigned short x, y; };                                                           \
    struct alignas(2) H {                                                                                          \
        unsigned short __x;                                                                                        \
        static constexpr goldenkit::Format format() {                                                              \
            return {EXPONENT_BITS, 15 - EXPONENT_BITS, goldenkit::Specials::InfAndNan};                            \
        }                                                                                                          \
        static GK_INLINE H rounded(double x, goldenkit::Rounding rounding) {                                       \
            return H##_raw{(unsigned short)gk_encode(x, format(), rounding, false)};                               \
        }                                                                                                          \
        H() = default;                                                                                             \
        GK_INLINE constexpr H(H##_raw raw) : __x(raw.x) {}                                                         \
        template <class T, class = typename goldenkit::Number<T>::type>                                            \
        GK_INLINE H(T x) : H(rounded(x, goldenkit::Rounding::rn)) {}                                               \
        template <class T, class = decltype(T::format()), class = void>                                            \
        GK_INLINE explicit H(T other) : H(float(other)) {}                                                         \
        template <class = void> GK_INLINE void operator=(const H& other) volatile { __x = other.__x; }             \
        GK_INLINE operator float() const volatile { return gk_decode(__x, format()); }                             \
        template <class T, class = goldenkit::Whole<T>> GK_INLINE operator T() const volatile {                    \
            return goldenkit::to_integer<T>(gk_decode(__x, format()), goldenkit::Rounding::rz);                    \
        }                                                                                                          \
        GK_INLINE operator H##_raw() const volatile { return {__x}; }                                              \
    };                                                                                                             \
    struct alignas(4) H2 {                                                                                         \
        H x, y;                                                                                                    \
        H2() = default;                                                                                            \
        GK_INLINE constexpr H2(H x, H y) : x(x), y(y) {}                                                           \
        GK_INLINE constexpr H2(H2##_raw raw) : x(H##_raw{raw.x}), y(H##_raw{raw.y}) {}                             \
        GK_INLINE operator H2##_raw() const { return {x.__x, y.__x}; }                                             \
    };                                                                                                             \
    GK_FLOAT16_CONVERSIONS(H, H2, NAME, NAME2)                                                                     \
    GK_FLOAT16_ARITHMETIC(H, H2)                                                                                   \
    GK_SHUFFLES(H) GK_SHUFFLES(H2)                                                                                 \
    GK_ATOMIC(atomicAdd, H, old + value) GK_ATOMIC(atomicAdd, H2, old + value)

#define GK_FLOAT16_INTEGER(MODE, H, NAME, INTEGER, T)                                                              \
    GK_INLINE T __##NAME##2##INTEGER##_##MODE(H x) { return goldenkit::to_integer<T>(float(x), goldenkit::Rounding::MODE); } \
    GK_INLINE H __##INTEGER##2##NAME##_##MODE(T x) { return H::rounded(x, goldenkit::Rounding::MODE); }
#define GK_FLOAT16_ROUNDED(MODE, H, NAME)                                                                          \
    GK_INLINE H __float2##NAME##_##MODE(float x) { return H::rounded(x, goldenkit::Rounding::MODE); }              \
    GK_FLOAT16_INTEGER(MODE, H, NAME, short, short) GK_FLOAT16_INTEGER(MODE, H, NAME, ushort, unsigned short)      \
    GK_FLOAT16_INTEGER(MODE, H, NAME, int, int) GK_FLOAT16_INTEGER(MODE, H, NAME, uint, unsigned)                  \
    GK_FLOAT16_INTEGER(MODE, H, NAME, ll, long long) GK_FLOAT16_INTEGER(MODE, H, NAME, ull, unsigned long long)

#define GK_FLOAT16_CONVERSIONS(H, H2, NAME, NAME2)                                     \
    GK_EACH_ROUNDING(GK_FLOAT16_ROUNDED, H, NAME)                                      \
    GK_INLINE H __float2##NAME(float x) { return x; }                                  \
    GK_INLINE H __double2##NAME(double x) { return x; }                                \
    GK_INLINE float __##NAME##2float(H x) { return x; }                                \
    GK_INLINE short __##NAME##_as_short(H x) { return x.__x; }                         \
    GK_INLINE unsigned short __##NAME##_as_ushort(H x) { return x.__x; }               \
    GK_INLINE H __ushort_as_##NAME(unsigned short bits) { return H##_raw{bits}; }      \
    GK_INLINE H __short_as_##NAME(short bits) { return __ushort_as_##NAME(bits); }     \
    GK_INLINE H2 make_##NAME2(H x, H y) { return {x, y}; }                             \
    GK_INLINE H2 __halves2##NAME2(H x, H y) { return {x, y}; }                         \
    GK_INLINE H2 __##NAME##2##NAME2(H x) { return {x, x}; }                            \
    GK_INLINE H2 __float2##NAME2##_rn(float x) { return {x, x}; }                      \
    GK_INLINE H2 __floats2##NAME2##_rn(float x, float y) { return {x, y}; }            \
    GK_INLINE H2 __float22##NAME2##_rn(float2 v) { return {v.x, v.y}; }                \
    GK_INLINE float2 __##NAME2##2float2(H2 v) { return {v.x, v.y}; }                   \
    GK_INLINE float __low2float(H2 v) { return v.x; }                                  \
    GK_INLINE float __high2float(H2 v) { return v.y; }                                 \
    GK_INLINE H __low2##NAME(H2 v) { return v.x; }                                     \
    GK_INLINE H __high2##NAME(H2 v) { return v.y; }                                    \
    GK_INLINE H2 __low2##NAME2(H2 v) { return {v.x, v.x}; }                            \
    GK_INLINE H2 __high2##NAME2(H2 v) { return {v.y, v.y}; }                           \
    GK_INLINE H2 __lows2##NAME2(H2 a, H2 b) { return {a.x, b.x}; }                     \
    GK_INLINE H2 __highs2##NAME2(H2 a, H2 b) { return {a.y, b.y}; }                    \
    GK_INLINE H2 __lowhigh2highlow(H2 v) { return {v.y, v.x}; }

// Each defines a function of H from an expression in doubles, and the same of H2, lane by lane.
#define GK_FLOAT16_1(H, H2, ONE, TWO, ...)                                             \
    GK_INLINE H ONE(H first) { double a = float(first); return __VA_ARGS__; }          \
    GK_INLINE H2 TWO(H2 a) { return {ONE(a.x), ONE(a.y)}; }
#define GK_FLOAT16_2(H, H2, ONE, TWO, ...)                                                                 \
    GK_INLINE H ONE(H first, H second) { double a = float(first), b = float(second); return __VA_ARGS__; } \
    GK_INLINE H2 TWO(H2 a, H2 b) { return {ONE(a.x, b.x), ONE(a.y, b.y)}; }
#define GK_FLOAT16_FMA(H, H2, SUFFIX, ...)                                                                 \
    GK_INLINE H __hfma##SUFFIX(H a, H b, H c) {                                                            \
        double sum = goldenkit::sum_for_rounding(double(float(a)) * float(b), float(c));                   \
        return __VA_ARGS__;                                                                                \
    }                                                                                                      \
    GK_INLINE H2 __hfma2##SUFFIX(H2 a, H2 b, H2 c) { return {__hfma##SUFFIX(a.x, b.x, c.x), __hfma##SUFFIX(a.y, b.y, c.y)}; }
#define GK_FLOAT16_OPERATOR(H, H2, NAME, OP)                                           \
    GK_FLOAT16_2(H, H2, __h##NAME, __h##NAME##2, a OP b)                               \
    GK_FLOAT16_2(H, H2, __h##NAME##_rn, __h##NAME##2_rn, a OP b)                       \
    GK_FLOAT16_2(H, H2, __h##NAME##_sat, __h##NAME##2_sat, goldenkit::unit(a OP b))    \
    GK_FLOAT16_2(H, H2, operator OP, operator OP, a OP b)                              \
    GK_INLINE H& operator OP##=(H& a, H b) { return a = a OP b; }                      \
    GK_INLINE H2& operator OP##=(H2& a, H2 b) { return a = a OP b; }
#define GK_FLOAT16_TEST(H, H2, NAME, ...)                                                                      \
    GK_INLINE bool __h##NAME(H first, H second) { float a = first, b = second; return __VA_ARGS__; }           \
    GK_INLINE H2 __h##NAME##2(H2 a, H2 b) { return {float(__h##NAME(a.x, b.x)), float(__h##NAME(a.y, b.y))}; } \
    GK_INLINE bool __hb##NAME##2(H2 a, H2 b) { return __h##NAME(a.x, b.x) && __h##NAME(a.y, b.y); }            \
    GK_INLINE unsigned __h##NAME##2_mask(H2 a, H2 b) { return __h##NAME(a.x, b.x) * 0xffffu | __h##NAME(a.y, b.y) * 0xffff0000u; }
#define GK_FLOAT16_COMPARISON(H, H2, NAME, OP, AS)                                     \
    GK_FLOAT16_TEST(H, H2, NAME, a == a && b == b && a OP b)                           \
    GK_FLOAT16_TEST(H, H2, NAME##u, a != a || b != b || a OP b)                        \
    GK_INLINE bool operator OP(H a, H b) { return __h##AS(a, b); }                     \
    GK_INLINE bool operator OP(H2 a, H2 b) { return __hb##AS##2(a, b); }
#define GK_FLOAT16_FUNCTION(H, H2, NAME) GK_FLOAT16_1(H, H2, h##NAME, h2##NAME, NAME(a))

#define GK_FLOAT16_ARITHMETIC(H, H2)                                                                           \
    GK_FLOAT16_OPERATOR(H, H2, add, +) GK_FLOAT16_OPERATOR(H, H2, sub, -)                                      \
    GK_FLOAT16_OPERATOR(H, H2, mul, *) GK_FLOAT16_OPERATOR(H, H2, div, /)                                      \
    GK_INLINE H2 __h2div(H2 a, H2 b) { return a / b; }                                                         \
    GK_FLOAT16_1(H, H2, operator+, operator+, a) GK_FLOAT16_1(H, H2, operator-, operator-, -a)                 \
    GK_FLOAT16_1(H, H2, __hneg, __hneg2, -a) GK_FLOAT16_1(H, H2, __habs, __habs2, fabs(a))                     \
    GK_INLINE H& operator++(H& a) { return a += H(1); }                                                        \
    GK_INLINE H& operator--(H& a) { return a -= H(1); }                                                        \
    GK_INLINE H operator++(H& a, int) { H old = a; ++a; return old; }                                          \
    GK_INLINE H operator--(H& a, int) { H old = a; --a; return old; }                                          \
    GK_FLOAT16_FMA(H, H2, , sum) GK_FLOAT16_FMA(H, H2, _sat, goldenkit::unit(sum))                             \
    GK_FLOAT16_FMA(H, H2, _relu, sum <= 0 ? 0 : sum)                                                           \
    GK_FLOAT16_2(H, H2, __hmin, __hmin2, fmin(a, b)) GK_FLOAT16_2(H, H2, __hmax, __hmax2, fmax(a, b))          \
    GK_FLOAT16_2(H, H2, __hmin_nan, __hmin2_nan, a != a || b != b ? a + b : fmin(a, b))                        \
    GK_FLOAT16_2(H, H2, __hmax_nan, __hmax2_nan, a != a || b != b ? a + b : fmax(a, b))                        \
    GK_FLOAT16_COMPARISON(H, H2, eq, ==, eq) GK_FLOAT16_COMPARISON(H, H2, ne, !=, neu)                         \
    GK_FLOAT16_COMPARISON(H, H2, lt, <, lt) GK_FLOAT16_COMPARISON(H, H2, le, <=, le)                           \
    GK_FLOAT16_COMPARISON(H, H2, gt, >, gt) GK_FLOAT16_COMPARISON(H, H2, ge, >=, ge)                           \
    GK_INLINE bool __hisnan(H x) { return isnan(float(x)); }                                                   \
    GK_INLINE H2 __hisnan2(H2 v) { return {float(__hisnan(v.x)), float(__hisnan(v.y))}; }                      \
    GK_INLINE int __hisinf(H x) { return isinf(float(x)) ? (float(x) < 0 ? -1 : 1) : 0; }                      \
    GK_FLOAT16_1(H, H2, hrcp, h2rcp, 1 / a)                                                                    \
    GK_FLOAT16_FUNCTION(H, H2, sqrt) GK_FLOAT16_FUNCTION(H, H2, rsqrt) GK_FLOAT16_FUNCTION(H, H2, exp)         \
    GK_FLOAT16_FUNCTION(H, H2, exp2) GK_FLOAT16_FUNCTION(H, H2, exp10) GK_FLOAT16_FUNCTION(H, H2, log)         \
    GK_FLOAT16_FUNCTION(H, H2, log2) GK_FLOAT16_FUNCTION(H, H2, log10) GK_FLOAT16_FUNCTION(H, H2, sin)         \
    GK_FLOAT16_FUNCTION(H, H2, cos) GK_FLOAT16_FUNCTION(H, H2, tanh) GK_FLOAT16_FUNCTION(H, H2, ceil)          \
    GK_FLOAT16_FUNCTION(H, H2, floor) GK_FLOAT16_FUNCTION(H, H2, rint) GK_FLOAT16_FUNCTION(H, H2, trunc)

namespace goldenkit {
GK_INLINE double unit(double x) { return x > 0 ? fmin(x, 1.0) : 0; }

// Nudged off a tie when the sum is inexact, so that rounding it again to 16 bits gives the right answer.
GK_INLINE double sum_for_rounding(double a, double b) {
    double sum = a + b, from_b = sum - a, lost = (a - (sum - from_b)) + (b - from_b);
    return isfinite(sum) && lost != 0 && !(__double_as_longlong(sum) & 1) ? nextafter(sum, lost * __builtin_inf()) : sum;
}
}  // namespace goldenkit
