// The forms on integers and bits that kernels spend their time in.
#include "lanewise.h"

namespace {

// A register's bits beyond its type's may hold anything. WHOLE is its own type, and U and S those of its value.
#define INTEGERS(bits, WHOLE, U, S)                                                                               \
    ORDERED("s" #bits, WHOLE, S), ORDERED("u" #bits, WHOLE, U), TEST("setp.ne.s" #bits, WHOLE, U(a) != U(b)),     \
    TEST("setp.ne.u" #bits, WHOLE, U(a) != U(b)), TEST("setp.ne.b" #bits, WHOLE, U(a) != U(b)),                   \
    TEST("setp.eq.b" #bits, WHOLE, U(a) == U(b)), SAME("add.s" #bits, WHOLE, a + b),                              \
    SAME("sub.s" #bits, WHOLE, a - b), SAME("mul.lo.s" #bits, WHOLE, a * b), SAME("and.b" #bits, WHOLE, a & b),   \
    SAME("mad.lo.s" #bits, WHOLE, a * b + c), SAME("or.b" #bits, WHOLE, a | b), SAME("mov.b" #bits, WHOLE, a),    \
    SAME("xor.b" #bits, WHOLE, a ^ b), SAME("not.b" #bits, WHOLE, ~a), SAME("neg.s" #bits, WHOLE, -a),            \
    SAME("min.s" #bits, WHOLE, S(a) < S(b) ? a : b), SAME("max.s" #bits, WHOLE, S(a) < S(b) ? b : a),             \
    SAME("min.u" #bits, WHOLE, U(a) < U(b) ? a : b), SAME("max.u" #bits, WHOLE, U(a) < U(b) ? b : a),             \
    MIXED("selp.b" #bits, WHOLE, WHOLE, WHOLE, u32, c ? a : b),                                                   \
    MIXED("shl.b" #bits, WHOLE, WHOLE, u32, u32, b < bits ? a << b : 0),                                          \
    MIXED("shr.u" #bits, WHOLE, WHOLE, u32, u32, b < bits ? U(a) >> b : 0),                                       \
    MIXED("shr.s" #bits, WHOLE, WHOLE, u32, u32, S(a) >> (b < bits ? b : bits - 1))

const bool provided = provide({
    INTEGERS(16, u32, u16, s16), INTEGERS(32, u32, u32, s32), INTEGERS(64, u64, u64, s64),
    SAME("and.pred", u32, a & b), SAME("or.pred", u32, a | b), SAME("xor.pred", u32, a ^ b),
    SAME("not.pred", u32, a ^ 1), SAME("mov.pred", u32, a), SAME("popc.b32", u32, __builtin_popcount(a)),
    SAME("mul.hi.u32", u32, u64(a) * b >> 32), SAME("mul.hi.s32", s32, s64(a) * b >> 32),
    SAME("div.u32", u32, b ? a / b : ~0u), SAME("rem.u32", u32, b ? a % b : ~0u),
    SAME("div.s32", s32, b == -1 ? -u32(a) : b ? a / b : -1), SAME("rem.s32", s32, b == -1 ? 0 : b ? a % b : -1),
    MIXED("mul.wide.s32", s64, s32, s32, u32, s64(a) * b), MIXED("mul.wide.u32", u64, u32, u32, u32, u64(a) * b),
    MIXED("mad.wide.s32", u64, s32, s32, u64, s64(a) * b + c), MIXED("mad.wide.u32", u64, u32, u32, u64, u64(a) * b + c),
    UNARY("cvt.u64.u32", u64, u32, a), UNARY("cvt.s64.s32", s64, s32, a), UNARY("cvt.u32.u64", u32, u64, u32(a)),
    UNARY("cvt.u32.u16", u32, u32, u16(a)), UNARY("cvt.u16.u32", u32, u32, u16(a)),
    UNARY("cvt.s32.s16", s32, u32, s16(a)), UNARY("cvt.s32.s8", s32, u32, s8(a)),
});

}  // namespace
