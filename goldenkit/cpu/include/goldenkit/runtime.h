// What a kernel calls in the runtime. Both sides include this.
#pragma once

namespace goldenkit {
enum class Reduce { None, Count, And, Or };
enum class WarpOp {
    Sync, ActiveMask, Index, Up, Down, Xor, Ballot, All, Any, Uniform, MatchAny, MatchAll, Add, Min, Max, And, Or, BitXor
};
enum class Rounding { rn, rz, rd, ru };
enum class Arithmetic { Add, Multiply, Divide, Fma, Sqrt };
// Which codes of a narrow float are not numbers.
enum class Specials { InfAndNan, NanOnly, None };
struct Format { int exponent_bits, mantissa_bits; Specials specials; };
}  // namespace goldenkit

#pragma GCC visibility push(default)
extern "C" {
int gk_barrier(goldenkit::Reduce reduce, int predicate, int site, const char* file, int line);
unsigned long long gk_warp(goldenkit::WarpOp op, unsigned mask, unsigned long long value, int lane, int width);
// Threads switch only inside the runtime, so whatever runs between these two is atomic.
void gk_atomic_begin(const volatile void* address, unsigned size);
void gk_atomic_end();
void gk_limit_threads(long long most);
void gk_sleep();
long long gk_clock();
void* gk_dynamic_shared();
void gk_misaligned(__SIZE_TYPE__ address, __SIZE_TYPE__ alignment);
[[noreturn]] void gk_trap(const char* why);
[[noreturn]] void gk_unsupported(const char* feature);

[[gnu::const]] unsigned gk_encode(double value, goldenkit::Format format, goldenkit::Rounding rounding, bool saturate);
[[gnu::const]] float gk_decode(unsigned code, goldenkit::Format format);
[[gnu::const]] float gk_float_op(goldenkit::Arithmetic op, goldenkit::Rounding rounding, float a, float b, float c);
[[gnu::const]] double gk_double_op(goldenkit::Arithmetic op, goldenkit::Rounding rounding, double a, double b, double c);
[[gnu::const]] float gk_to_float(long double value, goldenkit::Rounding rounding);
[[gnu::const]] double gk_to_double(long double value, goldenkit::Rounding rounding);
}
#pragma GCC visibility pop
