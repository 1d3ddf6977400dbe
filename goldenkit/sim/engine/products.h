// The arithmetic of tensor cores: d = a * b + d, on matrices whose rows lie one after another.
#pragma once

#include "instruction.h"

constexpr u32 kMostRows = 32, kMostColumns = 256, kMostDepth = 128;
constexpr u32 kAbsent = 0x80000000;  // an element that a sparse matrix leaves out; it reads as zero in any type

struct Product {
    u32 rows, columns, depth;
    Type a_type, b_type, c_type, d_type;
    u32 element_bits;  // of a and b, which tells the 4-bit integers from the 8-bit ones
    bool is_sparse;
    // Each holds the bits of one element, in its low end.
    u32 a[kMostRows * kMostDepth], b[kMostDepth * kMostColumns], d[kMostRows * kMostColumns];
};

// A warpgroup's sums keep fewer digits of 8-bit floats than a warp's.
void multiply(Product& product, const Instruction& in, bool by_warpgroup);
