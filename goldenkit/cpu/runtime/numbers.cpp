// Narrow floats, and arithmetic with a chosen rounding.
#include <fenv.h>
#include <math.h>
#include <string.h>

#include "state.h"

namespace goldenkit {
namespace {

double power_of_two(int exponent) {
    uint64_t bits = uint64_t(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

unsigned largest_finite(Format format) {
    unsigned ones = (1u << (format.exponent_bits + format.mantissa_bits)) - 1;
    if (format.specials == Specials::InfAndNan) return ones - (1u << format.mantissa_bits);
    return ones - (format.specials == Specials::NanOnly);
}

// volatile keeps the compiler from moving the arithmetic out from between the two changes of mode.
template <class T, class Compute> T rounded(Rounding rounding, Compute compute) {
    if (rounding == Rounding::rn) return compute();
    fesetround(rounding == Rounding::rz ? FE_TOWARDZERO : rounding == Rounding::rd ? FE_DOWNWARD : FE_UPWARD);
    volatile T result = compute();
    fesetround(FE_TONEAREST);
    return result;
}

template <class T> T operate(Arithmetic op, Rounding rounding, volatile T a, volatile T b, volatile T c) {
    return rounded<T>(rounding, [&]() -> T {
        switch (op) {
            case Arithmetic::Add: return a + b;
            case Arithmetic::Multiply: return a * b;
            case Arithmetic::Divide: return a / b;
            case Arithmetic::Fma: return fma(T(a), T(b), T(c));
            default: return sqrt(T(a));
        }
    });
}

}  // namespace

GK_EXPORT unsigned gk_encode(double value, Format format, Rounding rounding, bool saturate) {
    unsigned sign_bit = 1u << (format.exponent_bits + format.mantissa_bits), sign = signbit(value) ? sign_bit : 0;
    unsigned largest = largest_finite(format);
    if (isnan(value)) return sign_bit - 1;
    unsigned overflow = saturate ? sign | largest : format.specials == Specials::InfAndNan ? sign | (largest + 1) : sign_bit - 1;
    if (isinf(value)) return overflow;

    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int lowest = 2 - (1 << (format.exponent_bits - 1)), exponent = int(bits >> 52 & 0x7ff) - 1023;
    if (exponent < lowest) exponent = lowest;
    double steps = fabs(value) * power_of_two(format.mantissa_bits - (exponent > 1000 ? 1000 : exponent));
    bool away = rounding == (sign ? Rounding::rd : Rounding::ru);
    steps = rounding == Rounding::rn ? rint(steps) : away ? ceil(steps) : floor(steps);
    // The implicit bit adds one to the exponent field, and a carry out of the mantissa another.
    uint64_t code = (uint64_t(exponent - lowest) << format.mantissa_bits) + uint64_t(steps);
    if (code <= largest) return sign | code;
    return rounding == Rounding::rn || away ? overflow : sign | largest;
}

GK_EXPORT float gk_decode(unsigned code, Format format) {
    unsigned sign_bit = 1u << (format.exponent_bits + format.mantissa_bits), magnitude = code & (sign_bit - 1);
    unsigned largest = largest_finite(format), implicit = 1u << format.mantissa_bits;
    int field = magnitude >> format.mantissa_bits, bias = (1 << (format.exponent_bits - 1)) - 1;
    double value = ((magnitude & (implicit - 1)) + (field ? implicit : 0)) * power_of_two((field ? field : 1) - bias - format.mantissa_bits);
    if (magnitude > largest) value = magnitude == largest + 1 && format.specials == Specials::InfAndNan ? INFINITY : NAN;
    return code & sign_bit ? -value : value;
}

GK_EXPORT float gk_float_op(Arithmetic op, Rounding rounding, float a, float b, float c) { return operate<float>(op, rounding, a, b, c); }
GK_EXPORT double gk_double_op(Arithmetic op, Rounding rounding, double a, double b, double c) { return operate<double>(op, rounding, a, b, c); }

GK_EXPORT float gk_to_float(long double value, Rounding rounding) {
    volatile long double exact = value;
    return rounded<float>(rounding, [&] { return float(exact); });
}
GK_EXPORT double gk_to_double(long double value, Rounding rounding) {
    volatile long double exact = value;
    return rounded<double>(rounding, [&] { return double(exact); });
}

}  // namespace goldenkit
