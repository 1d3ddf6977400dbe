// The forms on integers and bits that kernels spend their time in.
#include "instructions/lanewise.h"

namespace {

#define OPERATOR(name, T, sign) BINARY(name, T, T, T, a sign b)
// A register's bits beyond its type's may hold anything. WHOLE is its own type, and U and S those of its value.
#define INTEGERS(bits, WHOLE, U, S)                                                                                \
    ORDERED("s" #bits, WHOLE, S), ORDERED("u" #bits, WHOLE, U), TEST("setp.ne.s" #bits, WHOLE, U(a) != U(b)),      \
        TEST("setp.ne.u" #bits, WHOLE, U(a) != U(b)), TEST("setp.ne.b" #bits, WHOLE, U(a) != U(b)),                \
        TEST("setp.eq.b" #bits, WHOLE, U(a) == U(b)), OPERATOR("add.s" #bits, WHOLE, +),                           \
        OPERATOR("mul.lo.s" #bits, WHOLE, *), OPERATOR("and.b" #bits, WHOLE, &), OPERATOR("or.b" #bits, WHOLE, |), \
        OPERATOR("xor.b" #bits, WHOLE, ^), SAME("sub.s" #bits, WHOLE, a - b), SAME("mov.b" #bits, WHOLE, a),       \
        SAME("mad.lo.s" #bits, WHOLE, a* b + c), SAME("not.b" #bits, WHOLE, ~a), SAME("neg.s" #bits, WHOLE, -a),   \
        SAME("min.s" #bits, WHOLE, S(a) < S(b) ? a : b), SAME("max.s" #bits, WHOLE, S(a) < S(b) ? b : a),          \
        SAME("min.u" #bits, WHOLE, U(a) < U(b) ? a : b), SAME("max.u" #bits, WHOLE, U(a) < U(b) ? b : a),          \
        MIXED("selp.b" #bits, WHOLE, WHOLE, WHOLE, u32, c ? a : b),                                                \
        BINARY("shl.b" #bits, WHOLE, WHOLE, u32, (a << b % bits) & -WHOLE(b < bits)),                              \
        BINARY("shr.u" #bits, WHOLE, WHOLE, u32, (U(a) >> b % bits) & -WHOLE(b < bits)),                           \
        BINARY("shr.s" #bits, WHOLE, WHOLE, u32, S(a) >> (b < bits ? b : bits - 1))

// No host divides vectors of integers, and a double is precise enough. Neither 0 nor -1 may be its divisor.
INLINE u32 quotient(s32 a, s32 b) {
    u32 divided = s32(double(a) / (u32(b) + 1 < 2 ? 1 : b)), negated = -u32(b == -1);
    return (divided ^ negated) - negated;
}

template <class T> void insert_bits(Warp& warp, const Instruction& in, u32 mask) {
    const T *field = warp.lanes<T>(in.operands[1]), *rest = warp.lanes<T>(in.operands[2]);
    const u32 *starts = warp.lanes<u32>(in.operands[3]), *lengths = warp.lanes<u32>(in.operands[4]);
    T results[32], *target = warp.results<T>(in.operands[0]);
    u32 heeded = sizeof(T) == 4 ? 255 : ~0u;
    auto inserted = [=](u32 lane, T start, T length) __attribute__((always_inline)) {
        constexpr T width = 8 * sizeof(T);
        T ones = ((T(length < width) << length % width) - 1) << start % width & -T(start < width);
        return (rest[lane] & ~ones) | (field[lane] << start % width & ones);
    };
    if (mask == kAllLanes && are_alike(starts) && are_alike(lengths)) {
        const T start = *starts & heeded, length = *lengths & heeded;
        ALL_LANES(lane) target[lane] = inserted(lane, start, length);
        return;
    }
    ALL_LANES(lane) results[lane] = inserted(lane, starts[lane] & heeded, lengths[lane] & heeded);
    blend(target, results, mask);
}

// Compilers do this with shuffles across a whole vector, which take twice as long on some hosts.
void lower_halves(Warp& warp, const Instruction& in, u32 mask) {
    const u64* whole = warp.lanes<u64>(in.operands[1]);
    alignas(64) u32 spare[32];
    u32 *target = warp.results<u32>(in.operands[0]), *lower = mask == kAllLanes ? target : spare;
#if defined(__SSE2__) && !defined(__AVX512F__)
    auto two = [=](u64 first) { return _mm_loadu_ps(reinterpret_cast<const float*>(whole + first)); };
    for (u64 at = 0; at < 32; at += 4)
        _mm_storeu_ps(reinterpret_cast<float*>(lower + at), _mm_shuffle_ps(two(at), two(at + 2), 0b10'00'10'00));
#else
    copy_lanes(whole, lower);
#endif
    if (mask != kAllLanes) blend(target, spare, mask);
}

}  // namespace

extern const Handlers kCommonIntegers = {
    INTEGERS(16, u32, u16, s16),
    INTEGERS(32, u32, u32, s32),
    INTEGERS(64, u64, u64, s64),
    SAME("and.pred", u32, a& b),
    SAME("or.pred", u32, a | b),
    SAME("xor.pred", u32, a ^ b),
    SAME("not.pred", u32, a ^ 1),
    SAME("mov.pred", u32, a),
    SAME("popc.b32", u32, __builtin_popcount(a)),
    SAME("shf.l.wrap.b32", u32, b << (c & 31) | a >> 1 >> (~c & 31)),
    SAME("abs.s32", u32, s32(a) < 0 ? -a : a),
    {"bfi.b32", insert_bits<u32>},
    {"bfi.b64", insert_bits<u64>},
    SAME("mul.hi.u32", u32, u64(a) * b >> 32),
    SAME("mul.hi.s32", s32, s64(a) * b >> 32),
    SAME("div.u32", u32, b ? a / b : ~0u),
    SAME("rem.u32", u32, b ? a % b : ~0u),
    SAME("div.s32", u32, quotient(a, b) | -u32(!b)),
    SAME("rem.s32", u32, (a - quotient(a, b) * b) | -u32(!b)),
    BINARY("mul.wide.s32", s64, s32, s32, s64(a) * b),
    BINARY("mul.wide.u32", u64, u32, u32, u64(a) * b),
    MIXED("mad.wide.s32", u64, s32, s32, u64, s64(a) * b + c),
    MIXED("mad.wide.u32", u64, u32, u32, u64, u64(a) * b + c),
    UNARY("cvt.u64.u32", u64, u32, a),
    UNARY("cvt.s64.s32", s64, s32, a),
    {"cvt.u32.u64", lower_halves},
    UNARY("cvt.u32.u16", u32, u32, u16(a)),
    UNARY("cvt.u16.u32", u32, u32, u16(a)),
    UNARY("cvt.s32.s16", s32, u32, s16(a)),
    UNARY("cvt.s32.s8", s32, u32, s8(a)),
};
