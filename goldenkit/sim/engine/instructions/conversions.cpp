// cvt, and the moves that pack and unpack registers.
#include "core/machine.h"
#include "instructions/formats.h"

namespace {

double whole(const Instruction& in, double x) {
    if (in.has(Mod::rni)) return std::rint(x);
    return in.has(Mod::rzi) ? std::trunc(x) : in.has(Mod::rmi) ? std::floor(x) : in.has(Mod::rpi) ? std::ceil(x) : x;
}

u64 saturated(bool negative, u64 size, Type type) {
    u64 most = low_bits(bits_of(type) - is_signed(type));
    return !negative ? std::min(size, most) : is_signed(type) ? -std::min(size, most + 1) : 0;
}

u64 from_integer(const Instruction& in, u64 a) {
    u64 value = extended(a, in.source);
    bool negative = is_signed(in.source) && s64(value) < 0;
    if (is_float(in.type)) return encode(in, negative, negative ? -value : value, 0, in.type);
    return in.has(Mod::sat) ? saturated(negative, negative ? -value : value, in.type) : extended(value, in.type);
}

// Most conversions give the one NaN of their format. These keep what they can of the one that they are given.
u64 from_nan(const Instruction& in, u64 a) {
    Type from = in.source, to = in.type;
    Format format = format_of(to);
    if (in.has(Mod::sat)) return 0;
    if (in.has(Mod::rna)) return (a & ~low_bits(13)) - (u64(in.has(Mod::satfinite)) << 13);
    if (from == Type::bf16 && to == Type::f32 && !in.has(Mod::ftz)) return a << 16;
    if (from != Type::f64) return format.nan() << 13 * (to == Type::tf32);
    u64 payload = ((a & low_bits(52)) | u64(1) << 51) >> (52 - format.fraction_bits);
    return (a >> 63) * format.sign() | format.infinity() | payload;
}

u64 converted(const Instruction& in, u64 a) {
    Type from = in.source, to = in.type;
    if (!is_float(from)) return from_integer(in, a);
    bool flushes = in.has(Mod::ftz) && to != Type::f16;
    double x = whole(in, decode(a, from, flushes && from == Type::f32));
    if (!is_float(to)) {
        if (!std::isnan(x)) return saturated(x < 0, std::abs(x) < 0x1p64 ? u64(std::abs(x)) : ~u64(0), to);
        return from == Type::f64 || bits_of(to) == 64 ? extended(u64(1) << (bits_of(to) - 1), to) : 0;
    }
    if (std::isnan(x)) return from_nan(in, a & low_bits(bits_of(from)));
    u64 bits = clamped(in, flushes && to == Type::f32 ? encode_flushed(in, x, to) : encode(in, x, to), to);
    return to == Type::tf32 ? bits << 13 : bits;
}

// The first two sources, narrowed, go below as much of the third as is left room for.
u64 narrow_and_pack(const Instruction& in, u64 a, u64 b, u64 c, u64) {
    u32 width = bits_of(in.type);
    auto narrow = [&](s64 x) { return saturated(x < 0, std::abs(x), in.type) & low_bits(width); };
    return c << 2 * width | narrow(s32(a)) << width | narrow(s32(b));
}

// A packed result has the first of two sources, or the upper half of a packed source, in its upper half.
void convert(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        u64 a = warp.get(in.operands[1], lane), b = warp.get(in.operands[2], lane);
        if (in.has(Mod::x2) && in.source != Type::f32) b = a, a >>= bits_of(in.source);
        u64 result = converted(in, a);
        warp.set(in.operands[0], lane, in.has(Mod::x2) ? result << bits_of(in.type) | converted(in, b) : result);
    }
}

void pack(Warp& warp, const Instruction& in, u32 mask) {
    u32 width = bits_of(in.type) / in.count;
    FOR_LANES(lane, mask) {
        u64 packed = 0;
        for (u32 i = 0; i < in.count; ++i)
            packed |= (warp.get(in.operands[1 + i], lane) & low_bits(width)) << i * width;
        warp.set(in.operands[0], lane, packed);
    }
}

void unpack(Warp& warp, const Instruction& in, u32 mask) {
    u32 width = bits_of(in.type) / in.count;
    FOR_LANES(lane, mask) {
        u64 packed = warp.get(in.operands[in.count], lane);
        for (u32 i = 0; i < in.count; ++i) warp.set(in.operands[i], lane, packed >> i * width & low_bits(width));
    }
}

u64 move(const Instruction&, u64 a, u64, u64, u64) { return a; }

}  // namespace

extern const Handlers kConversions = {
    {"cvt", convert}, {"cvt.pack", each<narrow_and_pack>}, {"mov", each<move>}, {"pack", pack}, {"unpack", unpack},
};
