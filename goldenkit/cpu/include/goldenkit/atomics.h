// Atomics, and loads and stores with cache hints.
#pragma once

#define GK_ATOMIC_IN_SCOPE(NAME, T, PARAMETERS, ...)  \
    GK_INLINE T NAME PARAMETERS {                     \
        gk_atomic_begin(address, sizeof(T));          \
        T old = *address;                             \
        *address = __VA_ARGS__;                       \
        gk_atomic_end();                              \
        return old;                                   \
    }
#define GK_ATOMIC_TAKING(NAME, T, PARAMETERS, ...)                  \
    GK_ATOMIC_IN_SCOPE(NAME, T, PARAMETERS, __VA_ARGS__)            \
    GK_ATOMIC_IN_SCOPE(NAME##_block, T, PARAMETERS, __VA_ARGS__)    \
    GK_ATOMIC_IN_SCOPE(NAME##_system, T, PARAMETERS, __VA_ARGS__)
#define GK_ATOMIC(NAME, T, ...) GK_ATOMIC_TAKING(NAME, T, (T* address, T value), __VA_ARGS__)
#define GK_ATOMIC_CAS(T) GK_ATOMIC_TAKING(atomicCAS, T, (T* address, T expected, T value), old == expected ? value : old)
#define GK_ORDERED_ATOMICS(T)                               \
    GK_ATOMIC(atomicMin, T, value < old ? value : old)      \
    GK_ATOMIC(atomicMax, T, value > old ? value : old)      \
    GK_ATOMIC(atomicAnd, T, old & value)                    \
    GK_ATOMIC(atomicOr, T, old | value)                     \
    GK_ATOMIC(atomicXor, T, old ^ value)
#define GK_INTEGER_ATOMICS(T) \
    GK_ORDERED_ATOMICS(T) GK_ATOMIC_CAS(T) GK_ATOMIC(atomicAdd, T, old + value) GK_ATOMIC(atomicExch, T, value)

GK_INTEGER_ATOMICS(int)
GK_INTEGER_ATOMICS(unsigned)
GK_INTEGER_ATOMICS(unsigned long long)
GK_ORDERED_ATOMICS(long long)
GK_ATOMIC_CAS(unsigned short)
GK_ATOMIC(atomicSub, int, old - value)
GK_ATOMIC(atomicSub, unsigned, old - value)
GK_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
GK_ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
GK_ATOMIC(atomicExch, float, value)
GK_ATOMIC(atomicAdd, float, old + value)
GK_ATOMIC(atomicAdd, double, old + value)
GK_ATOMIC(atomicAdd, float2, float2{old.x + value.x, old.y + value.y})
GK_ATOMIC(atomicAdd, float4, float4{old.x + value.x, old.y + value.y, old.z + value.z, old.w + value.w})

#define GK_LOAD(NAME) \
    template <class T> GK_INLINE T NAME(const T* address) { __threadfence(); return *address; }
#define GK_STORE(NAME) \
    template <class T> GK_INLINE void NAME(T* address, typename goldenkit::Identity<T>::type value) { *address = value; }
GK_LOAD(__ldg) GK_LOAD(__ldca) GK_LOAD(__ldcg) GK_LOAD(__ldcs) GK_LOAD(__ldcv) GK_LOAD(__ldlu)
GK_STORE(__stwb) GK_STORE(__stcg) GK_STORE(__stcs) GK_STORE(__stwt)
