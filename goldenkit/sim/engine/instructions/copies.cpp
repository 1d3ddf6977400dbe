// Asynchronous copies: of a few bytes for each lane, of a run of bytes, and of a box of a tensor.
#include <algorithm>

#include "core/async.h"

namespace {

void require_global(Warp& warp, const Instruction& in, u32 lane, u64 address) {
    if (!is_global(address))
        stop(warp, in, lane, Stop::crash,
             "gave an asynchronous copy an address that must be of global memory, and is not");
}

// The operands are the target, the source, and the number of bytes to read, after which zeros follow.
void copy_small(Warp& warp, const Instruction& in, u32 mask) {
    AsyncStart start(warp.in_flight.emplace_back(), warp, in, mask, AsyncOperation::copy);
    u64 targets[32] = {}, sources[32] = {};
    Places to, from;
    u32 whole = 0;
    FOR_LANES(lane, mask) {
        targets[lane] = in_shared(warp.get(in.operands[0], lane)), sources[lane] = warp.get(in.operands[1], lane);
        const u32 read = u32(warp.get(in.operands[2], lane));
        if (read > in.count)
            stop(warp, in, lane, Stop::crash,
                 "began a cp.async of " + std::to_string(in.count) + " bytes with a source size of " +
                     std::to_string(s32(read)) + ", which may be no more than that");
        if (read) require_global(warp, in, lane, sources[lane]);
        whole |= u32(read == in.count) << lane;
    }
    locate_each(warp, in, mask, targets, in.count, Action::write, to);
    if (whole) locate_each(warp, in, whole, sources, in.count, Action::read, from);
    FOR_LANES(lane, whole) start.move(lane, to[lane], from[lane], in.count);
    FOR_LANES(lane, mask & ~whole) {
        u8 bytes[16] = {};
        for (u32 i = 0; i < warp.get(in.operands[2], lane); ++i)
            bytes[i] = *locate(warp, in, lane, warp.get(in.operands[1], lane) + i, 1, Action::read);
        start.move(lane, to[lane], bytes, in.count, true);
    }
}

// tensor_maps.py writes these.
struct TensorMap {
    u64 address, strides[4];
    u32 magic, extents[5];
    u16 box[5], fill;
    u8 steps[5], rank, element_size, swizzle;  // the bytes that it spans
};
constexpr u32 kMagic = 0x70616d74;

// One lane's bulk copy, to or from one block.
struct Bulk {
    Warp& warp;
    const Instruction& in;
    u32 lane;
    AsyncStart& start;
    bool loads;

    void piece(u64 shared, u64 other, u32 size) {
        u8* from = locate(warp, in, lane, loads ? other : shared, size, Action::read);
        start.move(lane, locate(warp, in, lane, loads ? shared : other, size, Action::write), from, size);
    }

    u32 run(u64 shared, u64 other, u32 size) {
        if (size % 16) stop(warp, in, lane, Stop::crash, "began a bulk copy whose size is no multiple of 16");
        for (u32 done = 0; done < size; done += 16) piece(shared + done, other + done, 16);
        return size;
    }

    // Copies 16 bytes of a row from `column` on. `row` is 0 outside the tensor.
    void part_of_row(const TensorMap& map, u64 shared, u64 row, s64 column) {
        u32 size = map.element_size, count = 16 / size;
        if (row && column >= 0 && column + count <= map.extents[0]) return piece(shared, row + column * size, 16);
        u16 fill[8];
        std::fill_n(fill, 8, map.fill);
        for (u32 i = 0; i < count; ++i, ++column, shared += size) {
            if (row && column >= 0 && column < map.extents[0]) piece(shared, row + column * size, size);
            else if (loads)
                start.move(lane, locate(warp, in, lane, shared, size, Action::write), reinterpret_cast<u8*>(fill), size,
                           true);
        }
    }

    u32 box(u64 shared, const TensorMap& map, const s64* corner) {
        if (shared % 128)
            stop(warp, in, lane, Stop::crash, "began a tensor copy whose shared memory is not aligned to 128 bytes");
        if (corner[0] * map.element_size % 16)
            stop(warp, in, lane, Stop::crash, "began a tensor copy at a column that is not aligned to 16 bytes");
        if (!loads && *std::min_element(corner, corner + map.rank) < 0)
            stop(warp, in, lane, Stop::crash, "began a tensor store at a negative index");
        u32 counts[5], rows = 1, width = map.box[0] * map.element_size, pitch = std::max<u32>(width, map.swizzle);
        for (u32 axis = 1; axis < map.rank; ++axis)
            rows *= counts[axis] = (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
        for (u32 number = 0; number < rows; ++number) {
            u64 row = map.address;
            for (u32 axis = 1, rest = number; axis < map.rank && row; rest /= counts[axis++]) {
                s64 index = corner[axis] + rest % counts[axis] * map.steps[axis];
                row = index >= 0 && index < map.extents[axis] ? row + index * map.strides[axis - 1] : 0;
            }
            for (u32 at = 0; at < width; at += 16)
                part_of_row(map, swizzled(shared + number * pitch + at, map.swizzle), row,
                            corner[0] + at / map.element_size);
        }
        return rows * width;
    }
};

TensorMap read_map(Warp& warp, const Instruction& in, u32 lane, u64 address) {
    if (!is_global(address))
        stop(warp, in, lane, Stop::crash,
             "used a tensor map in local or shared memory. As a parameter it must be const __grid_constant__");
    if (address % 64) stop(warp, in, lane, Stop::crash, "used a tensor map that is not aligned to 64 bytes");
    TensorMap map;
    for (u32 at = 0; at < sizeof map; at += 8)
        std::memcpy(reinterpret_cast<u8*>(&map) + at, locate(warp, in, lane, address + at, 8, Action::read), 8);
    if (map.magic != kMagic || map.rank != in.count)
        stop(warp, in, lane, Stop::crash,
             "used a tensor map of another rank, or one that was not made on this backend");
    return map;
}

// Its slots hold the address in shared memory, the other address or the map, the mbarrier, the mask of a multicast, and
// then the size or, if `count` is not 0, the box's corner. With `to_shared` it signals that mbarrier; otherwise it
// stores.
void copy_in_bulk(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        auto operand = [&](u32 number) { return warp.get(listed(warp, in)[number].offset, lane); };
        u64 other = in.has(Mod::from_shared) ? in_shared(operand(1)) : operand(1);
        TensorMap map = in.count ? read_map(warp, in, lane, other) : TensorMap{};
        if (!in.has(Mod::from_shared)) require_global(warp, in, lane, other);
        s64 corner[5];
        for (u32 axis = 0; axis < in.count; ++axis) corner[axis] = s32(operand(4 + axis));
        bool loads = in.has(Mod::to_shared), to_many = in.has(Mod::multicast);
        FOR_LANES(rank, to_many ? u16(operand(3)) : 1) {
            auto there = [&](u64 address) { return in_shared(to_many ? in_block(address, rank) : address); };
            AsyncOperation& added = loads ? mbarrier_at(warp, in, lane, there(operand(2))).in_flight.emplace_back()
                                          : warp.in_flight.emplace_back();
            AsyncStart start(added, warp, in, 1u << lane, AsyncOperation::bulk_copy);
            Bulk bulk{warp, in, lane, start, loads};
            added.bytes = in.count ? bulk.box(there(operand(0)), map, corner)
                                   : bulk.run(there(operand(0)), other, u32(operand(4)));
        }
        warp.block->cluster->idle_turns = 0;
    }
}

// The first raw operand is the Kind, and the second the number of groups that may stay in flight.
void commit(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) ++warp.committed[in.operands[0]][lane];
}

void wait_for_groups(Warp& warp, const Instruction& in, u32 mask) {
    complete_groups(warp, AsyncOperation::Kind(in.operands[0]), mask, s32(in.operands[1]), in.has(Mod::read));
}

}  // namespace

extern const Handlers kCopies = {
    {"cp.async", copy_small}, {"cp.async.bulk", copy_in_bulk}, {"commit", commit}, {"wait_group", wait_for_groups}};
