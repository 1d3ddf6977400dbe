// Vector types, with CUDA's alignments.
#pragma once

#define GK_VECTORS(NAME, T)                                                                     \
    struct NAME##1 { T x; };                                                                    \
    struct alignas(2 * sizeof(T)) NAME##2 { T x, y; };                                          \
    struct NAME##3 { T x, y, z; };                                                              \
    struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) NAME##4 { T x, y, z, w; };               \
    GK_INLINE constexpr NAME##1 make_##NAME##1(T x) { return {x}; }                             \
    GK_INLINE constexpr NAME##2 make_##NAME##2(T x, T y) { return {x, y}; }                     \
    GK_INLINE constexpr NAME##3 make_##NAME##3(T x, T y, T z) { return {x, y, z}; }             \
    GK_INLINE constexpr NAME##4 make_##NAME##4(T x, T y, T z, T w) { return {x, y, z, w}; }

GK_VECTORS(char, signed char)
GK_VECTORS(uchar, unsigned char)
GK_VECTORS(short, short)
GK_VECTORS(ushort, unsigned short)
GK_VECTORS(int, int)
GK_VECTORS(uint, unsigned)
GK_VECTORS(long, long)
GK_VECTORS(ulong, unsigned long)
GK_VECTORS(longlong, long long)
GK_VECTORS(ulonglong, unsigned long long)
GK_VECTORS(float, float)
GK_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
