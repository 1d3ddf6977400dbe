// cvt, and the moves that pack and unpack registers.
#include "formats.h"
#include "machine.h"

namespace {

Exact whole(const Instruction& in, Exact x) {
    if (in.has(Mod::rni)) return std::rint(x);
    return in.has(Mod::rzi) ? std::trunc(x) : in.has(Mod::rmi) ? std::floor(x) : in.has(Mod::rpi) ? std::ceil(x) : x;
}

u64 saturated(Exact x, Type type) {
    u64 most = low_bits(bits_of(type) - is_signed(type));
    if (x >= Exact(most)) return most;
    return is_signed(type) ? u64(s64(std::max(x, -Exact(most) - 1))) : u64(std::max<Exact>(x, 0));
}

u64 converted(const Instruction& in, u64 a) {
    Type from = in.source, to = in.type;
    if (!is_float(from) && !is_float(to) && !in.has(Mod::sat)) return extended(extended(a, from), to);
    Exact x = is_float(from)    ? whole(in, decode(a, from, in.has(Mod::ftz) && from == Type::f32))
              : is_signed(from) ? Exact(s64(extended(a, from)))
                                : Exact(extended(a, from));
    if (!is_float(to)) {
        if (!std::isnan(x)) return saturated(x, to);
        return from == Type::f64 || bits_of(to) == 64 ? extended(u64(1) << (bits_of(to) - 1), to) : 0;
    }
    u64 bits = bits_of(from) == 64 ? encode(in, x, to) : encode(in, double(x), to);
    bits = clamped(in, in.has(Mod::ftz) && to == Type::f32 ? flushed(bits, to) : bits, to);
    return to == Type::tf32 ? bits << 13 : bits;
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
        for (u32 i = 0; i < in.count; ++i) packed |= (warp.get(in.operands[1 + i], lane) & low_bits(width)) << i * width;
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

const bool provided = provide({{"cvt", convert}, {"mov", each<move>}, {"pack", pack}, {"unpack", unpack}});

}  // namespace
