// Calls a kernel with arguments that are known by their addresses.
#pragma once
#include <goldenkit/signature.h>

namespace goldenkit {
template <unsigned... I> struct Indices {};
template <unsigned N, unsigned... I> struct UpTo : UpTo<N - 1, N - 1, I...> {};
template <unsigned... I> struct UpTo<0, I...> { using type = Indices<I...>; };

template <class... A, unsigned... I> void call(void (*kernel)(A...), void** arguments, Indices<I...>) {
    kernel(*static_cast<A*>(arguments[I])...);
}
}  // namespace goldenkit

template <class... A> void gk_call(void (*kernel)(A...), void** arguments) {
    goldenkit::call(kernel, arguments, typename goldenkit::UpTo<sizeof...(A)>::type{});
}
