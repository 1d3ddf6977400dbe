// Makes a handler for one whole form, written so that the compiler takes all 32 lanes with vector instructions.
#pragma once

#include <type_traits>

#include "machine.h"

template <class T> __attribute__((noinline)) void blend(T* target, const T* source, u32 mask) {
    ALL_LANES(lane) {
        T stays = T(mask >> lane & 1) - 1;
        target[lane] = (target[lane] & stays) | (source[lane] & ~stays);
    }
}

// Registers are read as whatever type an instruction names, so the engine is built with -fno-strict-aliasing.
template <class Form, class R, class A, class B, class C> void all_lanes(Warp& warp, const Instruction& in, u32 mask) {
    using Bits = std::conditional_t<sizeof(R) == 8, u64, u32>;
    Bits* target = warp.lanes<Bits>(in.operands[0]);
    const A* a = warp.lanes<A>(in.operands[1]);
    const B* b = warp.lanes<B>(in.operands[2]);
    const C* c = warp.lanes<C>(in.operands[3]);
    auto compute = [&](u32 lane) __attribute__((always_inline)) {
        R result = Form::compute(a[lane], b[lane], c[lane]);
        // A GPU has one NaN.
        if constexpr (std::is_same_v<R, float>) return result == result ? bit_cast<Bits>(result) : 0x7fffffff;
        else return bit_cast<Bits>(result);
    };
    if (__builtin_expect(mask == kAllLanes, 1)) {
        ALL_LANES(lane) target[lane] = compute(lane);
    } else if (__builtin_popcount(mask) <= 4) {
        FOR_LANES(lane, mask) target[lane] = compute(lane);
    } else {
        static Bits spare[32];
        ALL_LANES(lane) spare[lane] = compute(lane);
        blend(target, spare, mask);
    }
}

#define MIXED(name, R, A, B, C, ...)                                                                    \
    {name, [] {                                                                                         \
         struct Form {                                                                                  \
             INLINE static R compute(A a, [[maybe_unused]] B b, [[maybe_unused]] C c) { return __VA_ARGS__; } \
         };                                                                                             \
         return Handler(all_lanes<Form, R, A, B, C>);                                                   \
     }()}
#define SAME(name, T, ...) MIXED(name, T, T, T, T, __VA_ARGS__)
#define UNARY(name, R, A, ...) MIXED(name, R, A, u32, u32, __VA_ARGS__)
#define TEST(name, T, ...) MIXED(name, u32, T, T, u32, __VA_ARGS__)
#define ORDERED(type, T, AS)                                                                \
    TEST("setp.eq." type, T, AS(a) == AS(b)), TEST("setp.lt." type, T, AS(a) < AS(b)),      \
    TEST("setp.le." type, T, AS(a) <= AS(b)), TEST("setp.gt." type, T, AS(a) > AS(b)),      \
    TEST("setp.ge." type, T, AS(a) >= AS(b))
