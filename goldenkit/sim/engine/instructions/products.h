// The arithmetic of tensor cores: d = a * b + d, on matrices whose rows lie one after another.
#pragma once

#include <tuple>

#include "core/instruction.h"

constexpr u32 kMostRows = 32, kMostColumns = 256, kMostDepth = 128;
constexpr u32 kAbsent = 0x80000000;  // an element that a sparse matrix leaves out; it reads as zero in any type

template <class Real> struct Unpacked {
    // A unit is the power of two that a value's exponent stands for, or 0 for 0.
    Real a_values[kMostRows * kMostDepth], a_units[kMostRows * kMostDepth];
    Real b_values[kMostDepth * kMostColumns], b_units[kMostDepth * kMostColumns];
};

struct alignas(64) Product {
    u32 rows, columns, depth;
    Type a_type, b_type, c_type, d_type;
    u32 element_bits;  // of a and b, which tells the 4-bit integers from the 8-bit ones
    bool is_sparse;
    // Each holds the bits of one element, in its low end.
    alignas(64) u32 a[kMostRows * kMostDepth], b[kMostDepth * kMostColumns], d[kMostRows * kMostColumns];

    // The rest is room for `multiply`. It works in float where no product can leave that range, since that is twice as
    // fast.
    float widened_a[kMostRows * kMostDepth], widened_b[kMostDepth * kMostColumns];
    float addends[kMostRows * kMostColumns], sums[kMostRows * kMostColumns];
    std::tuple<Unpacked<float>, Unpacked<double>> unpacked;
};

// A warpgroup's sums keep fewer digits of 8-bit floats than a warp's.
void multiply(Product& product, const Instruction& in, bool by_warpgroup);
