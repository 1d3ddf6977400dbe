// A warp's instructions on matrices: mma, wmma, and those that load, store and transpose fragments.
#include "instructions/fragments.h"

#include <cmath>

#include "core/machine.h"

namespace {

void multiply_doubles(Warp& warp, const Instruction& in) {
    u32 rows = in.operands[kRows], columns = in.operands[kColumns], depth = in.operands[kDepth];
    u64 a[16 * 16], b[16 * 8], d[16 * 8];
    Layout sums = Layout::of_sums(rows, columns, 64);
    const Slot* slots = Layout::of_factor(rows, depth, 64, false).read(warp, listed(warp, in) + sums.registers(), a);
    sums.read(warp, Layout::of_factor(columns, depth, 64, true).read(warp, slots, b), d);
    for (u32 at = 0; at < rows * columns; ++at) {
        double sum = bit_cast<double>(d[at]);
        for (u32 k = 0; k < depth; ++k)
            sum = std::fma(bit_cast<double>(a[at / columns * depth + k]),
                           bit_cast<double>(b[k * columns + at % columns]), sum);
        d[at] = bit_cast<u64>(sum);
    }
    sums.write(warp, listed(warp, in), d);
}

// Each four bits of the metadata say which two of four pieces of a row are there. A piece has 16 bits, or 8 where
// elements have no more.
void spread(Warp& warp, Product& product, const u32* kept, Operand metadata, u32 selector) {
    u32 bits = product.element_bits, piece = bits > 8 ? 16 : 8, groups = product.depth * bits / piece / 4;
    std::fill_n(product.a, 16 * product.depth, kAbsent);
    for (u32 row = 0; row < 16; ++row) {
        for (u32 group = 0; group < groups; ++group) {
            u32 lanes = groups / 4, lane = 4 * (row % 8) + selector * lanes, nibble;
            if (piece == 16) lane += group / 4, nibble = row / 8 * 4 + group % 4;
            else lane += group / 8 * 2 + row / 8, nibble = group % 8;
            u32 choice = u32(warp.get(metadata, lane)) >> 4 * nibble, each = std::max(piece / bits, 1u);
            const u32* from = kept + row * product.depth / 2;
            u32* to = product.a + row * product.depth;
            if (bits == 32) to[2 * group + (choice & 3) / 2] = from[group];
            for (u32 half = 0; bits < 32 && half < 2; ++half)
                std::copy_n(from + (2 * group + half) * each, each, to + (4 * group + (choice >> 2 * half & 3)) * each);
        }
    }
}

// Its slots hold the registers of d, a, b and c, and for a sparse a, the metadata and the selector.
void multiply_fragments(Warp& warp, const Instruction& in, u32 mask) {
    if (!is_whole(warp, in, mask)) return;
    if (in.type == Type::f64) return multiply_doubles(warp, in);
    Product& product = product_of(warp, in);
    u32 kept[16 * kMostDepth / 2], bits = product.element_bits;
    Layout sums = Layout::of_sums(product.rows, product.columns, bits_of(product.d_type));
    const Slot* slots = listed(warp, in) + sums.registers();
    slots = Layout::of_factor(product.rows, product.depth >> product.is_sparse, bits, false)
                .read(warp, slots, product.is_sparse ? kept : product.a);
    slots = Layout::of_factor(product.columns, product.depth, bits, true).read(warp, slots, product.b);
    slots = Layout::of_sums(product.rows, product.columns, bits_of(product.c_type)).read(warp, slots, product.d);
    if (product.is_sparse) spread(warp, product, kept, slots[0].offset, u32(warp.get(slots[1].offset, 0)));
    multiply(product, in, false);
    sums.write(warp, listed(warp, in), product.d);
}

// The lanes hand each other what they read or write, so these instructions order a warp as __syncwarp() does.
void meet(Warp& warp) { tell(warp, &Check::lanes_meet, kAllLanes); }

// Eight lanes give the addresses of the rows of each 8 x 8 matrix. The first operand is that address.
template <Action action> void move_matrices(Warp& warp, const Instruction& in, u32 mask) {
    if (!is_whole(warp, in, mask)) return;
    meet(warp);
    u64 addresses[32];
    Places rows;
    ALL_LANES(lane) addresses[lane] = in_shared(warp.get(in.operands[0], lane) + in.offset);
    locate_each(warp, in, u32(low_bits(8 * in.count)), addresses, 16, action, rows);
    auto transfer = [](void* registers, void* memory, u32 size) {
        std::memcpy(action == Action::read ? registers : memory, action == Action::read ? memory : registers, size);
    };
    for (u32 matrix = 0; matrix < in.count; ++matrix) {
        u16* halves = warp.lanes<u16>(in.operands[1 + matrix]);
        for (u32 row = 0; row < 8; ++row) {
            u8* memory = rows[8 * matrix + row];
            if (!in.has(Mod::trans)) transfer(halves + 8 * row, memory, 16);
            else
                for (u32 column = 0; column < 8; ++column) transfer(halves + 8 * column + row, memory + 2 * column, 2);
        }
    }
    meet(warp);
}

void transpose(Warp& warp, const Instruction& in, u32 mask) {
    if (!is_whole(warp, in, mask)) return;
    u16 before[64], *after = warp.lanes<u16>(in.operands[0]);
    std::memcpy(before, warp.lanes<u16>(in.operands[1]), sizeof before);
    for (u32 at = 0; at < 64; ++at) after[at] = before[at % 8 * 8 + at / 8];
}

// A tile must start at a multiple of 32 bytes and have a stride of a multiple of 16, or else of the bytes of its rows
// where those are fewer, as NVIDIA's own samples have them.
void require_aligned(Warp& warp, const Instruction& in, const Slot* slots, u32 row_bytes, u32 bits) {
    const u64 address = warp.get(slots[0].offset, 0), stride = u32(warp.get(slots[1].offset, 0)) * u64(bits) / 8;
    if (const u32 needed = std::min(row_bytes, 32u); address % needed)
        stop(warp, event(warp, in, 0, in.has(Mod::shared) ? in_shared(address) : address), Stop::misaligned,
             std::to_string(needed));
    if (const u32 needed = std::min(row_bytes, 16u); stride % needed)
        stop(warp, in, 0, Stop::misaligned_stride,
             "gave wmma a stride of " + std::to_string(stride) + " bytes, which must be a multiple of " +
                 std::to_string(needed));
}

// Its slots hold the address, the stride and the registers. The raw operands are the Layout's fields, and `trans` says
// that a line is not contiguous in memory.
template <Action action> void move_fragment(Warp& warp, const Instruction& in, u32 mask) {
    if (!is_whole(warp, in, mask)) return;
    meet(warp);
    Layout layout{in.operands[0], in.operands[1], in.operands[2], in.operands[3], bool(in.operands[4])};
    const Slot* slots = listed(warp, in);
    bool is_crosswise = in.has(Mod::trans);
    require_aligned(warp, in, slots, (is_crosswise ? layout.lines : layout.length) * layout.bits / 8, layout.bits);
    layout.each([&](u32 number, u32 bit, u32 line, u32 place) {
        if (bit && !is_crosswise) return;
        u32 size = (is_crosswise ? layout.bits : std::max(layout.bits, 32u)) / 8;
        u64 addresses[32];
        Places places;
        for (u32 lane = 0; lane < 32; ++lane) {
            u64 across = line + lane / 4, along = place + lane % 4 * layout.run,
                stride = u32(warp.get(slots[1].offset, lane));
            u64 address = warp.get(slots[0].offset, lane) +
                          (is_crosswise ? along * stride + across : across * stride + along) * layout.bits / 8;
            addresses[lane] = in.has(Mod::shared) ? in_shared(address) : address;
        }
        locate_each(warp, in, kAllLanes, addresses, size, action, places);
        Operand operand = slots[2 + number].offset;
        for (u32 lane = 0; lane < 32; ++lane) {
            u8* part = warp.lanes<u8>(operand) + lane * (operand & kWide ? 8 : 4) + bit / 8;
            std::memcpy(action == Action::read ? part : places[lane], action == Action::read ? places[lane] : part,
                        size);
        }
    });
    meet(warp);
}

}  // namespace

extern const Handlers kFragments = {
    {"mma", multiply_fragments},
    {"ldmatrix", move_matrices<Action::read>},
    {"stmatrix", move_matrices<Action::write>},
    {"movmatrix", transpose},
    {"wmma.load", move_fragment<Action::read>},
    {"wmma.store", move_fragment<Action::write>},
};
