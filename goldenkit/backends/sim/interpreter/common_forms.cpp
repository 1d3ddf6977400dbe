// The forms that kernels spend their time in, written so that the compiler takes all 32 lanes with vector instructions.
#include <cmath>
#include <type_traits>

#include "machine.h"

namespace {

// Registers are read as whatever type an instruction names, so this file is built with -fno-strict-aliasing.
template <class Form, class R, class A, class B, class C> void all_lanes(Warp& warp, const Instruction& in, u32 mask) {
    R* target = warp.lanes<R>(in.operands[0]);
    const A* a = warp.lanes<A>(in.operands[1]);
    const B* b = warp.lanes<B>(in.operands[2]);
    const C* c = warp.lanes<C>(in.operands[3]);
    auto compute = [&](u32 lane) {
        R result = Form::compute(a[lane], b[lane], c[lane]);
        // A GPU has one NaN.
        if constexpr (std::is_same_v<R, float>) return result == result ? result : bit_cast<float>(0x7fffffff);
        else return result;
    };
    if (mask == kAllLanes) {
        ALL_LANES(lane) target[lane] = compute(lane);
    } else {
        FOR_LANES(lane, mask) target[lane] = compute(lane);
    }
}

#define MIXED(name, R, A, B, C, result)                                                          \
    {name, [] {                                                                                  \
         struct Form {                                                                           \
             static R compute(A a, [[maybe_unused]] B b, [[maybe_unused]] C c) { return result; } \
         };                                                                                      \
         return Handler(all_lanes<Form, R, A, B, C>);                                            \
     }()}
#define SAME(name, T, result) MIXED(name, T, T, T, T, result)
#define UNARY(name, R, A, result) MIXED(name, R, A, u32, u32, result)
#define TEST(name, T, result) MIXED(name, u32, T, T, u32, result)
#define ORDERED(type, T)                                                                  \
    TEST("setp.eq." type, T, a == b), TEST("setp.lt." type, T, a < b), TEST("setp.le." type, T, a <= b), \
    TEST("setp.gt." type, T, a > b), TEST("setp.ge." type, T, a >= b)
#define ARITHMETIC(mode, type, T) \
    SAME("add." mode type, T, a + b), SAME("sub." mode type, T, a - b), SAME("mul." mode type, T, a * b)
#define INTEGERS(bits, U, S)                                                                                   \
    ORDERED("s" bits, S), ORDERED("u" bits, U), TEST("setp.ne.s" bits, U, a != b), TEST("setp.ne.b" bits, U, a != b), \
    TEST("setp.eq.b" bits, U, a == b), SAME("add.s" bits, U, a + b), SAME("sub.s" bits, U, a - b),             \
    SAME("mul.lo.s" bits, U, a * b), SAME("mad.lo.s" bits, U, a * b + c), SAME("and.b" bits, U, a & b),        \
    SAME("or.b" bits, U, a | b), SAME("xor.b" bits, U, a ^ b), SAME("mov.b" bits, U, a), SAME("mov.u" bits, U, a), \
    SAME("mov.f" bits, U, a), SAME("min.s" bits, S, a < b ? a : b), SAME("max.s" bits, S, a < b ? b : a),      \
    MIXED("selp.b" bits, U, U, U, u32, c ? a : b), MIXED("selp.f" bits, U, U, U, u32, c ? a : b),              \
    MIXED("shl.b" bits, U, U, u32, u32, b < 8 * sizeof a ? a << b : 0),                                        \
    MIXED("shr.u" bits, U, U, u32, u32, b < 8 * sizeof a ? a >> b : 0),                                        \
    MIXED("shr.s" bits, S, S, u32, u32, a >> (b < 8 * sizeof a ? b : 8 * sizeof a - 1))

const bool provided = provide({
    INTEGERS("32", u32, s32), INTEGERS("64", u64, s64), ORDERED("f32", float),
    ARITHMETIC("", "f32", float), ARITHMETIC("rn.", "f32", float), ARITHMETIC("", "f64", double),
    SAME("fma.rn.f32", float, std::fma(a, b, c)), SAME("fma.rn.f64", double, std::fma(a, b, c)),
    SAME("div.rn.f32", float, a / b), SAME("neg.f32", float, -a), SAME("abs.f32", float, std::abs(a)),
    SAME("max.f32", float, a != a || b > a || (b == a && std::signbit(a)) ? b : a),
    SAME("min.f32", float, a != a || b < a || (b == a && std::signbit(b)) ? b : a),
    SAME("and.pred", u32, a & b), SAME("or.pred", u32, a | b), SAME("not.pred", u32, a ^ 1),
    MIXED("mul.wide.s32", s64, s32, s32, u32, s64(a) * b), MIXED("mul.wide.u32", u64, u32, u32, u32, u64(a) * b),
    UNARY("cvt.u64.u32", u64, u32, a), UNARY("cvt.s64.s32", s64, s32, a), UNARY("cvt.u32.u64", u32, u64, u32(a)),
    UNARY("cvt.rn.f32.s32", float, s32, float(a)), UNARY("cvt.f64.f32", double, float, a),
});

}  // namespace
