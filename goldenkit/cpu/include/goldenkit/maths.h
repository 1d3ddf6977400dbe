// CUDA's maths functions. The host's libm computes them, so the last digit can differ from a GPU's.
#pragma once

// The templates keep integer and mixed arguments from being ambiguous.
#define GK_UNARY_AS(NAME, R, FLOAT, DOUBLE)                        \
    GK_INLINE R(float) NAME##f(float x) { return FLOAT; }          \
    GK_INLINE R(float) NAME(float x) { return FLOAT; }             \
    GK_INLINE R(double) NAME(double x) { return DOUBLE; }          \
    template <class T, class = typename goldenkit::Number<T>::type> \
    GK_INLINE R(double) NAME(T x) { return NAME(double(x)); }
#define GK_SAME(T) T
#define GK_INT(T) int
#define GK_LONG(T) long
#define GK_LONG_LONG(T) long long
#define GK_UNARY_TO(NAME, R) GK_UNARY_AS(NAME, R, __builtin_##NAME##f(x), __builtin_##NAME(x))
#define GK_UNARY(NAME) GK_UNARY_TO(NAME, GK_SAME)
#define GK_DERIVED(NAME, ...) GK_UNARY_AS(NAME, GK_SAME, [](double x) { return __VA_ARGS__; }(x), __VA_ARGS__)
#define GK_BINARY_AS(NAME, FLOAT, DOUBLE)                          \
    GK_INLINE float NAME##f(float x, float y) { return FLOAT; }    \
    GK_INLINE float NAME(float x, float y) { return FLOAT; }       \
    GK_INLINE double NAME(double x, double y) { return DOUBLE; }   \
    template <class A, class B, class = typename goldenkit::Number<A>::type, class = typename goldenkit::Number<B>::type> \
    GK_INLINE double NAME(A x, B y) { return NAME(double(x), double(y)); }
#define GK_BINARY(NAME) GK_BINARY_AS(NAME, __builtin_##NAME##f(x, y), __builtin_##NAME(x, y))

namespace goldenkit {
// Has `type` only for the built-in numbers and enums.
template <class T, bool = __is_class(T) || __is_union(T)> struct Number {};
template <class T> struct Number<T, false> { using type = T; };
template <class T> struct Number<T*, false> {};

// As on a GPU, a NaN loses to a number, and -0 is below +0.
template <class T> GK_INLINE T lesser(T x, T y) { return y != y || x < y || (x == y && __builtin_signbit(x)) ? x : y; }
template <class T> GK_INLINE T greater(T x, T y) { return y != y || x > y || (x == y && __builtin_signbit(y)) ? x : y; }

inline double sin_pi(double x) {
    double whole = __builtin_rint(x), sine = __builtin_sin(3.141592653589793 * (x - whole));
    return sine == 0 ? __builtin_copysign(0, x) : __builtin_fmod(whole, 2) == 0 ? sine : -sine;
}

// Bisection is slow but right for any monotone function, tails included.
inline double inverse_erfc(double y) {
    if (!(y > 0 && y < 2)) return y == 0 ? __builtin_inf() : y == 2 ? -__builtin_inf() : __builtin_nan("");
    long double low = -30, high = 30;
    for (int step = 0; step < 90; ++step) {
        long double middle = (low + high) / 2;
        (__builtin_erfcl(middle) > y ? low : high) = middle;
    }
    return y == 1 ? 0 : low;
}
inline double inverse_erf(double y) {
    if (__builtin_fabs(y) > 0.5 || y != y) return __builtin_copysign(inverse_erfc(1 - __builtin_fabs(y)), y);
    double x = y;
    for (int step = 0; step < 8; ++step) x -= (__builtin_erf(x) - y) * 0.886226925452758 * __builtin_exp(x * x);
    return x;
}

// A GPU's conversions saturate. NaN becomes 0, except that from a double or to 64 bits it becomes the sign bit alone.
template <class T, class F> GK_INLINE T to_integer(F value, Rounding rounding) {
    constexpr T top = T(1ull << (8 * sizeof(T) - 1)), lowest = T(-1) < 0 ? top : 0, highest = ~lowest;
    if (value != value) return sizeof(T) == 8 || sizeof(F) == 8 ? top : 0;
    double x = rounding == Rounding::rn   ? __builtin_rint(value)
               : rounding == Rounding::rz ? __builtin_trunc(value)
               : rounding == Rounding::rd ? __builtin_floor(value)
                                          : __builtin_ceil(value);
    return x <= double(lowest) ? lowest : x >= double(highest) ? highest : T(x);
}

// The integer types, other than bool, to which CUDA's narrow floats convert with saturation.
template <class T, class = decltype(T() % 2), class = decltype(++*static_cast<T*>(nullptr)), class = char[!__is_class(T)]>
using Whole = T;
}  // namespace goldenkit

GK_UNARY(acos) GK_UNARY(acosh) GK_UNARY(asin) GK_UNARY(asinh) GK_UNARY(atan) GK_UNARY(atanh) GK_UNARY(cbrt)
GK_UNARY(ceil) GK_UNARY(cos) GK_UNARY(cosh) GK_UNARY(erf) GK_UNARY(erfc) GK_UNARY(exp) GK_UNARY(exp2) GK_UNARY(expm1)
GK_UNARY(fabs) GK_UNARY(floor) GK_UNARY(lgamma) GK_UNARY(log) GK_UNARY(log10) GK_UNARY(log1p) GK_UNARY(log2)
GK_UNARY(logb) GK_UNARY(nearbyint) GK_UNARY(rint) GK_UNARY(round) GK_UNARY(sin) GK_UNARY(sinh) GK_UNARY(sqrt)
GK_UNARY(tan) GK_UNARY(tanh) GK_UNARY(tgamma) GK_UNARY(trunc)
GK_UNARY_TO(ilogb, GK_INT) GK_UNARY_TO(lrint, GK_LONG) GK_UNARY_TO(lround, GK_LONG)
GK_UNARY_TO(llrint, GK_LONG_LONG) GK_UNARY_TO(llround, GK_LONG_LONG)
GK_DERIVED(rsqrt, 1 / __builtin_sqrt(x))
GK_DERIVED(rcbrt, 1 / __builtin_cbrt(x))
GK_DERIVED(exp10, __builtin_pow(10, x))
GK_DERIVED(sinpi, goldenkit::sin_pi(x))
GK_DERIVED(cospi, goldenkit::sin_pi(0.5 - __builtin_fabs(__builtin_remainder(x, 2))))
GK_DERIVED(erfinv, goldenkit::inverse_erf(x))
GK_DERIVED(erfcinv, goldenkit::inverse_erfc(x))
GK_DERIVED(normcdf, __builtin_erfc(-x / 1.4142135623730951) / 2)
GK_DERIVED(normcdfinv, -1.4142135623730951 * goldenkit::inverse_erfc(2 * x))

GK_BINARY(atan2) GK_BINARY(copysign) GK_BINARY(fdim) GK_BINARY(fmod) GK_BINARY(hypot) GK_BINARY(nextafter)
GK_BINARY(pow) GK_BINARY(remainder)
GK_BINARY_AS(fmin, goldenkit::lesser(x, y), goldenkit::lesser(x, y))
GK_BINARY_AS(fmax, goldenkit::greater(x, y), goldenkit::greater(x, y))
GK_BINARY_AS(rhypot, 1 / __builtin_hypot(x, y), 1 / __builtin_hypot(x, y))
GK_INLINE float pow(float x, int y) { return powf(x, y); }

// NAME is the suffix of the functions' own names, and LIBM that of the host's.
#define GK_OTHER_FUNCTIONS(T, NAME, LIBM)                                                                  \
    GK_INLINE T fma##NAME(T a, T b, T c) { return __builtin_fma##LIBM(a, b, c); }                          \
    GK_INLINE T ldexp##NAME(T x, int power) { return __builtin_ldexp##LIBM(x, power); }                    \
    GK_INLINE T scalbn##NAME(T x, int power) { return __builtin_ldexp##LIBM(x, power); }                   \
    GK_INLINE T frexp##NAME(T x, int* power) { int p; T m = __builtin_frexp##LIBM(x, &p); *power = p; return m; } \
    GK_INLINE T modf##NAME(T x, T* whole) { T w; T part = __builtin_modf##LIBM(x, &w); *whole = w; return part; } \
    GK_INLINE void sincos##NAME(T x, T* sine, T* cosine) { *sine = sin(x); *cosine = cos(x); }             \
    GK_INLINE void sincospi##NAME(T x, T* sine, T* cosine) { *sine = sinpi(x); *cosine = cospi(x); }
GK_OTHER_FUNCTIONS(float, f, f)
GK_OTHER_FUNCTIONS(float, , f)
GK_OTHER_FUNCTIONS(double, , )

#define GK_OVERLOADS(T)                                                \
    GK_INLINE bool isnan(T x) { return x != x; }                       \
    GK_INLINE bool isinf(T x) { return __builtin_isinf(x); }           \
    GK_INLINE bool isfinite(T x) { return __builtin_isfinite(x); }     \
    GK_INLINE bool signbit(T x) { return __builtin_signbit(x); }       \
    GK_INLINE T abs(T x) { return fabs(x); }
GK_OVERLOADS(float)
GK_OVERLOADS(double)
#define GK_FLOAT_MIN_MAX(R, A, B)                                  \
    GK_DEFAULT R min(A a, B b) { return fmin(R(a), R(b)); }        \
    GK_DEFAULT R max(A a, B b) { return fmax(R(a), R(b)); }
GK_FLOAT_MIN_MAX(float, float, float)
GK_FLOAT_MIN_MAX(double, double, double)
GK_FLOAT_MIN_MAX(double, float, double)
GK_FLOAT_MIN_MAX(double, double, float)

GK_INLINE float nanf(const char*) { return __builtin_nanf(""); }
GK_INLINE double nan(const char*) { return __builtin_nan(""); }
GK_INLINE float norm3df(float a, float b, float c) { return hypot(hypot(double(a), b), c); }
GK_INLINE float rnorm3df(float a, float b, float c) { return rhypot(hypot(double(a), b), c); }
GK_INLINE double norm3d(double a, double b, double c) { return hypot(hypot(a, b), c); }
GK_INLINE double rnorm3d(double a, double b, double c) { return rhypot(hypot(a, b), c); }
GK_INLINE int __isnanf(float x) { return isnan(x); }
GK_INLINE int __isinff(float x) { return isinf(x); }
GK_INLINE int __finitef(float x) { return isfinite(x); }

// The fast intrinsics are as accurate here as the plain functions.
#define GK_FAST(NAME) GK_INLINE float __##NAME(float x) { return NAME(x); }
GK_FAST(expf) GK_FAST(exp10f) GK_FAST(logf) GK_FAST(log2f) GK_FAST(log10f) GK_FAST(sinf) GK_FAST(cosf) GK_FAST(tanf)
GK_FAST(tanhf)
GK_INLINE float __powf(float x, float y) { return exp2(double(y) * log2(double(x))); }
GK_INLINE void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
GK_INLINE float __fdividef(float x, float y) { return x / y; }
GK_INLINE float fdividef(float x, float y) { return x / y; }
GK_INLINE float __frsqrt_rn(float x) { return rsqrtf(x); }
GK_INLINE float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }

#define GK_REINTERPRET(NAME, To, From) GK_INLINE To NAME(From x) { return goldenkit::bit_cast<To>(x); }
GK_REINTERPRET(__float_as_int, int, float)
GK_REINTERPRET(__float_as_uint, unsigned, float)
GK_REINTERPRET(__int_as_float, float, int)
GK_REINTERPRET(__uint_as_float, float, unsigned)
GK_REINTERPRET(__double_as_longlong, long long, double)
GK_REINTERPRET(__longlong_as_double, double, long long)
GK_INLINE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
GK_INLINE int __double2loint(double x) { return __double_as_longlong(x); }
GK_INLINE double __hiloint2double(int high, int low) { return __longlong_as_double((unsigned long long)high << 32 | unsigned(low)); }

#define GK_EACH_ROUNDING(MACRO, ...) MACRO(rn, __VA_ARGS__) MACRO(rz, __VA_ARGS__) MACRO(rd, __VA_ARGS__) MACRO(ru, __VA_ARGS__)
#define GK_OP(T, OP, MODE, a, b, c) gk_##T##_op(goldenkit::Arithmetic::OP, goldenkit::Rounding::MODE, a, b, c)
#define GK_ROUNDED_ARITHMETIC(MODE, T, P, FMA)                                                    \
    GK_INLINE T __##P##add_##MODE(T a, T b) { return GK_OP(T, Add, MODE, a, b, 0); }              \
    GK_INLINE T __##P##sub_##MODE(T a, T b) { return GK_OP(T, Add, MODE, a, -b, 0); }             \
    GK_INLINE T __##P##mul_##MODE(T a, T b) { return GK_OP(T, Multiply, MODE, a, b, 0); }         \
    GK_INLINE T __##P##div_##MODE(T a, T b) { return GK_OP(T, Divide, MODE, a, b, 0); }           \
    GK_INLINE T __##P##rcp_##MODE(T a) { return GK_OP(T, Divide, MODE, 1, a, 0); }                \
    GK_INLINE T __##P##sqrt_##MODE(T a) { return GK_OP(T, Sqrt, MODE, a, 0, 0); }                 \
    GK_INLINE T __##FMA##_##MODE(T a, T b, T c) { return GK_OP(T, Fma, MODE, a, b, c); }
GK_EACH_ROUNDING(GK_ROUNDED_ARITHMETIC, float, f, fmaf)
GK_EACH_ROUNDING(GK_ROUNDED_ARITHMETIC, double, d, fma)

#define GK_CONVERSIONS(MODE, F, NAME, T)                                                                       \
    GK_INLINE T __##F##2##NAME##_##MODE(F x) { return goldenkit::to_integer<T>(x, goldenkit::Rounding::MODE); } \
    GK_INLINE F __##NAME##2##F##_##MODE(T x) { return gk_to_##F(x, goldenkit::Rounding::MODE); }
#define GK_INTEGER_CONVERSIONS(MODE, F)                                                    \
    GK_CONVERSIONS(MODE, F, int, int) GK_CONVERSIONS(MODE, F, uint, unsigned)              \
    GK_CONVERSIONS(MODE, F, ll, long long) GK_CONVERSIONS(MODE, F, ull, unsigned long long)
#define GK_NARROWING(MODE, F) GK_INLINE F __double2float_##MODE(double x) { return gk_to_float(x, goldenkit::Rounding::MODE); }
GK_EACH_ROUNDING(GK_INTEGER_CONVERSIONS, float)
GK_EACH_ROUNDING(GK_INTEGER_CONVERSIONS, double)
GK_EACH_ROUNDING(GK_NARROWING, float)
