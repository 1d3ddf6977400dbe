// Converts between float and the two 16-bit formats without a branch, rounding to the nearest.
#pragma once

#include "core/instruction.h"

INLINE u32 pick(bool first, u32 a, u32 b) { return b ^ ((a ^ b) & -u32(first)); }

struct Half {
    INLINE static float widened(u32 bits) {
        u32 size = bits & 0x7fff, normal = (size << 13) + pick(size >= 0x7c00, 0x70000000, 0x38000000);
        u32 subnormal = bit_cast<u32>(float(s32(size)) * 0x1p-24f);
        return bit_cast<float>((bits & 0x8000) << 16 | pick(size < 0x400, subnormal, normal));
    }

    INLINE static u32 narrowed(float value) {
        u32 bits = bit_cast<u32>(value), size = bits & 0x7fffffff;
        u32 normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
        // The last place of 0.5 is as large as the smallest subnormal, so this sum does the rounding.
        u32 subnormal = bit_cast<u32>(bit_cast<float>(size) + 0.5f) - 0x3f000000;
        u32 result = pick(size < 0x38800000, subnormal, pick(normal > 0x7c00, 0x7c00, normal));
        return pick(size > 0x7f800000, 0x7fff, (bits >> 16 & 0x8000) | result);
    }
};

struct Brain {
    INLINE static float widened(u32 bits) { return bit_cast<float>(bits << 16); }

    INLINE static u32 narrowed(float value) {
        u32 bits = bit_cast<u32>(value);
        return pick((bits & 0x7fffffff) > 0x7f800000, 0x7fff, (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
};

// Returns a + b with its last bit set if it is inexact. Rounding that to a narrower format is as good as rounding once.
INLINE double odd_sum(double a, double b) {
    double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
    u64 bits = bit_cast<u64>(sum), inexact = (error < 0) | (error > 0);
    return bit_cast<double>((bits - (inexact & (bits ^ bit_cast<u64>(error)) >> 63)) | inexact);
}

INLINE float odd_float(double value) {
    float near = float(value);
    u32 beyond = __builtin_fabs(near) > __builtin_fabs(value), within = __builtin_fabs(near) < __builtin_fabs(value);
    return bit_cast<float>((bit_cast<u32>(near) - beyond) | beyond | within);
}
