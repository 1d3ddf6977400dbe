#pragma once
#include "cuda_bf16.h"

#define __CUDA_FP8_TYPES_EXIST__
typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

namespace goldenkit {
// A codec packs values into lanes of `lane_bits` and back. Constructors saturate, as CUDA's do.
template <int ExponentBits, int MantissaBits, Specials S, int LaneBits = 8> struct Narrow {
    static constexpr int lane_bits = LaneBits;
    static GK_INLINE unsigned encode(double x, bool saturate = true) {
        return gk_encode(x, {ExponentBits, MantissaBits, S}, Rounding::rn, saturate);
    }
    static GK_INLINE float decode(unsigned code) { return gk_decode(code, {ExponentBits, MantissaBits, S}); }
};
template <class T> GK_INLINE Whole<T> converted(float x, int) { return to_integer<T>(x, Rounding::rz); }
template <class T> GK_INLINE T converted(float x, long) { return T(x); }

using E4M3Codec = Narrow<4, 3, Specials::NanOnly>;
using E5M2Codec = Narrow<5, 2, Specials::InfAndNan>;

// A bare power of two. The sign is dropped and the magnitude rounds up.
struct E8M0Codec {
    static constexpr int lane_bits = 8;
    static GK_INLINE unsigned encode(double x) {
        if (x != x) return 0xff;
        return fmin(254.0, fmax(0.0, logb(nextafter(fabs(x), 0.0)) + 128));
    }
    static GK_INLINE float decode(unsigned code) { return (code &= 0xff) == 0xff ? nanf("") : ldexpf(1, int(code) - 127); }
};

}  // namespace goldenkit

#define GK_NARROW_FLOATS(BITS, FORMAT, CODEC)                                                                   \
    struct __nv_fp##BITS##_##FORMAT {                                                                           \
        __nv_fp##BITS##_storage_t __x;                                                                          \
        __nv_fp##BITS##_##FORMAT() = default;                                                                   \
        GK_INLINE explicit __nv_fp##BITS##_##FORMAT(double x) : __x(CODEC::encode(x)) {}                        \
        template <class T, class = typename goldenkit::Number<T>::type>                                         \
        GK_INLINE explicit operator T() const { return goldenkit::converted<T>(CODEC::decode(__x), 0); }        \
        GK_INLINE explicit operator __half() const { return CODEC::decode(__x); }                               \
        GK_INLINE explicit operator __nv_bfloat16() const { return CODEC::decode(__x); }                        \
    };                                                                                                          \
    struct __nv_fp##BITS##x2_##FORMAT {                                                                         \
        __nv_fp##BITS##x2_storage_t __x;                                                                        \
        __nv_fp##BITS##x2_##FORMAT() = default;                                                                 \
        template <class Pair, class = decltype(Pair::y)> GK_INLINE explicit __nv_fp##BITS##x2_##FORMAT(Pair v)  \
            : __x(CODEC::encode(v.x) | CODEC::encode(v.y) << CODEC::lane_bits) {}                               \
        GK_INLINE explicit operator float2() const { return {CODEC::decode(__x), CODEC::decode(__x >> CODEC::lane_bits)}; } \
        GK_INLINE explicit operator __half2() const { return __float22half2_rn(operator float2()); }            \
        GK_INLINE explicit operator __nv_bfloat162() const { return __float22bfloat162_rn(operator float2()); } \
    };                                                                                                          \
    struct __nv_fp##BITS##x4_##FORMAT {                                                                         \
        __nv_fp##BITS##x4_storage_t __x;                                                                        \
        __nv_fp##BITS##x4_##FORMAT() = default;                                                                 \
        template <class Pair> GK_INLINE explicit __nv_fp##BITS##x4_##FORMAT(Pair low, Pair high)                \
            : __x(__nv_fp##BITS##x2_##FORMAT(low).__x | unsigned(__nv_fp##BITS##x2_##FORMAT(high).__x) << 2 * CODEC::lane_bits) {} \
        template <class Four, class = decltype(Four::w)> GK_INLINE explicit __nv_fp##BITS##x4_##FORMAT(Four v)  \
            : __nv_fp##BITS##x4_##FORMAT(double2{v.x, v.y}, double2{v.z, v.w}) {}                               \
        GK_INLINE explicit operator float4() const {                                                            \
            constexpr int lane = CODEC::lane_bits;                                                              \
            return {CODEC::decode(__x), CODEC::decode(__x >> lane), CODEC::decode(__x >> 2 * lane), CODEC::decode(__x >> 3 * lane)}; \
        }                                                                                                       \
    };
GK_NARROW_FLOATS(8, e4m3, goldenkit::E4M3Codec)
GK_NARROW_FLOATS(8, e5m2, goldenkit::E5M2Codec)
GK_NARROW_FLOATS(8, e8m0, goldenkit::E8M0Codec)

GK_INLINE __nv_fp8_storage_t __nv_cvt_double_to_fp8(double x, __nv_saturation_t saturate, __nv_fp8_interpretation_t format) {
    return format == __NV_E4M3 ? goldenkit::E4M3Codec::encode(x, saturate) : goldenkit::E5M2Codec::encode(x, saturate);
}
#define GK_TO_FP8(NAME, T, ...)                                                                                  \
    GK_INLINE __nv_fp8_storage_t __nv_cvt_##NAME##_to_fp8(T x, __nv_saturation_t saturate, __nv_fp8_interpretation_t format) { \
        return __nv_cvt_double_to_fp8(__VA_ARGS__(x), saturate, format);                                         \
    }
#define GK_TO_FP8X2(NAME, T, PAIR)                                                                               \
    GK_INLINE __nv_fp8x2_storage_t __nv_cvt_##NAME##_to_fp8x2(T x, __nv_saturation_t saturate, __nv_fp8_interpretation_t format) { \
        PAIR v = x;                                                                                              \
        return __nv_cvt_double_to_fp8(v.x, saturate, format) | __nv_cvt_double_to_fp8(v.y, saturate, format) << 8; \
    }
GK_TO_FP8(float, float, float)
GK_TO_FP8(halfraw, __half_raw, __half)
GK_TO_FP8(bfloat16raw, __nv_bfloat16_raw, __nv_bfloat16)
GK_TO_FP8X2(double2, double2, double2)
GK_TO_FP8X2(float2, float2, float2)
GK_TO_FP8X2(halfraw2, __half2_raw, __half2)
GK_TO_FP8X2(bfloat16raw2, __nv_bfloat162_raw, __nv_bfloat162)

GK_INLINE __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t code, __nv_fp8_interpretation_t format) {
    return __half(format == __NV_E4M3 ? goldenkit::E4M3Codec::decode(code) : goldenkit::E5M2Codec::decode(code));
}
GK_INLINE __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t codes, __nv_fp8_interpretation_t format) {
    return {__nv_cvt_fp8_to_halfraw(codes, format).x, __nv_cvt_fp8_to_halfraw(codes >> 8, format).x};
}
