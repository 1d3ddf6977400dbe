// Follows the user's file and exports what program.py needs. GK_KERNEL is the kernel's C++ name.
#pragma once
#include <goldenkit/signature.h>

namespace goldenkit {
template <unsigned... I> struct Indices {};
template <unsigned N, unsigned... I> struct UpTo : UpTo<N - 1, N - 1, I...> {};
template <unsigned... I> struct UpTo<0, I...> { using type = Indices<I...>; };

template <class... A, unsigned... I> void call(void (*kernel)(A...), void** arguments, Indices<I...>) {
    kernel(*static_cast<A*>(arguments[I])...);
}
template <class... A> void call(void (*kernel)(A...), void** arguments) {
    call(kernel, arguments, typename UpTo<sizeof...(A)>::type{});
}
}  // namespace goldenkit

extern "C" {
__attribute__((visibility("hidden"))) extern char __ehdr_start[], _end[];
// Shared arrays are thread-local, and their addresses follow from this one's.
__attribute__((used, aligned(65536))) thread_local char gk_shared_anchor;

#pragma GCC visibility push(default)
extern const goldenkit::Signature<decltype(&GK_KERNEL)> gk_signature;
const goldenkit::Signature<decltype(&GK_KERNEL)> gk_signature{};
void gk_entry(void** arguments) { goldenkit::call(&GK_KERNEL, arguments); }
void gk_addresses(void** found) {
    found[0] = __ehdr_start;
    found[1] = _end;
    found[2] = &gk_shared_anchor;
}
#pragma GCC visibility pop
}
