// An H100 takes exact products, aligns them and the addend to the largest exponent, cuts each to 25 bits after the point,
// and adds. A float result is cut too, and a half is rounded.
#include "products.h"

#include <algorithm>
#include <array>

#include "formats.h"
#include "halves.h"

#define EACH(index, count) _Pragma("omp simd") for (u32 index = 0; index < (count); ++index)

namespace {

constexpr s32 kExponentOfZero = -1000, kLowestExponent = -133;

template <u32 size> struct Unpacked {
    float values[size];
    s32 digits[size], exponents[size];  // the digits have their sign, and 10 bits after the point
};
Unpacked<kMostRows * kMostDepth> a;
Unpacked<kMostDepth * kMostColumns> b;
float d[kMostRows * kMostColumns];

void widen(const u32* bits, float* values, u32 count, Type type) {
    static const auto e4m3 = [] {
        std::array<float, 256> table;
        for (u32 code = 0; code < 256; ++code) table[code] = float(decode(code, Type::e4m3));
        return table;
    }();
    if (type == Type::f16) { EACH(i, count) values[i] = Half::widened(bits[i]); }
    else if (type == Type::bf16) { EACH(i, count) values[i] = Brain::widened(bits[i]); }
    else if (type == Type::e5m2) { EACH(i, count) values[i] = Half::widened(bits[i] << 8); }
    else if (type == Type::e4m3) { EACH(i, count) values[i] = e4m3[bits[i] & 255]; }
    else { EACH(i, count) values[i] = bit_cast<float>(bits[i] & (type == Type::tf32 ? ~0x1fffu : ~0u)); }
}

// Returns the size of its digits, with 23 bits after the point.
INLINE s32 split(float value, s32 lowest, s32& exponent) {
    s32 size = bit_cast<s32>(value) & 0x7fffffff, field = size >> 23, own = std::max(field, 1) - 127;
    exponent = size ? std::max(own, lowest) : kExponentOfZero;
    return ((size & 0x7fffff) | s32(field > 0) << 23) >> std::min(std::max(lowest - own, 0), 31);
}

INLINE s32 with_sign_of(s32 size, s32 other) { return (size ^ other >> 31) - (other >> 31); }

// Returns whether all are finite.
template <class Matrix> bool unpack(Matrix& matrix, const u32* bits, u32 count, Type type, s32 lowest) {
    widen(bits, matrix.values, count, type);
    s32 largest = 0;
#pragma omp simd reduction(max : largest)
    for (u32 i = 0; i < count; ++i) {
        s32 exponent, size = split(matrix.values[i], lowest, exponent) >> 13;
        matrix.digits[i] = with_sign_of(size, bit_cast<s32>(matrix.values[i]));
        matrix.exponents[i] = exponent, largest = std::max(largest, exponent);
    }
    return largest < 128;
}

INLINE float cut(double exact, u32 kept_bits) {
    float near = float(exact);
    u32 beyond = (__builtin_fabs(near) > __builtin_fabs(exact)) & (__builtin_fabs(exact) < 0x1p128);
    return bit_cast<float>((bit_cast<u32>(near) - beyond) & kept_bits);
}

struct Summing {
    u32 columns, depth, point;
    bool to_half;
    s32 lowest_addend;
    u64 terms;  // a bit for each of the first 64 of a row, which the next 64 repeat
};

// Adds the products of a row of a with eight columns of b to `sums`.
INLINE void add_products(const Summing& how, u32 row, u32 column, float* sums) {
    const s32 *a_digits = a.digits + row * how.depth, *a_exponents = a.exponents + row * how.depth;
    s32 largest[8], addends[8], own[8], totals[2][8] = {}, lost = 25 - how.point;
    EACH(j, 8) addends[j] = split(sums[j], how.lowest_addend, own[j]) << 2, largest[j] = std::max(own[j], kLowestExponent);
    for (u32 k = 0; k < how.depth; ++k) {
        const s32* exponents = b.exponents + k * how.columns + column;
        if (how.terms >> k % 64 & 1) { EACH(j, 8) largest[j] = std::max(largest[j], a_exponents[k] + exponents[j]); }
    }
    for (u32 k = 0; k < how.depth; ++k) {
        if (!(how.terms >> k % 64 & 1) || !a_digits[k]) continue;
        const s32 *exponents = b.exponents + k * how.columns + column, *digits = b.digits + k * how.columns + column;
        s32* total = totals[2 * k >= how.depth];
        EACH(j, 8) {
            s32 product = a_digits[k] * digits[j], shift = std::min(largest[j] - a_exponents[k] - exponents[j] + lost, 31);
            total[j] += with_sign_of(std::abs(product) << 5 >> shift, product);
        }
    }
    EACH(j, 8) {
        s32 addend = with_sign_of(addends[j] >> std::min(largest[j] - own[j] + lost, 31), bit_cast<s32>(sums[j]));
        double exact = (double(totals[0][j]) + totals[1][j] + addend) * bit_cast<double>(u64(1023 + largest[j] - how.point) << 52);
        float half = Half::widened(Half::narrowed(odd_float(exact))), single = cut(exact, how.point < 23 ? ~0u << 10 : ~0u);
        u32 result = pick(how.to_half, bit_cast<u32>(half), bit_cast<u32>(single));
        result = pick(result << 1, result, 0);
        sums[j] = bit_cast<float>(pick(own[j] == 128, bit_cast<u32>(sums[j]), result));
    }
}

// An infinity or a NaN among the factors decides a sum by the usual rules.
void mend_specials(const Product& product, const float* addends) {
    for (u32 at = 0; at < product.rows * product.columns; ++at) {
        double sum = addends[at];
        for (u32 k = 0, row = at / product.columns; k < product.depth; ++k)
            if (!product.is_sparse || product.a[row * product.depth + k] != kAbsent)
                sum += double(a.values[row * product.depth + k]) * b.values[k * product.columns + at % product.columns];
        if (!std::isfinite(sum)) d[at] = float(sum);
    }
}

void multiply_floats(Product& product, const Instruction& in, bool by_warpgroup) {
    u32 count = product.rows * product.columns;
    bool is_narrow = product.element_bits == 8, as_halves = is_narrow && !by_warpgroup;
    auto lowest = [&](Type type) { return format_of(as_halves ? Type::f16 : type).lowest_exponent(); };
    bool is_finite = unpack(a, product.a, product.rows * product.depth, product.a_type, lowest(product.a_type));
    is_finite &= unpack(b, product.b, product.depth * product.columns, product.b_type, lowest(product.b_type));
    static float addends[std::size(d)];
    widen(product.d, addends, count, product.c_type);
    bool to_half = product.d_type == Type::f16, in_halves = to_half && product.c_type == Type::f16;
    Summing how{product.columns, product.depth, is_narrow && by_warpgroup ? 13u : 25u, in_halves,
                format_of(in_halves ? Type::f16 : Type::f32).lowest_exponent(), ~u64(0)};
    auto add_all = [&] {
        for (u32 row = 0; row < product.rows; ++row)
            for (u32 column = 0; column < product.columns; column += 8)
                add_products(how, row, column, d + row * product.columns + column);
    };
    // A warp has no 8-bit floats of its own. It sums alternate pairs as halves, and then adds the addend.
    if (as_halves) {
        std::fill_n(d, count, 0.0f);
        how.terms = in.has(Mod::sp) ? 0x0f0f0f0f0f0f0f0f : 0x3333333333333333, add_all();
        how.terms = ~how.terms, add_all();
        EACH(i, count) d[i] += addends[i];
    } else {
        std::copy_n(addends, count, d);
        add_all();
    }
    if (!is_finite) mend_specials(product, addends);
    EACH(i, count) product.d[i] = pick(to_half, Half::narrowed(d[i]), pick(d[i] == d[i], bit_cast<u32>(d[i]), 0x7fffffff));
}

void multiply_integers(Product& product, const Instruction& in) {
    u32 unused = 32 - product.element_bits;
    auto extend = [&](const u32* bits, s32* values, u32 count, bool has_sign) {
        EACH(i, count) values[i] = has_sign ? s32(bits[i] << unused) >> unused : s32(bits[i] << unused >> unused);
    };
    extend(product.a, a.digits, product.rows * product.depth, is_signed(product.a_type));
    extend(product.b, b.digits, product.depth * product.columns, is_signed(product.b_type));
    for (u32 row = 0; row < product.rows; ++row) {
        s32 sums[kMostColumns];
        std::fill_n(sums, product.columns, 0);
        for (u32 k = 0; k < product.depth; ++k) {
            EACH(j, product.columns) sums[j] += a.digits[row * product.depth + k] * b.digits[k * product.columns + j];
        }
        for (u32 j = 0; j < product.columns; ++j) {
            u32& result = product.d[row * product.columns + j];
            s64 exact = s64(s32(result)) + sums[j];
            result = u32(in.has(Mod::satfinite) ? std::clamp<s64>(exact, INT32_MIN, INT32_MAX) : exact);
        }
    }
}

}  // namespace

void multiply(Product& product, const Instruction& in, bool by_warpgroup) {
    if (is_float(product.a_type)) multiply_floats(product, in, by_warpgroup);
    else multiply_integers(product, in);
}
