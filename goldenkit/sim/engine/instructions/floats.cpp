// Floating-point arithmetic in every format and mode. An approximate instruction gives the nearest value,
// unless a GPU loses more than its last digits.
#include <cfenv>

#include "core/machine.h"
#include "instructions/formats.h"
#include "instructions/halves.h"

namespace {

double read(const Instruction& in, u64 bits) { return decode(bits, in.type, in.has(Mod::ftz)); }

u64 written(const Instruction& in, double value) {
    return clamped(in, in.has(Mod::ftz) ? encode_flushed(in, value, in.type) : encode(in, value, in.type), in.type);
}

// The operands and the result pass through volatile, so that the compiler keeps the operation between the changes of
// mode.
template <class Operation> double in_mode(int mode, Operation operation, double a, double b, double c) {
    std::fesetround(mode);
    std::feclearexcept(FE_INEXACT);
    volatile double x = a, y = b, z = c;
    volatile double result = operation(x, y, z);
    std::fesetround(FE_TONEAREST);
    return result;
}

// For a narrower format the double is rounded to odd, after which rounding again gives what rounding once would.
template <class Operation> u64 rounded(const Instruction& in, Operation operation, u64 a, u64 b = 0, u64 c = 0) {
    int mode = in.has(Mod::rz)   ? FE_TOWARDZERO
               : in.has(Mod::rm) ? FE_DOWNWARD
               : in.has(Mod::rp) ? FE_UPWARD
                                 : FE_TONEAREST;
    double x = read(in, a), y = read(in, b), z = read(in, c);
    // A double has more than twice the digits, so rounding a sum, product, quotient or root twice is harmless.
    if (mode == FE_TONEAREST) return written(in, operation(x, y, z));
    double result = in_mode(in.type == Type::f64 ? mode : FE_TOWARDZERO, operation, x, y, z);
    if (in.type == Type::f64) return written(in, result);
    if (result == 0) return written(in, in_mode(mode, operation, x, y, z));
    return written(in, bit_cast<double>(bit_cast<u64>(result) | bool(std::fetestexcept(FE_INEXACT))));
}

u64 sub(const Instruction& in, u64 a, u64 b, u64, u64) { return float_add(in, a, b ^ format_of(in.type).sign(), 0, 0); }

u64 mul(const Instruction& in, u64 a, u64 b, u64, u64) {
    return rounded(in, [](double x, double y, double) { return x * y; }, a, b);
}

u64 fused(const Instruction& in, u64 a, u64 b, u64 c, u64) {
    bool to_nearest = in.has(Mod::rn) && in.type != Type::f64;
    if (to_nearest) return written(in, odd_sum(read(in, a) * read(in, b), read(in, c)));
    return rounded(in, [](double x, double y, double z) { return std::fma(x, y, z); }, a, b, c);
}

u64 divide(const Instruction& in, u64 a, u64 b, u64, u64) {
    // div.approx multiplies by a reciprocal, which is 0 for so large a divisor.
    if (double y = read(in, b); in.has(Mod::approx) && std::abs(y) > 0x1p126)
        return written(in, read(in, a) * (0 * (1 / y)));
    return rounded(in, [](double x, double y, double) { return x / y; }, a, b);
}

// The approximate double-precision forms with .ftz work on the upper 32 bits alone.
u64 upper_half(const Instruction& in, u64 bits) {
    return in.type == Type::f64 && in.has(Mod::ftz) ? bits & ~low_bits(32) : bits;
}

u64 reciprocal(const Instruction& in, u64 a, u64, u64, u64) {
    return upper_half(in, rounded(in, [](double x, double, double) { return 1 / x; }, upper_half(in, a)));
}

u64 root(const Instruction& in, u64 a, u64, u64, u64) {
    return rounded(in, [](double x, double, double) { return std::sqrt(x); }, a);
}

u64 inverse_root(const Instruction& in, u64 a, u64, u64, u64) {
    return upper_half(in, written(in, 1 / std::sqrt(read(in, upper_half(in, a)))));
}

template <double (*function)(double)> u64 approximate(const Instruction& in, u64 a, u64, u64, u64) {
    return written(in, function(read(in, a)));
}

// A GPU first converts the angle to turns, in a float that it rounds toward zero. So the error grows with the angle.
// It keeps 25 bits of their fraction, so the sine of a tiny angle is 0.
template <double (*function)(double)> u64 periodic(const Instruction& in, u64 a, u64, u64, u64) {
    const double exact = read(in, a) * 0.15915494f;
    float turns = exact;
    if (std::abs(turns) > std::abs(exact)) turns = std::nextafter(turns, 0.0f);
    return written(in, function(2 * M_PI * std::trunc(std::fmod(double(turns), 1.0) * 0x1p25) / 0x1p25));
}

// Near 1 a GPU's error is absolute, and so a large share of the result.
double logarithm(double x) { return std::log2(x) + (x > 0.5 && x < 2 && x != 1 ? 0.6 * 0x1p-23 : 0); }

// A GPU's is good to about 17 bits where the curve bends, and to 19 where it is flat.
double hyperbolic_tangent(double x) {
    if (!(std::abs(x) > 0x1p-8)) return std::tanh(x);
    int power;
    const double fraction = std::frexp(std::tanh(x), &power), steps = std::abs(x) < 2 ? 0x1p17 : 0x1p19;
    return std::ldexp(std::nearbyint(fraction * steps) / steps, power);
}

u64 absolute(const Instruction& in, u64 a, u64, u64, u64) { return written(in, std::abs(read(in, a))); }
u64 negate(const Instruction& in, u64 a, u64, u64, u64) { return written(in, -read(in, a)); }

u64 copy_sign(const Instruction& in, u64 a, u64 b, u64, u64) {
    return (a & format_of(in.type).sign()) | (b & format_of(in.type).nan());
}

template <bool largest> u64 extreme(const Instruction& in, u64 a, u64 b, u64, u64) {
    return float_extreme(in, a, b, largest);
}

u64 test(const Instruction& in, u64 a, u64, u64, u64) {
    double x = read(in, a);
    bool subnormal = x != decode(a, in.type, true) && !std::isnan(x);
    if (in.has(Mod::finite)) return std::isfinite(x);
    if (in.has(Mod::infinite)) return std::isinf(x);
    if (in.has(Mod::normal)) return std::isfinite(x) && !subnormal;
    return in.has(Mod::subnormal) ? subnormal : std::isnan(x) == in.has(Mod::notanumber);
}

}  // namespace

extern const Handlers kFloats = {
    {"add.float", each<float_add>},     {"sub.float", each<sub>},
    {"mul.float", each<mul>},           {"fma", each<fused>},
    {"mad.float", each<fused>},         {"div.float", each<divide>},
    {"rcp", each<reciprocal>},          {"sqrt", each<root>},
    {"rsqrt", each<inverse_root>},      {"sin", each<periodic<sin>>},
    {"cos", each<periodic<cos>>},       {"lg2", each<approximate<logarithm>>},
    {"ex2", each<approximate<exp2>>},   {"tanh", each<approximate<hyperbolic_tangent>>},
    {"abs.float", each<absolute>},      {"neg.float", each<negate>},
    {"copysign", each<copy_sign>},      {"min.float", each<extreme<false>>},
    {"max.float", each<extreme<true>>}, {"testp", each<test>},
};

u64 float_add(const Instruction& in, u64 a, u64 b, u64, u64) {
    return rounded(in, [](double x, double y, double) { return x + y; }, a, b);
}

u64 float_extreme(const Instruction& in, u64 a, u64 b, bool largest) {
    double x = read(in, a), y = read(in, b);
    bool signs_differ = std::signbit(x) != std::signbit(y);
    if (in.has(Mod::xorsign)) x = std::abs(x), y = std::abs(y);
    bool second = x == y ? std::signbit(x) == largest : (y > x) == largest;
    double result = std::isnan(x) || std::isnan(y) ? (in.has(Mod::NaN) ? NAN : std::isnan(x) ? y : x) : second ? y : x;
    return written(in, in.has(Mod::xorsign) && signs_differ ? -result : result);
}
