// Integer arithmetic and operations on bits.
#include <algorithm>

#include "core/machine.h"

namespace {

__extension__ using Big = __int128;
__extension__ using UnsignedBig = unsigned __int128;

#define OPERATION(name)                                                                                     \
    u64 name([[maybe_unused]] const Instruction& in, u64 a, [[maybe_unused]] u64 b, [[maybe_unused]] u64 c, \
             [[maybe_unused]] u64 d)

Big value(u64 bits, Type type) { return is_signed(type) ? Big(s64(extended(bits, type))) : Big(extended(bits, type)); }
Big value(const Instruction& in, u64 bits) { return value(bits, in.type); }
u64 fitted(const Instruction& in, Big x) {
    return u64(in.has(Mod::sat) ? std::clamp<Big>(x, INT32_MIN, INT32_MAX) : x);
}

OPERATION(add) { return fitted(in, value(in, a) + value(in, b)); }
OPERATION(sub) { return fitted(in, value(in, a) - value(in, b)); }
OPERATION(mul) {
    return u64(UnsignedBig(value(in, a)) * UnsignedBig(value(in, b)) >> (in.has(Mod::hi) ? bits_of(in.type) : 0));
}
OPERATION(mad) { return in.has(Mod::sat) ? add(in, mul(in, a, b, 0, 0), c, 0, 0) : mul(in, a, b, 0, 0) + c; }
OPERATION(mul24) {
    return extended(a, 24, is_signed(in.type)) * extended(b, 24, is_signed(in.type)) >> (in.has(Mod::hi) ? 16 : 0);
}
OPERATION(mad24) { return add(in, mul24(in, a, b, 0, 0), c, 0, 0); }
OPERATION(sad) { return c + (value(in, a) < value(in, b) ? b - a : a - b); }
OPERATION(divide) { return value(in, b) ? u64(value(in, a) / value(in, b)) : ~u64(0); }
OPERATION(remainder) { return value(in, b) ? u64(value(in, a) % value(in, b)) : ~u64(0); }
OPERATION(absolute) { return value(in, a) < 0 ? -a : a; }
OPERATION(negate) { return -a; }
u64 rectified(const Instruction& in, Big x) { return in.has(Mod::relu) && x < 0 ? 0 : u64(x); }
OPERATION(minimum) { return rectified(in, std::min(value(in, a), value(in, b))); }
OPERATION(maximum) { return rectified(in, std::max(value(in, a), value(in, b))); }

template <unsigned width> OPERATION(dot) {
    for (unsigned i = 0; i < 32 / width; ++i) {
        u64 byte = b >> 8 * (i + 2 * in.has(Mod::hi));
        c += extended(a >> width * i, width, is_signed(in.type)) * extended(byte, 8, is_signed(in.source));
    }
    return c;
}

template <unsigned width> OPERATION(differences) {
    u64 packed = 0, total = c;
    for (unsigned at = 0; at < 32; at += width) {
        u64 size =
            std::abs(s64(extended(a >> at, width, is_signed(in.type)) - extended(b >> at, width, is_signed(in.type))));
        packed |= size << at, total += size;
    }
    return in.has(Mod::add) ? total : packed;
}

// `second` is the carry. A subtraction is an addition of the complement, and its carry means "no borrow".
enum class Sum { plain, difference, product };
template <Sum sum, bool takes_carry> void with_carry(Warp& warp, const Instruction& in, u32 mask) {
    u64 ones = low_bits(bits_of(in.type));
    FOR_LANES(lane, mask) {
        u64 a = warp.get(in.operands[1], lane), b = warp.get(in.operands[2], lane);
        if (sum == Sum::product) a = mul(in, a, b, 0, 0), b = warp.get(in.operands[3], lane);
        if (sum == Sum::difference) b = ~b;
        Big total = Big(a & ones) + (b & ones) + (takes_carry ? warp.get(in.second, lane) & 1 : sum == Sum::difference);
        warp.set(in.operands[0], lane, u64(total));
        if (in.has(Mod::cc)) warp.set(in.second, lane, total > ones);
    }
}

OPERATION(both) { return a & b; }
OPERATION(either) { return a | b; }
OPERATION(one) { return a ^ b; }
OPERATION(invert) { return a ^ low_bits(bits_of(in.type)); }
OPERATION(is_zero) { return !value(in, a); }
OPERATION(shift_left) { return u32(b) < bits_of(in.type) ? a << b : 0; }
OPERATION(shift_right) { return u64(value(in, a) >> std::min(u32(b), 64u)); }
u64 amount(const Instruction& in, u64 count) { return in.has(Mod::clamp) ? std::min(u32(count), 32u) : count & 31; }
OPERATION(funnel) { return in.has(Mod::l) ? (b << 32 | a) << amount(in, c) >> 32 : (b << 32 | a) >> amount(in, c); }
OPERATION(bit_mask) { return low_bits(amount(in, b)) << amount(in, a); }
OPERATION(extend) { return amount(in, b) ? extended(a, unsigned(amount(in, b)), is_signed(in.type)) : 0; }
OPERATION(population) { return __builtin_popcountll(a); }
OPERATION(leading_zeros) { return bits_of(in.type) - (a ? 64 - __builtin_clzll(a) : 0); }

OPERATION(find_top) {
    u64 bits = u64(value(in, a) < 0 ? ~value(in, a) : value(in, a));
    if (!bits) return ~u64(0);
    return in.has(Mod::shiftamt) ? leading_zeros(in, bits, 0, 0, 0) : 63 - __builtin_clzll(bits);
}

OPERATION(find_nth) {
    if (s32(c) == INT32_MIN) return 0;
    s32 left = std::abs(s32(c));
    if (!left) return b < 32 && (a >> b & 1) ? b : ~u64(0);
    for (u64 at = b; at < 32; at += s32(c) > 0 ? 1 : -1)
        if ((a >> at & 1) && !--left) return at;
    return ~u64(0);
}

OPERATION(reverse) {
    u64 result = 0;
    for (unsigned i = 0; i < bits_of(in.type); ++i) result = result << 1 | (a >> i & 1);
    return result;
}

// Only the 32-bit forms heed just the low byte of a position and a length.
u32 field_size(const Instruction& in, u64 operand) { return bits_of(in.type) == 32 ? u8(operand) : u32(operand); }

OPERATION(extract) {
    u32 start = field_size(in, b), length = field_size(in, c);
    return length ? extended(shift_right(in, a, start, 0, 0), std::min(length, 64u), is_signed(in.type)) : 0;
}

OPERATION(look_up) {
    u64 result = 0;
    for (unsigned row = 0; row < 8; ++row)
        if (d >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

u32 byte_choice(const Instruction& in, u32 selector, u32 place) {
    u32 start = selector & 3;
    if (in.has(Mod::f4e)) return start + place;
    if (in.has(Mod::b4e)) return (start - place) & 7;
    if (in.has(Mod::rc8)) return start;
    if (in.has(Mod::ecl)) return std::max(start, place);
    if (in.has(Mod::ecr)) return std::min(start, place);
    return in.has(Mod::rc16) ? (start & 1) * 2 + (place & 1) : selector >> 4 * place & 15;
}

OPERATION(permute) {
    u64 result = 0;
    for (u32 place = 0; place < 4; ++place) {
        u32 choice = byte_choice(in, u32(c), place);
        u8 byte = u8((b << 32 | a) >> 8 * (choice & 7));
        result |= u64(choice & 8 ? 255 * (byte >> 7) : byte) << 8 * place;
    }
    return result;
}

}  // namespace

extern const Handlers kIntegers = {
    {"add", each<add>},
    {"sub", each<sub>},
    {"mul", each<mul>},
    {"mad", each<mad>},
    {"mul24", each<mul24>},
    {"mad24", each<mad24>},
    {"sad", each<sad>},
    {"div", each<divide>},
    {"rem", each<remainder>},
    {"abs", each<absolute>},
    {"neg", each<negate>},
    {"min", each<minimum>},
    {"max", each<maximum>},
    {"dp4a", each<dot<8>>},
    {"dp2a", each<dot<16>>},
    {"vabsdiff4", each<differences<8>>},
    {"vabsdiff2", each<differences<16>>},
    {"add.cc", with_carry<Sum::plain, false>},
    {"addc", with_carry<Sum::plain, true>},
    {"sub.cc", with_carry<Sum::difference, false>},
    {"subc", with_carry<Sum::difference, true>},
    {"mad.cc", with_carry<Sum::product, false>},
    {"madc", with_carry<Sum::product, true>},
    {"and", each<both>},
    {"or", each<either>},
    {"xor", each<one>},
    {"not", each<invert>},
    {"cnot", each<is_zero>},
    {"shl", each<shift_left>},
    {"shr", each<shift_right>},
    {"shf", each<funnel>},
    {"bmsk", each<bit_mask>},
    {"szext", each<extend>},
    {"popc", each<population>},
    {"clz", each<leading_zeros>},
    {"bfind", each<find_top>},
    {"fns", each<find_nth>},
    {"brev", each<reverse>},
    {"bfe", each<extract>},
    {"lop3", each<look_up>},
    {"prmt", each<permute>},
};
