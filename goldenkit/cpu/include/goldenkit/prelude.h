// CUDA C++ for the host's compiler: what every .cu file has without including anything.
// No libc header is included, so a kernel may be called `index`, `select` or `gamma`.
#pragma once

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0

// __device__, __shared__, __launch_bounds__, __cluster_dims__ and asm are left for rewrite.py.
#define __global__
#define __device__ __device__
#define __host__
#define __constant__ __attribute__((__used__))
#define __managed__ __attribute__((__used__))
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __inline_hint__
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((__aligned__(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
// The compiler would take these as a promise that no other thread writes during a barrier.
#define __restrict__
#define __restrict
#define __builtin_assume(condition) ((void)0)

// Inlined even at -O1, so that a fault inside one of these leads back to the user's line.
#define GK_INLINE inline __attribute__((always_inline))
// Gives way to the user's own function of the same signature, as CUDA's min and max do.
#define GK_DEFAULT template <class = void> GK_INLINE

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;

#include "runtime.h"

namespace goldenkit {
template <class To, class From> GK_INLINE To bit_cast(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}
template <class T> struct Identity { using type = T; };
}  // namespace goldenkit

#ifdef __clang__
// clang_ir.py puts a call before each copy of a struct.
extern "C" GK_INLINE __attribute__((used, no_sanitize("alignment"))) void gk_check_alignment(const void* address, size_t alignment) {
    if ((size_t)address & (alignment - 1)) gk_misaligned((size_t)address, alignment);
}
#endif

#include "vectors.h"
#include "maths.h"
#include "integers.h"
#include "threads.h"
#include "atomics.h"

#pragma GCC visibility push(default)
extern "C" {
int printf(const char* format, ...);
void* memcpy(void* target, const void* source, size_t size);
void* memset(void* target, int byte, size_t size);
void* malloc(size_t size);
void free(void* pointer);
}
#pragma GCC visibility pop

#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : gk_trap("failed assert(" #__VA_ARGS__ ")"))
#endif
#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)

GK_INLINE void gk_launch_bounds(long long threads, long long = 0, long long = 0) { gk_limit_threads(threads); }
GK_INLINE void __trap() { gk_trap("called __trap()"); }
GK_INLINE void __brkpt() { gk_trap("called __brkpt()"); }
GK_INLINE size_t __cvta_generic_to_shared(const void*) { gk_unsupported("shared-memory addresses for PTX"); }
