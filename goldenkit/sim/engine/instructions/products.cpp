// An H100 takes exact products, aligns them and the addend to the largest exponent, cuts each to 25 bits after the
// point, and adds. A float result is cut too, and a half is rounded.
#include "instructions/products.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "instructions/formats.h"
#include "instructions/halves.h"

#define EACH(index, count) _Pragma("omp simd") for (u64 index = 0; index < (count); ++index)
#define FOUR_ROWS(index) _Pragma("GCC unroll 4") for (u64 index = 0; index < 4; ++index)

namespace {

void widen(const u32* bits, float* values, u32 count, Type type) {
    static const auto e4m3 = [] {
        std::array<float, 256> table;
        for (u32 code = 0; code < 256; ++code) table[code] = float(decode(code, Type::e4m3));
        return table;
    }();
    if (type == Type::f16) {
        EACH(i, count) values[i] = Half::widened(bits[i]);
    } else if (type == Type::bf16) {
        EACH(i, count) values[i] = Brain::widened(bits[i]);
    } else if (type == Type::e5m2) {
        EACH(i, count) values[i] = Half::widened(bits[i] << 8);
    } else if (type == Type::e4m3) {
        EACH(i, count) values[i] = e4m3[bits[i] & 255];
    } else {
        EACH(i, count) values[i] = bit_cast<float>(bits[i] & (type == Type::tf32 ? ~0x1fffu : ~0u));
    }
}

constexpr u32 kExponentBits = 0x7f800000;
constexpr u32 bits_of_power(s32 exponent) { return u32(exponent + 127) << 23; }

INLINE float finite_part(float value) {
    return bit_cast<float>(pick((~bit_cast<u32>(value) & kExponentBits) != 0, bit_cast<u32>(value), 0));
}

INLINE float unit_of(float value, s32 lowest) {
    s32 bits = bit_cast<s32>(value);
    return bit_cast<float>(pick((bits & 0x7fffffff) != 0, std::max<s32>(bits & kExponentBits, lowest), 0));
}

// Tells whether each value is 0, or within these powers of two.
bool is_moderate(const float* values, u32 count, s32 lowest, s32 highest) {
    u32 outside = 0, low = bits_of_power(lowest), range = bits_of_power(highest) - low;
#pragma omp simd reduction(| : outside)
    for (u32 i = 0; i < count; ++i) {
        u32 size = bit_cast<u32>(values[i]) & 0x7fffffff;
        outside |= (size != 0) & (size - low > range);
    }
    return !outside;
}

template <class Real> void unpack(Real* finite, Real* units, const float* values, u32 count, s32 lowest_exponent) {
    s32 lowest = bits_of_power(lowest_exponent);
    EACH(i, count) {
        float value = finite_part(values[i]);
        finite[i] = value;
        units[i] = unit_of(value, lowest);
    }
}

INLINE float cut(double exact, u32 kept_bits) {
    float near = float(exact);
    u32 beyond = (__builtin_fabs(near) > __builtin_fabs(exact)) & (__builtin_fabs(exact) < 0x1p128);
    return bit_cast<float>((bit_cast<u32>(near) - beyond) & kept_bits);
}

struct Summing {
    Product& product;
    u32 rows, columns, depth, point;
    u32 terms[kMostDepth], term_count;  // the places in a row of a that take part
};

// Adds the products of four rows of a with eight columns of b to d.
template <class Real, bool in_halves> INLINE void add_products(const Summing& how, u32 top, u32 left) {
    using Bits = std::conditional_t<sizeof(Real) == 4, s32, s64>;
    constexpr Real kLeast = sizeof(Real) == 4 ? 0x1p-90 : 0x1p-133;
    const u64 columns = how.columns, depth = how.depth;
    const u32 half = how.term_count / 2, kept = how.point < 23 ? ~0u << 10 : ~0u;
    const Real one = Real(1 << how.point);
    const double step = 1 / double(one);
    const auto& unpacked = std::get<Unpacked<Real>>(how.product.unpacked);
    float* sums = how.product.sums + top * columns + left;
    Bits largest[4][8];
    Real scales[4][8];
    s32 totals[2][4][8] = {};  // one alone could overflow
    auto each_term = [&](u32 first, u32 end, const Real* of_a, const Real* of_b,
                         auto add) __attribute__((always_inline)) {
        for (u32 term = first; term < end; ++term) {
            const Real *across = of_a + top * depth + how.terms[term], *down = of_b + how.terms[term] * columns + left;
            FOUR_ROWS(i) {
                EACH(j, 8) add(i, j, across[i * depth] * down[j]);
            }
        }
    };
    FOUR_ROWS(i) {
        EACH(j, 8) {
            Real unit = unit_of(finite_part(sums[i * columns + j]), bits_of_power(in_halves ? -14 : -126));
            largest[i][j] = std::max(bit_cast<Bits>(unit), bit_cast<Bits>(kLeast));
        }
    }
    each_term(0, 2 * half, unpacked.a_units, unpacked.b_units,
              [&](u64 i, u64 j, Real unit) { largest[i][j] = std::max(largest[i][j], bit_cast<Bits>(unit)); });
    FOUR_ROWS(i) {
        EACH(j, 8) scales[i][j] = one / bit_cast<Real>(largest[i][j]);
    }
    each_term(0, half, unpacked.a_values, unpacked.b_values,
              [&](u64 i, u64 j, Real x) { totals[0][i][j] += s32(x * scales[i][j]); });
    each_term(half, 2 * half, unpacked.a_values, unpacked.b_values,
              [&](u64 i, u64 j, Real x) { totals[1][i][j] += s32(x * scales[i][j]); });
    FOUR_ROWS(i) {
        EACH(j, 8) {
            float addend = sums[i * columns + j], finite = finite_part(addend);
            s32 with_addend = totals[0][i][j] + s32(finite * scales[i][j]);
            double exact = (double(with_addend) + totals[1][i][j]) * step * bit_cast<Real>(largest[i][j]);
            u32 result = bit_cast<u32>(in_halves ? Half::widened(Half::narrowed(odd_float(exact))) : cut(exact, kept));
            sums[i * columns + j] =
                bit_cast<float>(pick(finite == addend, pick(result << 1, result, 0), bit_cast<u32>(addend)));
        }
    }
}

template <class Real, bool in_halves> void add_all(const Summing& how) {
    for (u32 top = 0; top < how.rows; top += 4)
        for (u32 left = 0; left < how.columns; left += 8) add_products<Real, in_halves>(how, top, left);
}

template <class Real> void sum_products(Product& product, bool by_warpgroup) {
    auto& unpacked = std::get<Unpacked<Real>>(product.unpacked);
    float* d = product.sums;
    u32 count = product.rows * product.columns;
    bool is_narrow = product.element_bits == 8, as_halves = is_narrow && !by_warpgroup;
    auto lowest = [&](Type type) { return format_of(as_halves ? Type::f16 : type).lowest_exponent(); };
    unpack(unpacked.a_values, unpacked.a_units, product.widened_a, product.rows * product.depth,
           lowest(product.a_type));
    unpack(unpacked.b_values, unpacked.b_units, product.widened_b, product.depth * product.columns,
           lowest(product.b_type));
    Summing how{product, product.rows, product.columns, product.depth, is_narrow && by_warpgroup ? 13u : 25u, {}, 0};
    auto add_where = [&](u32 bit, u32 wanted) {
        how.term_count = 0;
        for (u32 k = 0; k < product.depth; ++k)
            if ((k & bit) == wanted) how.terms[how.term_count++] = k;
        bool in_halves = product.d_type == Type::f16 && product.c_type == Type::f16;
        (in_halves ? add_all<Real, true> : add_all<Real, false>)(how);
    };
    if (!as_halves) return std::copy_n(product.addends, count, d), add_where(0, 0);
    // A warp has no 8-bit floats of its own. It sums alternate pairs as halves, and then adds the addend.
    u32 pair = 2 << product.is_sparse;
    std::fill_n(d, count, 0.0f);
    add_where(pair, 0), add_where(pair, pair);
    EACH(i, count) d[i] += product.addends[i];
}

// An infinity or a NaN among the factors decides a sum by the usual rules.
void mend_specials(Product& product) {
    for (u32 at = 0; at < product.rows * product.columns; ++at) {
        double sum = product.addends[at];
        for (u32 k = 0, row = at / product.columns; k < product.depth; ++k)
            if (!product.is_sparse || product.a[row * product.depth + k] != kAbsent)
                sum += double(product.widened_a[row * product.depth + k]) *
                       product.widened_b[k * product.columns + at % product.columns];
        if (!std::isfinite(sum)) product.sums[at] = float(sum);
    }
}

void multiply_floats(Product& product, bool by_warpgroup) {
    u32 count = product.rows * product.columns, a_count = product.rows * product.depth,
        b_count = product.depth * product.columns;
    widen(product.a, product.widened_a, a_count, product.a_type);
    widen(product.b, product.widened_b, b_count, product.b_type);
    widen(product.d, product.addends, count, product.c_type);
    bool has_moderate_factors =
        is_moderate(product.widened_a, a_count, -32, 40) && is_moderate(product.widened_b, b_count, -32, 40);
    if (has_moderate_factors && is_moderate(product.addends, count, -90, 120))
        sum_products<float>(product, by_warpgroup);
    else sum_products<double>(product, by_warpgroup);
    if (!has_moderate_factors) mend_specials(product);
    u32* results = product.d;
    const float* d = product.sums;
    if (product.d_type == Type::f16) {
        EACH(i, count) results[i] = Half::narrowed(d[i]);
    } else {
        EACH(i, count) results[i] = pick(d[i] == d[i], bit_cast<u32>(d[i]), 0x7fffffff);
    }
}

void multiply_integers(Product& product, const Instruction& in) {
    s32 *first = reinterpret_cast<s32*>(product.widened_a), *second = reinterpret_cast<s32*>(product.widened_b);
    const u64 columns = product.columns;
    u32 unused = 32 - product.element_bits;
    auto extend = [&](const u32* bits, s32* values, u32 count, bool has_sign) {
        EACH(i, count) values[i] = has_sign ? s32(bits[i] << unused) >> unused : s32(bits[i] << unused >> unused);
    };
    extend(product.a, first, product.rows * product.depth, is_signed(product.a_type));
    extend(product.b, second, product.depth * product.columns, is_signed(product.b_type));
    for (u32 row = 0; row < product.rows; ++row) {
        s32 sums[kMostColumns];
        std::fill_n(sums, product.columns, 0);
        for (u32 k = 0; k < product.depth; ++k) {
            s32 factor = first[row * product.depth + k];
            EACH(j, columns) sums[j] += factor * second[k * columns + j];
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
    if (is_float(product.a_type)) multiply_floats(product, by_warpgroup);
    else multiply_integers(product, in);
}
