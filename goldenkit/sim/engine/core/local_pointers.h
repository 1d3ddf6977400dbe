// Generic addresses of local memory. One may carry its variable's start and size, above its 32 bits of offset.
#pragma once

#include "core/request.h"

constexpr u32 kBoundBits = 14;

inline u64 window_of(const Instruction& in) {
    return in.has(Mod::shared) ? kSharedWindow : in.has(Mod::local) ? kLocalWindow : 0;
}

inline bool is_local(u64 address) { return address >> 60 == kLocalWindow >> 60; }

INLINE u64 bounded(u64 address, u64 size) {
    u64 start = address & low_bits(32);
    return address + ((size << kBoundBits | start) << 32 & -u64(!((start | size) >> kBoundBits)));
}

// The top bit is set unless these bytes lie in the stack, and in the variable that the address names, if any.
INLINE u64 outside_local(u64 address, u64 size, u64 top) {
    u64 start = address >> 32 & low_bits(kBoundBits), extent = address >> (32 + kBoundBits) & low_bits(kBoundBits);
    u64 first = address & low_bits(32), end = first + size;
    return (top - end) | (((first - start) | (start + extent - end)) & -extent);
}
