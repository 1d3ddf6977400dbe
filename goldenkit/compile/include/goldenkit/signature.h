// Has the compiler describe a kernel's parameters, for signature.py to read out of the binary.
// NVRTC and the host's compiler both include this, so it uses no standard header.
#pragma once

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
#define GOLDENKIT_DECLARE(BITS, FORMAT) \
    struct __nv_fp##BITS##_##FORMAT; struct __nv_fp##BITS##x2_##FORMAT; struct __nv_fp##BITS##x4_##FORMAT;
GOLDENKIT_DECLARE(8, e4m3) GOLDENKIT_DECLARE(8, e5m2) GOLDENKIT_DECLARE(8, e8m0)
GOLDENKIT_DECLARE(6, e2m3) GOLDENKIT_DECLARE(6, e3m2) GOLDENKIT_DECLARE(4, e2m1)

namespace goldenkit {

// In the order of KINDS in signature.py.
enum Kind : unsigned {
    Struct, Void, Bool, Char, Signed, Unsigned, Float, Half, BFloat16, E4M3, E5M2, E8M0, E2M3, E3M2, E2M1,
    Stream, Status, Tensor
};

// NVRTC would make a device variable of each static member, and hundreds of those are slow to load.
template <Kind K, unsigned LaneSize, unsigned Size> struct Described {
    enum : unsigned { kind = K, lane_size = LaneSize, size = Size };
};

template <class T, bool IsEnum = __is_enum(T)> struct Type : Described<Struct, sizeof(T), sizeof(T)> {};
template <class T> struct Type<T, true> : Type<__underlying_type(T)> {};
template <> struct Type<void> : Described<Void, 0, 0> {};

#define GOLDENKIT_TYPE(T, KIND, LANE_SIZE, LANES) \
    template <> struct Type<T, false> : Described<KIND, LANE_SIZE, LANE_SIZE * LANES> {};
#define GOLDENKIT_VECTORS(T, PREFIX, KIND)                                                        \
    GOLDENKIT_TYPE(T, KIND, sizeof(T), 1)                                                         \
    GOLDENKIT_TYPE(PREFIX##1, KIND, sizeof(T), 1) GOLDENKIT_TYPE(PREFIX##2, KIND, sizeof(T), 2)   \
    GOLDENKIT_TYPE(PREFIX##3, KIND, sizeof(T), 3) GOLDENKIT_TYPE(PREFIX##4, KIND, sizeof(T), 4)

GOLDENKIT_TYPE(bool, Bool, 1, 1)
GOLDENKIT_TYPE(char, Char, 1, 1)
GOLDENKIT_VECTORS(signed char, char, Signed)
GOLDENKIT_VECTORS(short, short, Signed)
GOLDENKIT_VECTORS(int, int, Signed)
GOLDENKIT_VECTORS(long, long, Signed)
GOLDENKIT_VECTORS(long long, longlong, Signed)
GOLDENKIT_VECTORS(unsigned char, uchar, Unsigned)
GOLDENKIT_VECTORS(unsigned short, ushort, Unsigned)
GOLDENKIT_VECTORS(unsigned, uint, Unsigned)
GOLDENKIT_VECTORS(unsigned long, ulong, Unsigned)
GOLDENKIT_VECTORS(unsigned long long, ulonglong, Unsigned)
GOLDENKIT_VECTORS(float, float, Float)
GOLDENKIT_VECTORS(double, double, Float)
GOLDENKIT_TYPE(__half, Half, 2, 1)
GOLDENKIT_TYPE(__half2, Half, 2, 2)
GOLDENKIT_TYPE(__nv_bfloat16, BFloat16, 2, 1)
GOLDENKIT_TYPE(__nv_bfloat162, BFloat16, 2, 2)

#define GOLDENKIT_BYTE_FLOATS(BITS, FORMAT, KIND)           \
    GOLDENKIT_TYPE(__nv_fp##BITS##_##FORMAT, KIND, 1, 1)    \
    GOLDENKIT_TYPE(__nv_fp##BITS##x2_##FORMAT, KIND, 1, 2)  \
    GOLDENKIT_TYPE(__nv_fp##BITS##x4_##FORMAT, KIND, 1, 4)

GOLDENKIT_BYTE_FLOATS(8, e4m3, E4M3)
GOLDENKIT_BYTE_FLOATS(8, e5m2, E5M2)
GOLDENKIT_BYTE_FLOATS(8, e8m0, E8M0)
GOLDENKIT_BYTE_FLOATS(6, e2m3, E2M3)
GOLDENKIT_BYTE_FLOATS(6, e3m2, E3M2)
GOLDENKIT_TYPE(__nv_fp4x2_e2m1, E2M1, 1, 1)
GOLDENKIT_TYPE(__nv_fp4x4_e2m1, E2M1, 1, 2)

// A pointer to a type that is only declared takes any buffer, as void* does.
template <class T, class = decltype(sizeof(0))> struct Complete : Type<void> {};
template <class T> struct Complete<T, decltype(sizeof(T))> : Type<T> {};

template <class T> struct Pointee : Complete<T> {};
template <> struct Pointee<void> : Type<void> {};
template <class T, decltype(sizeof(0)) N> struct Pointee<T[N]> : Pointee<T> {};

template <class T> struct Unqualified { using type = T; };
template <class T> struct Unqualified<const T> { using type = T; };
template <class T> struct Unqualified<volatile T> { using type = T; };
template <class T> struct Unqualified<const volatile T> { using type = T; };

template <class T> struct Parameter : Type<T> { enum : unsigned { pointer = 0 }; };
template <class T> struct Parameter<T*> : Pointee<typename Unqualified<T>::type> { enum : unsigned { pointer = 1 }; };

struct Entry { unsigned pointer, kind, lane_size, size; };

template <class Kernel> struct Signature;
template <class... A> struct Signature<void (*)(A...)> {
    char marker[24] = "goldenkit-signature-v1:";
    unsigned count = sizeof...(A);
    Entry entries[sizeof...(A) + 1] = {
        {Parameter<A>::pointer, Parameter<A>::kind, Parameter<A>::lane_size, Parameter<A>::size}...};
};
template <class... A> struct Signature<void (*)(A...) noexcept> : Signature<void (*)(A...)> {};

}  // namespace goldenkit

// For use where the user's macros are in force.
template <class Kernel> using gk_signature_of = goldenkit::Signature<Kernel>;
