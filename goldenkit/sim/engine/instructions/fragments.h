// Where the lanes of a warp keep a matrix. Four lanes share a row of a or d, or a column of b.
#pragma once

#include <algorithm>

#include "core/machine.h"
#include "instructions/products.h"

// The raw operands of every instruction on fragments.
enum FragmentOperand { kRows, kColumns, kDepth, kElementBits, kBType, kCType };

struct Layout {
    u32 lines, length;  // rows and their length; for b, columns and theirs
    u32 bits;           // of an element
    u32 run;            // elements that a lane has side by side
    bool is_b;

    static Layout of_factor(u32 lines, u32 depth, u32 bits, bool is_b) {
        return {lines, depth, bits, std::max(32 / bits, 1u), is_b};
    }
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

    // The lambdas take copies, which no store can change.
    template <class T> const Slot* read(Warp& warp, const Slot* slots, T* matrix) const {
        const u64 across = is_b ? 1 : length, along = is_b ? lines : 1, beside = run * along;
        each([=, &warp, kept = T(low_bits(bits))](u32 number, u32 bit, u32 line, u32 place) {
            T values[32], *row = matrix + line * across + place * along;
            const T* whole = warp.lanes<T>(slots[number].offset);
            ALL_LANES(lane) values[lane] = whole[lane] >> bit & kept;
            for (const T* quad = values; quad < values + 32; quad += 4, row += across)
                row[0] = quad[0], row[beside] = quad[1], row[2 * beside] = quad[2], row[3 * beside] = quad[3];
        });
        return slots + registers();
    }

    // Only sums are written, and their runs are pairs.
    template <class T> void write(Warp& warp, const Slot* slots, const T* matrix) const {
        each([=, &warp, across = length](u32 number, u32 bit, u32 line, u32 place) {
            T values[32], *whole = warp.lanes<T>(slots[number].offset);
            const T* row = matrix + line * across + place;
            for (T* quad = values; quad < values + 32; quad += 4, row += across)
                quad[0] = row[0], quad[1] = row[2], quad[2] = row[4], quad[3] = row[6];
            if (bit) {
                ALL_LANES(lane) whole[lane] |= values[lane] << bit;
            } else copy_lanes(values, whole);
        });
    }
};

inline Product& product_of(Warp& warp, const Instruction& in) {
    if (!warp.machine->product) warp.machine->product.reset(new Product);
    Product& product = *warp.machine->product;
    product.rows = in.operands[kRows], product.columns = in.operands[kColumns], product.depth = in.operands[kDepth];
    product.a_type = in.source, product.b_type = Type(in.operands[kBType]);
    product.c_type = Type(in.operands[kCType]), product.d_type = in.type;
    product.element_bits = in.operands[kElementBits], product.is_sparse = in.has(Mod::sp);
    return product;
}
