// Makes a handler for one whole form, written so that the compiler takes all 32 lanes with vector instructions.
#pragma once

#include <type_traits>

#include "core/machine.h"

template <class T> __attribute__((noinline)) void blend(T* target, const T* source, u32 mask) {
    ALL_LANES(lane) target[lane] = masked(mask, lane, source[lane], target[lane]);
}

// Registers are read as whatever type an instruction names, so the engine is built with -fno-strict-aliasing.
template <class Form, class R, class A, class B, class C> struct Lanewise {
    using Bits = std::conditional_t<sizeof(R) == 8, u64, u32>;

    INLINE static Bits compute(A a, B b, C c) {
        R result = Form::compute(a, b, c);
        // A GPU has one NaN.
        if constexpr (std::is_same_v<R, float>) return result == result ? bit_cast<Bits>(result) : 0x7fffffff;
        else return bit_cast<Bits>(result);
    }

    __attribute__((noinline)) static void with_registers(Warp& warp, const Instruction& in, u32 mask) {
        Bits* target = warp.results<Bits>(in.operands[0]);
        const A* a = warp.lanes<A>(in.operands[1]);
        const B* b = warp.lanes<B>(in.operands[2]);
        const C* c = warp.lanes<C>(in.operands[3]);
        if (__builtin_expect(mask == kAllLanes, 1)) {
            ALL_LANES(lane) target[lane] = compute(a[lane], b[lane], c[lane]);
        } else if (__builtin_popcount(mask) <= 4) {
            FOR_LANES(lane, mask) target[lane] = compute(a[lane], b[lane], c[lane]);
        } else {
            alignas(64) Bits spare[32];
            ALL_LANES(lane) spare[lane] = compute(a[lane], b[lane], c[lane]);
            blend(target, spare, mask);
        }
    }

    static void with_number(Warp& warp, const Instruction& in, u32 mask) {
        if (mask != kAllLanes) return with_registers(warp, in, mask);
        Bits* target = warp.results<Bits>(in.operands[0]);
        const A* a = warp.lanes<A>(in.operands[1]);
        const B b = *warp.lanes<B>(in.operands[2]);
        const C* c = warp.lanes<C>(in.operands[3]);
        ALL_LANES(lane) target[lane] = compute(a[lane], b, c[lane]);
    }

    static NamedHandler one(const char* name) { return {name, with_registers}; }
    static NamedHandler both(const char* name) { return {name, with_registers, with_number}; }
};

#define LANEWISE(handlers, name, R, A, B, C, ...)                                                            \
    [] {                                                                                                     \
        struct Form {                                                                                        \
            INLINE static R compute(A a, [[maybe_unused]] B b, [[maybe_unused]] C c) { return __VA_ARGS__; } \
        };                                                                                                   \
        return Lanewise<Form, R, A, B, C>::handlers(name);                                                   \
    }()
#define MIXED(name, ...) LANEWISE(one, name, __VA_ARGS__)
#define SAME(name, T, ...) MIXED(name, T, T, T, T, __VA_ARGS__)
#define UNARY(name, R, A, ...) MIXED(name, R, A, u32, u32, __VA_ARGS__)
// For the forms whose second source is often a number.
#define BINARY(name, R, A, B, ...) LANEWISE(both, name, R, A, B, u32, __VA_ARGS__)
#define TEST(name, T, ...) BINARY(name, u32, T, T, __VA_ARGS__)
#define ORDERED(type, T, AS)                                                               \
    TEST("setp.eq." type, T, AS(a) == AS(b)), TEST("setp.lt." type, T, AS(a) < AS(b)),     \
        TEST("setp.le." type, T, AS(a) <= AS(b)), TEST("setp.gt." type, T, AS(a) > AS(b)), \
        TEST("setp.ge." type, T, AS(a) >= AS(b))
