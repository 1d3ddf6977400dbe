// Reads and rounds to each floating-point format.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/instruction.h"

struct Format {
    int exponent_bits, fraction_bits;
    bool has_infinity;

    int lowest_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
    u64 sign() const { return u64(1) << (exponent_bits + fraction_bits); }
    u64 nan() const { return sign() - 1; }
    u64 infinity() const { return has_infinity ? low_bits(exponent_bits) << fraction_bits : nan(); }
};

inline Format format_of(Type type) {
    static constexpr Format formats[] = {{5, 10, true}, {8, 7, true},  {8, 23, true}, {11, 52, true},
                                         {8, 10, true}, {4, 3, false}, {5, 2, true}};
    return formats[u8(type) - u8(Type::f16)];
}

inline u64 flushed(u64 bits, Type type) {
    Format format = format_of(type);
    return (bits & format.nan()) >> format.fraction_bits ? bits : bits & format.sign();
}

INLINE double decode(u64 bits, Type type, bool flush = false) {
    if (flush) bits = flushed(bits, type);
    if (type == Type::f64) return bit_cast<double>(bits);
    if (type == Type::f32) return bit_cast<float>(u32(bits));
    Format format = format_of(type);
    u64 size = bits & format.nan(), fraction = size & low_bits(format.fraction_bits);
    int exponent = int(size >> format.fraction_bits);
    double value = format.has_infinity && size == format.infinity() ? INFINITY : NAN;
    if (size < format.infinity()) {
        u64 scale = 1023 + std::max(exponent, 1) - 1 + format.lowest_exponent() - format.fraction_bits;
        value = double(fraction | u64(exponent > 0) << format.fraction_bits) * bit_cast<double>(scale << 52);
    }
    return bits & format.sign() ? -value : value;
}

inline bool rounds_inward(const Instruction& in, bool negative) {
    return in.has(Mod::rz) || in.has(negative ? Mod::rp : Mod::rm);
}

// Rounds digits * 2^scale as the instruction says, and to the nearest if it does not say.
inline u64 encode(const Instruction& in, bool negative, u64 digits, int scale, Type type) {
    Format format = format_of(type);
    u64 sign = negative ? format.sign() : 0, half = u64(1) << 63;
    if (!digits) return sign;
    int top = scale + 63 - __builtin_clzll(digits), exponent = std::max(top, format.lowest_exponent());
    int dropped = 63 - format.fraction_bits + exponent - top;
    digits <<= __builtin_clzll(digits);
    u64 steps = dropped < 64 ? digits >> dropped : 0, rest = dropped <= 64 ? digits << (64 - dropped) : 1;
    bool inward = rounds_inward(in, negative), outward = in.has(negative ? Mod::rm : Mod::rp);
    steps += !inward && (outward ? rest > 0 : rest > half || (rest == half && (in.has(Mod::rna) || steps & 1)));
    u64 size = (u64(exponent - format.lowest_exponent()) << format.fraction_bits) + steps;
    return sign | std::min(size, format.infinity() - (inward || in.has(Mod::satfinite)));
}

inline u64 encode(const Instruction& in, double value, Type type) {
    Format format = format_of(type);
    if (std::isnan(value)) return format.nan();
    bool negative = std::signbit(value);
    if (std::isinf(value)) return (negative ? format.sign() : 0) | (format.infinity() - in.has(Mod::satfinite));
    u64 bits = bit_cast<u64>(value), exponent = bits >> 52 & 2047;
    return encode(in, negative, (bits & low_bits(52)) | u64(exponent > 0) << 52, std::max(int(exponent), 1) - 1075,
                  type);
}

// .ftz flushes a result that would be below the smallest normal number if its exponent had no lower bound.
inline u64 encode_flushed(const Instruction& in, double value, Type type) {
    Format format = format_of(type);
    u64 bits = encode(in, value, type), exponent = (bits & format.nan()) >> format.fraction_bits;
    if (exponent == 1) exponent = (encode(in, 2 * value, type) & format.nan()) >> (format.fraction_bits + 1);
    return exponent ? bits : bits & format.sign();
}

// Applies .sat and .relu to a result.
inline u64 clamped(const Instruction& in, u64 bits, Type type) {
    if (!in.has(Mod::sat) && !in.has(Mod::relu)) return bits;
    double value = decode(bits, type);
    if (std::isnan(value)) return in.has(Mod::sat) ? 0 : bits;
    return value <= 0 ? 0 : in.has(Mod::sat) && value > 1 ? encode(in, 1.0, type) : bits;
}

u64 float_add(const Instruction& in, u64 a, u64 b, u64, u64);
u64 float_extreme(const Instruction& in, u64 a, u64 b, bool largest);
