// Loads, stores and atomics. Each access is checked to the byte.
#include <algorithm>
#include <cstdlib>
#include <map>

#include "formats.h"
#include "machine.h"

namespace {

constexpr u64 kMostHeap = 8 << 20;
// What kernels got from malloc(), by address. It outlives a launch, as on a GPU.
std::map<u64, u64> heap;
u64 heap_bytes = 0;

u64 window(const Instruction& in) { return in.has(Mod::shared) ? kSharedWindow : in.has(Mod::local) ? kLocalWindow : 0; }

u64 address_of(Warp& warp, const Instruction& in, Operand base, u32 lane) {
    u64 address = warp.get(base, lane) + in.offset;
    return window(in) ? window(in) + u32(address) : address;
}

bool covers(u64 start, u64 size, u64 first, u64 bytes) { return first - start < size && bytes <= size - (first - start); }

// Returns null unless one buffer or variable holds all of these bytes.
u8* in_region(Warp& warp, const Instruction& in, u64 address, u64 bytes, Action action) {
    Launch& launch = *warp.block->launch;
    Region* after = std::upper_bound(launch.regions, launch.regions + launch.region_count, address,
                                     [](u64 sought, const Region& region) { return sought < region.address; });
    // A user's array may be a part of another buffer, so the nearest need not be the one.
    for (Region* region = after; region-- != launch.regions;) {
        if (!covers(region->address, region->size, address, bytes)) continue;
        if (action != Action::read && !region->first_write) region->first_write = number_of(warp, in) + 1;
        return address < kSharedWindow ? reinterpret_cast<u8*>(address) : &warp.block->shared[address - kSharedWindow];
    }
    return nullptr;
}

// Checks the lanes' accesses, together where they lie in one region.
void locate_all(Warp& warp, const Instruction& in, u32 mask, Operand base, u32 size, Action action, u8** places) {
    u64 addresses[32], lowest = ~u64(0), highest = 0, all = 0;
    FOR_LANES(lane, mask) {
        u64 address = addresses[lane] = address_of(warp, in, base, lane);
        lowest = std::min(lowest, address), highest = std::max(highest, address), all |= address;
    }
    bool together = !(all & (size - 1)) && highest < kLocalWindow;
    if (u8* first = together ? in_region(warp, in, lowest, highest - lowest + size, action) : nullptr) {
        FOR_LANES(lane, mask) places[lane] = first + (addresses[lane] - lowest);
    } else {
        FOR_LANES(lane, mask) places[lane] = locate(warp, in, lane, addresses[lane], size, action);
    }
    if (action == Action::write) warp.polled &= ~mask;
    else if (in.has(Mod::strong)) warp.polled |= mask;
}

template <class T> void load(Warp& warp, const Instruction& in, u32 mask) {
    u8* places[32];
    locate_all(warp, in, mask, in.operands[in.count], in.count * sizeof(T), Action::read, places);
    for (u32 i = 0; i < in.count; ++i) {
        auto copy = [&](auto* target) { FOR_LANES(lane, mask) target[lane] = reinterpret_cast<T*>(places[lane])[i]; };
        if (in.operands[i] & kWide) copy(warp.lanes<u64>(in.operands[i]));
        else copy(warp.lanes<u32>(in.operands[i]));
    }
}

// Which lane's store stays, and which lane's atomic comes first, is for the hardware to choose.
template <class Step> void in_order(Warp& warp, u32 mask, Step step) {
    if (warp.block->launch->order != Order::reverse) {
        FOR_LANES(lane, mask) step(lane);
        return;
    }
    for (u32 lane = 32; lane--;)
        if (mask >> lane & 1) step(lane);
}

template <class T> void store(Warp& warp, const Instruction& in, u32 mask) {
    u8* places[32];
    locate_all(warp, in, mask, in.operands[0], in.count * sizeof(T), Action::write, places);
    in_order(warp, mask, [&](u32 lane) {
        for (u32 i = 0; i < in.count; ++i) reinterpret_cast<T*>(places[lane])[i] = T(warp.get(in.operands[1 + i], lane));
    });
}

u64 updated(const Instruction& in, u64 old, u64 b, u64 c) {
    old = extended(old, in.type), b = extended(b, in.type);
    bool less = is_signed(in.type) ? s64(b) < s64(old) : b < old;
    if (in.has(Mod::add)) return is_float(in.type) ? float_add(in, old, b, 0, 0) : old + b;
    if (in.has(Mod::min) || in.has(Mod::max)) return less == in.has(Mod::min) ? b : old;
    if (in.has(Mod::inc)) return old >= b ? 0 : old + 1;
    if (in.has(Mod::dec)) return !old || old > b ? b : old - 1;
    if (in.has(Mod::cas)) return old == b ? c : old;
    return in.has(Mod::both) ? old & b : in.has(Mod::either) ? old | b : in.has(Mod::one) ? old ^ b : b;
}

void atomic(Warp& warp, const Instruction& in, u32 mask) {
    u8* places[32];
    u32 size = bits_of(in.type) / 8 << in.has(Mod::x2);
    locate_all(warp, in, mask, in.operands[1], size, Action::atomic, places);
    // A float's sum flushes subnormals in global memory, but not in shared memory.
    Instruction flushing = in;
    if (in.type == Type::f32) flushing.modifiers[0] |= u64(1) << u8(Mod::ftz);
    in_order(warp, mask, [&](u32 lane) {
        u64 old = 0, b = warp.get(in.operands[2], lane), c = warp.get(in.operands[3], lane);
        std::memcpy(&old, places[lane], size);
        u64 result = updated(address_of(warp, in, in.operands[1], lane) < kSharedWindow ? flushing : in, old, b, c);
        if (in.has(Mod::x2)) result = u16(result) | updated(in, old >> 16, b >> 16, 0) << 16;
        if (std::memcmp(places[lane], &result, size)) warp.polled &= ~(1u << lane);
        std::memcpy(places[lane], &result, size);
        warp.set(in.operands[0], lane, old);
    });
}

u64 to_generic(const Instruction& in, u64 a, u64, u64, u64) { return window(in) + u32(a); }
u64 from_generic(const Instruction& in, u64 a, u64, u64, u64) { return a - window(in); }
u64 is_in_space(const Instruction& in, u64 a, u64, u64, u64) { return window(in) ? a - window(in) < kWindowSize : a < kSharedWindow; }

const bool provided = provide({
    {"ld.u8", load<u8>}, {"ld.s8", load<std::int8_t>}, {"ld.u16", load<u16>}, {"ld.s16", load<s16>},
    {"ld.u32", load<u32>}, {"ld.s32", load<s32>}, {"ld.u64", load<u64>},
    {"st.u8", store<u8>}, {"st.u16", store<u16>}, {"st.u32", store<u32>}, {"st.u64", store<u64>}, {"atom", atomic},
    {"cvta", each<to_generic>}, {"cvta.to", each<from_generic>}, {"isspacep", each<is_in_space>},
});

}  // namespace

u8* locate(Warp& warp, const Instruction& in, u32 lane, u64 address, u32 size, Action action) {
    std::vector<u8>& local = warp.threads[lane].local;
    u8* place = in_region(warp, in, address, size, action);
    if (covers(kLocalWindow, local.size(), address, size)) place = &local[address - kLocalWindow];
    if (auto after = heap.upper_bound(address); !place && after != heap.begin()) {
        auto [start, bytes] = *--after;
        if (covers(start, bytes, address, size)) place = reinterpret_cast<u8*>(address);
    }
    if (place && !(address & (size - 1))) return place;
    warp.block->launch->address = address;
    warp.block->launch->action = action;
    stop(warp, in, lane, place ? Stop::misaligned : Stop::out_of_bounds, std::to_string(size));
}

u64 allocate(u64 size, u8 poison) {
    void* memory = size <= kMostHeap - heap_bytes ? std::malloc(size + 1) : nullptr;
    if (!memory) return 0;
    heap_bytes += heap[u64(std::memset(memory, poison, size))] = size;
    return u64(memory);
}

bool release(u64 address) {
    auto found = heap.find(address);
    if (found == heap.end()) return !address;
    heap_bytes -= found->second;
    heap.erase(found);
    std::free(reinterpret_cast<void*>(address));
    return true;
}
