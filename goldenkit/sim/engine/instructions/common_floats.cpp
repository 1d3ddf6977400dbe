// The floating-point forms that kernels spend their time in.
#include <cmath>
#include <limits>

#include "instructions/halves.h"
#include "instructions/lanewise.h"

namespace {

INLINE float chosen(bool first, float a, float b) {
    return bit_cast<float>(pick(first, bit_cast<u32>(a), bit_cast<u32>(b)));
}
INLINE float flush(float x) { return chosen(std::abs(x) < 0x1p-126f, std::copysign(0.0f, x), x); }
INLINE float larger(float a, float b) { return chosen((a != a) | (b > a) | ((b == a) & (bit_cast<s32>(a) < 0)), b, a); }
INLINE float smaller(float a, float b) {
    return chosen((a != a) | (b < a) | ((b == a) & (bit_cast<s32>(b) < 0)), b, a);
}

// expf() rounds a multiply-add down.
INLINE float fused_down(float a, float b, float c) {
    double exact = -odd_sum(-double(a) * b, -double(c));  // negated, so that a sum of opposites is -0
    float near = float(exact);
    u32 bits = bit_cast<u32>(near);
    return bit_cast<float>(pick(near > exact, bits + 2 * (bits >> 31) - 1, bits));
}

// Scaling by 2^32 gives the rounding that an unbounded exponent would.
INLINE float flushed_result(double exact) {
    float near = float(exact);
    return chosen(std::abs(float(exact * 0x1p32)) < 0x1p-94f, std::copysign(0.0f, near), near);
}

template <class T> INLINE T truncated(float x) {
    constexpr T lowest = std::numeric_limits<T>::min(), highest = std::numeric_limits<T>::max();
    if (x != x) return sizeof(T) == 8 ? T(u64(1) << 63) : 0;
    return x <= float(lowest) ? lowest : x >= float(highest) ? highest : T(x);
}

// AVX2 converts floats only to signed numbers of 32 bits, which is mostly enough.
template <class T> void truncate_to_wide(Warp& warp, const Instruction& in, u32 mask) {
    const float* values = warp.lanes<float>(in.operands[1]);
    T* target = warp.results<T>(in.operands[0]);
    // The top bit is set by a negative number, and by any from 2^31 on.
    auto unfit = [bits = warp.lanes<u32>(in.operands[1])](u64 lane) { return bits[lane] | (0x4effffff - bits[lane]); };
    if (mask == kAllLanes && !(any_lane<u32>(unfit) >> 31)) {
        ALL_LANES(lane) target[lane] = u32(s32(values[lane]));
    } else {
        FOR_LANES(lane, mask) target[lane] = truncated<T>(values[lane]);
    }
}

template <class F> INLINE u32 sum(u32 a, u32 b, u32) { return F::narrowed(F::widened(a) + F::widened(b)); }
template <class F> INLINE u32 difference(u32 a, u32 b, u32) { return F::narrowed(F::widened(a) - F::widened(b)); }
template <class F> INLINE u32 fused(u32 a, u32 b, u32 c) {
    return F::narrowed(odd_float(odd_sum(double(F::widened(a)) * F::widened(b), F::widened(c))));
}
template <class F> INLINE u32 product(u32 a, u32 b, u32) { return fused<F>(a, b, 0x8000); }

#define ARITHMETIC(mode, type, T) \
    SAME("add." mode type, T, a + b), SAME("sub." mode type, T, a - b), SAME("mul." mode type, T, a* b)
#define PACKED(name, compute) \
    SAME(name, u32, compute(a, b, c)), SAME(name "x2", u32, compute(a, b, c) | compute(a >> 16, b >> 16, c >> 16) << 16)
#define HALVES(type, F)                                                                               \
    PACKED("add." type, sum<F>), PACKED("sub." type, difference<F>), PACKED("mul." type, product<F>), \
        PACKED("fma.rn." type, fused<F>), UNARY("cvt.rn." type ".f32", u32, float, F::narrowed(a)),   \
        MIXED("cvt.rn." type "x2.f32", u32, float, float, u32, F::narrowed(a) << 16 | F::narrowed(b))

}  // namespace

extern const Handlers kCommonFloats = {
    ARITHMETIC("", "f32", float),
    ARITHMETIC("rn.", "f32", float),
    ARITHMETIC("", "f64", double),
    ARITHMETIC("rn.", "f64", double),
    ORDERED("f32", float, float),
    ORDERED("f64", double, double),
    TEST("setp.neu.f32", float, a != b),
    TEST("setp.ltu.f32", float, !(a >= b)),
    TEST("setp.leu.f32", float, !(a > b)),
    TEST("setp.gtu.f32", float, !(a <= b)),
    TEST("setp.geu.f32", float, !(a < b)),
    SAME("fma.rn.f32", float, std::fma(a, b, c)),
    SAME("fma.rn.f64", double, std::fma(a, b, c)),
    SAME("fma.rm.f32", float, fused_down(a, b, c)),
    SAME("div.rn.f32", float, a / b),
    SAME("div.rn.f64", double, a / b),
    SAME("rcp.rn.f32", float, 1 / a),
    SAME("sqrt.rn.f32", float, std::sqrt(a)),
    SAME("div.full.f32", float, a / b),
    SAME("neg.f32", float, -a),
    SAME("abs.f32", float, std::abs(a)),
    SAME("max.f32", float, larger(a, b)),
    SAME("min.f32", float, smaller(a, b)),
    SAME("add.ftz.f32", float, flush(flush(a) + flush(b))),
    SAME("sub.ftz.f32", float, flush(flush(a) - flush(b))),
    SAME("mul.ftz.f32", float, flushed_result(double(flush(a)) * flush(b))),
    SAME("fma.rn.ftz.f32", float, flushed_result(odd_sum(double(flush(a)) * flush(b), flush(c)))),
    SAME("ex2.approx.f32", float, std::exp2(a)),
    SAME("ex2.approx.ftz.f32", float, flush(std::exp2(a))),
    SAME("rcp.approx.ftz.f32", float, flush(1 / flush(a))),
    SAME("rsqrt.approx.f32", float, 1 / std::sqrt(double(a))),
    SAME("cvt.sat.f32.f32", float, chosen(a > 0, chosen(a > 1, 1, a), 0)),
    UNARY("cvt.f32.f32", u32, u32, a),
    UNARY("cvt.rn.f32.s32", float, s32, float(a)),
    UNARY("cvt.rn.f32.u32", float, u32, float(a)),
    UNARY("cvt.f64.f32", double, float, a),
    UNARY("cvt.rn.f32.f64", u32, double, bit_cast<u32>(float(a))),
    UNARY("cvt.rzi.s32.f32", s32, float, truncated<s32>(a)),
    UNARY("cvt.rzi.u32.f32", u32, float, truncated<u32>(a)),
    {"cvt.rzi.s64.f32", truncate_to_wide<s64>},
    {"cvt.rzi.u64.f32", truncate_to_wide<u64>},
    HALVES("f16", Half),
    HALVES("bf16", Brain),
    UNARY("cvt.f32.f16", float, u32, Half::widened(a)),
    UNARY("cvt.f32.bf16", u32, u32, a << 16),
};
