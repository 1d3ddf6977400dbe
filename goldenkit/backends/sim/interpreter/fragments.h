// Where the lanes of a warp keep a matrix. Four lanes share a row of a or d, or a column of b.
#pragma once

#include <algorithm>

#include "machine.h"
#include "products.h"

// The raw operands of every instruction on fragments.
enum FragmentOperand { kRows, kColumns, kDepth, kElementBits, kBType, kCType };

struct Layout {
    u32 lines, length;  // rows and their length; for b, columns and theirs
    u32 bits;           // of an element
    u32 run;            // elements that a lane has side by side
    bool is_b;

    static Layout of_factor(u32 lines, u32 depth, u32 bits, bool is_b) { return {lines, depth, bits, std::max(32 / bits, 1u), is_b}; }
    static Layout of_sums(u32 rows, u32 columns, u32 bits) { return {rows, columns, bits, 2, false}; }

    u32 packed() const { return std::max(32 / bits, 1u); }
    u32 registers() const { return lines * length / 32 / packed(); }

    // Calls `visit` for each element that all lanes have: with its register, its first bit there, and lane 0's line
    // and place in the line.
    template <class Visit> void each(Visit visit) const {
        u32 band = is_b ? 8 : std::min(lines, 16u), number = 0, bit = 0;
        for (u32 top = 0; top < lines; top += band) {
            for (u32 start = 0; start < length; start += 4 * run) {
                for (u32 line = top; line < top + band; line += 8) {
                    for (u32 i = 0; i < run; ++i) {
                        visit(number, bit, line, start + i);
                        if ((bit += bits) >= 32) bit = 0, ++number;
                    }
                }
            }
        }
    }

    // The steps in a matrix from one line to the next, and from one place to the next.
    std::pair<u32, u32> steps() const { return is_b ? std::pair(1u, lines) : std::pair(length, 1u); }

    template <class T> const Slot* read(Warp& warp, const Slot* slots, T* matrix) const {
        auto [across, along] = steps();
        each([&, across = across, along = along](u32 number, u32 bit, u32 line, u32 place) {
            const T* values = warp.lanes<T>(slots[number].offset);
            T *first = matrix + line * across + place * along, kept = T(low_bits(bits));
            for (u32 lane = 0; lane < 32; ++lane) first[lane / 4 * across + lane % 4 * run * along] = values[lane] >> bit & kept;
        });
        return slots + registers();
    }

    template <class T> void write(Warp& warp, const Slot* slots, const T* matrix) const {
        each([&](u32 number, u32 bit, u32 line, u32 place) {
            T* values = warp.lanes<T>(slots[number].offset);
            const T* first = matrix + line * length + place;
            for (u32 lane = 0; lane < 32; ++lane) values[lane] = (bit ? values[lane] : 0) | first[lane / 4 * length + lane % 4 * run] << bit;
        });
    }
};

// There is one, since it is large.
inline Product& product_of(const Instruction& in) {
    static Product product;
    product.rows = in.operands[kRows], product.columns = in.operands[kColumns], product.depth = in.operands[kDepth];
    product.a_type = in.source, product.b_type = Type(in.operands[kBType]);
    product.c_type = Type(in.operands[kCType]), product.d_type = in.type;
    product.element_bits = in.operands[kElementBits], product.is_sparse = in.has(Mod::sp);
    return product;
}
