// Describes a host function to goldenkit, and calls it with arguments that are given as bytes.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "signature.h"

namespace at {
class Tensor;
}

namespace goldenkit {

template <> struct Parameter<at::Tensor> : Described<Tensor, 8, 8> { enum : unsigned { pointer = 0 }; };
template <class T> struct Parameter<const T&> : Parameter<T> {};
template <class T> struct Parameter<T&&> : Parameter<T> {};
template <class T> struct Parameter<T&> : Parameter<T> { enum : unsigned { pointer = 2 }; };
template <class T> struct Parameter<T*&> : Parameter<unsigned long long&> {};
template <> struct Parameter<cudaStream_t> : Described<Stream, 8, 8> { enum : unsigned { pointer = 0 }; };

struct Nothing {};
template <> struct Parameter<Nothing> : Type<void> { enum : unsigned { pointer = 0 }; };
struct Checked {};
template <> struct Parameter<Checked> : Described<Status, 4, 4> { enum : unsigned { pointer = 0 }; };

template <class T> struct Returned { using type = T; };
template <> struct Returned<void> { using type = Nothing; };
template <> struct Returned<cudaError_t> { using type = Checked; };

template <class T>
constexpr bool is_plain = std::is_void<T>::value || std::is_same<std::decay_t<T>, at::Tensor>::value ||
                          std::is_trivially_destructible<std::decay_t<T>>::value;

// The result comes first, as if it were a parameter.
template <class R, class... A> constexpr auto describe(R (*)(A...)) {
    static_assert((is_plain<R> && ... && is_plain<A>), "it takes or returns an object that owns something");
    return Signature<void (*)(typename Returned<std::decay_t<R>>::type, A...)>{};
}

template <class R, class... A, std::size_t... I>
void invoke(R (*function)(A...), void** places, std::index_sequence<I...>) {
    auto call = [&]() -> R {
        return function(static_cast<A>(*static_cast<std::remove_reference_t<A>*>(places[1 + I]))...);
    };
    if constexpr (std::is_void<R>::value) {
        call();
    } else if constexpr (std::is_same<std::decay_t<R>, at::Tensor>::value) {
        static std::decay_t<R> kept;  // until Python has taken its own reference
        kept = call();
        std::memcpy(places[0], static_cast<void*>(&kept), sizeof kept);
    } else {
        std::decay_t<R> result = call();
        std::memcpy(places[0], &result, sizeof result);
    }
}

template <class Prototype> struct Overload;
template <class... A> struct Overload<void(A...)> {
    template <class R> static constexpr auto of(R (*function)(A...)) { return function; }
};

}  // namespace goldenkit

// For use where the user's macros are in force.
template <class Prototype> using gk_overload = goldenkit::Overload<Prototype>;
template <class R, class... A> auto gk_describe(R (*function)(A...)) { return goldenkit::describe(function); }
template <class R, class... A> void gk_invoke(R (*function)(A...), void** places) {
    goldenkit::invoke(function, places, std::index_sequence_for<A...>{});
}
