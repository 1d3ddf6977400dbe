// Finds what an address points at. Each access is checked to the byte.
#include <algorithm>
#include <cstdlib>
#include <map>

#include "flights.h"
#include "lanewise.h"
#include "ordering.h"
#include "rehearsal.h"
#include "staleness.h"
#include "stamps.h"

namespace {

constexpr u64 kMostHeap = 8 << 20;
// What kernels got from malloc(), by address. It outlives a launch, as on a GPU.
std::map<u64, u64> heap;
u64 heap_bytes = 0;

// A pointer to a local variable may carry that variable's start and size, above its 32 bits of offset.
constexpr u32 kBoundBits = 14;

u64 window(const Instruction& in) {
    return in.has(Mod::shared) ? kSharedWindow : in.has(Mod::local) ? kLocalWindow : 0;
}

INLINE bool covers(u64 start, u64 size, u64 first, u64 bytes) {
    return first - start < size && bytes <= size - (first - start);
}

// Returns null unless one buffer or variable holds all of these bytes.
Region* find_region(const Launch& launch, u64 address, u64 bytes) {
    Region* after = std::upper_bound(launch.regions, launch.regions + launch.region_count, address,
                                     [](u64 sought, const Region& region) { return sought < region.address; });
    // A user's array may be a part of another buffer, so the nearest need not be the one.
    while (after-- != launch.regions)
        if (covers(after->address, after->size, address, bytes)) return after;
    return nullptr;
}

Region* usable_region(const Launch& launch, const Instruction& in, u64 address, u64 bytes) {
    Region* region = in.region < launch.region_count ? launch.regions + in.region : nullptr;
    if (!region || !covers(region->address, region->size, address, bytes)) region = find_region(launch, address, bytes);
    if (!region || (in.has(Mod::global) && region->space == Space::shared)) return nullptr;
    in.region = u32(region - launch.regions);
    return region;
}

// Tells the observers of an access. Returns true if they have filled in `places` with others than the real ones.
bool admit(Warp& warp, Region& region, const Access& access, u8** places) {
    Launch& launch = *warp.block->launch;
    bool reads = access.action == Action::read;
    if (!reads && !region.first_write) region.first_write = number_of(warp, access.in) + 1;
    if (!reads && region.space != Space::shared) {
        static u8 bin[32];
        if (rehearsing) before_rehearsing_write(warp, access);
        if (launch.chosen_count) return std::fill_n(places, 32, &bin[0]), true;
    }
    FOR_LANES(lane, region.marks ? access.mask : 0) {
        u8* marks = region.marks + (access.addresses[lane] - region.address);
        for (u32 i = 0; i < access.size; ++i) marks[i] |= 1 << u32(access.action);
    }
    if (reads && region.earlier && !region.first_write && !warp.has_waited && !warp.block->has_waited) {
        u32 first = __builtin_ctz(access.mask);
        if (!launch.early_read.happened) launch.early_read = event(warp, access.in, first, access.addresses[first]);
        FOR_LANES(lane, access.mask) places[lane] = region.earlier + (access.addresses[lane] - region.address);
        return true;
    }
    if (!launch.stamp_budget) return false;
    stamp(warp, access);
    bool is_stale = launch.staling && reads;
    if (is_stale) FOR_LANES(lane, access.mask) places[lane] = oldest_visible(warp, access, lane);
    else if (launch.staling && !launching) remember(warp, access);
    if (access.in.has(Mod::strong) && access.action != Action::atomic) {
        FOR_LANES(lane, access.mask)
            (reads ? observe : publish)(warp, access.in, lane, access.place(lane), access.size);
    }
    return is_stale;
}

// The top bit is set unless these bytes lie in the stack, and in the variable that the address names, if any.
INLINE u64 outside_local(u64 address, u64 size, u64 top) {
    u64 start = address >> 32 & low_bits(kBoundBits), extent = address >> (32 + kBoundBits) & low_bits(kBoundBits);
    u64 first = address & low_bits(32), end = first + size;
    return (top - end) | (((first - start) | (start + extent - end)) & -extent);
}

INLINE u8* in_local(Warp& warp, u32 lane, u64 address, u32 size) {
    return outside_local(address, size, warp.stacks.top[lane]) >> 63 ? nullptr : warp.stacks.local(lane) + u32(address);
}

// Returns false unless all of the lanes' accesses are local, in bounds and aligned.
INLINE bool all_in_local(Warp& warp, u32 mask, const u64* addresses, u32 size, u8** places) {
    const u64 tested = u64(15) << 60 | (size - 1), stride = warp.stacks.stride();
    u64 outside = 0, unfit = 0, own = u64(warp.stacks.local(0));
    // Lanes mostly name the same variable, with stacks that are as deep.
    const u64 first = addresses[0];
    const u32 top = warp.stacks.top[__builtin_ctz(mask)];
    if (are_alike(addresses) && !(mask & ~lanes_equal(warp.stacks.top, top))) {
        own += u32(first);
        for (u64 lane = 0; lane < 32; ++lane, own += stride) reinterpret_cast<u64*>(places)[lane] = own;
        return !(outside_local(first, size, top) >> 63) && (first & tested) == kLocalWindow;
    }
    for (u64 lane = 0; lane < 32; ++lane, own += stride) {
        outside |= outside_local(addresses[lane], size, warp.stacks.top[lane]) & u64(mask) >> lane << 63;
        unfit |= (addresses[lane] & tested) ^ kLocalWindow;
        reinterpret_cast<u64*>(places)[lane] = own + (addresses[lane] & low_bits(32));
    }
    return !(outside >> 63 | unfit);
}

u8* in_heap(u64 address, u32 size) {
    auto after = heap.upper_bound(address);
    if (after == heap.begin()) return nullptr;
    auto [start, bytes] = *--after;
    // A rehearsal could not undo it.
    if (rehearsing && covers(start, bytes, address, size)) throw Stopped{};
    return covers(start, bytes, address, size) ? reinterpret_cast<u8*>(address) : nullptr;
}

bool is_local(u64 address) { return address >> 60 == kLocalWindow >> 60; }

u64 to_generic(const Instruction& in, u64 a, u64, u64, u64) { return window(in) + u32(a); }
u64 from_generic(const Instruction&, u64 a, u64, u64, u64) { return u32(a); }

INLINE u64 bounded(u64 address, u64 size) {
    u64 start = address & low_bits(32);
    return address + ((size << kBoundBits | start) << 32 & -u64(!((start | size) >> kBoundBits)));
}

void test_space(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        u64 address = warp.get(in.operands[1], lane);
        const Region* region = find_region(*warp.block->launch, address, 1);
        bool constant = region && region->space == Space::constant,
             parameter = region && region->space == Space::parameter;
        bool global = address < kSharedWindow && !constant && !parameter;
        bool inside = in.has(Mod::constant) ? constant : in.has(Mod::param) ? parameter : global;
        if (window(in)) inside = address >> 60 == window(in) >> 60;
        if (u32 rank = u32(address) >> 24; inside && in.has(Mod::shared) && !in.has(Mod::all) && rank)
            inside = rank - 1 == rank_of(*warp.block);
        warp.set(in.operands[0], lane, inside);
    }
}

const bool provided = provide({
    {"cvta", each<to_generic>}, {"cvta.to", each<from_generic>}, {"isspacep", test_space},
    SAME("bounded", u64, bounded(a + b, c)),
});

}  // namespace

u8* locate(Warp& warp, const Instruction& in, u32 lane, u64 address, u32 size, Action action) {
    const Launch& launch = *warp.block->launch;
    Block& owner =
        address >> 32 == kSharedWindow >> 32 && u32(address) >> 24 ? owner_of(warp, in, lane, address) : *warp.block;
    bool local = is_local(address) && !in.has(Mod::global);
    bool aligned = !(address & (size - 1)) || (local && launch.unoptimised);
    Region* region = local ? nullptr : usable_region(launch, in, address, size);
    if (region && aligned) {
        u64 addresses[32];
        addresses[lane] = address;
        u8* places[32];
        Access access{in, 1u << lane, size, action, *region, addresses, owner};
        return admit(warp, *region, access, places) ? places[lane] : access.place(lane);
    }
    u8* place = local ? in_local(warp, lane, address, size) : in_heap(address, size);
    if (place && aligned) return place;
    Stop why = place || region ? Stop::misaligned : Stop::out_of_bounds;
    stop(warp, event(warp, in, lane, address, action), why, std::to_string(size));
}

template <class T> static INLINE bool are_in_a_row(const T* addresses, u32 size) {
    const T first = addresses[0], size_bits = __builtin_ctz(size);
    if (addresses[31] - first != 31 * size) return false;
    return !any_lane<T>([=](u64 lane) { return addresses[lane] ^ (first + (kLanes<T>.numbers[lane] << size_bits)); });
}

static INLINE bool locate_lanes(Warp& warp, const Instruction& in, u32 mask, const u64* addresses, u64 first, u32 size,
                                Action action, u8** places) {
    if (Region* region = is_local(first) ? nullptr : usable_region(*warp.block->launch, in, first, size)) {
        // The top bit of `outside` is set by an address below the region's first or above its last.
        u64 lowest = region->address, highest = lowest + region->size - size, outside = 0, all = 0;
        for (u64 lane = 0; lane < 32; ++lane) {
            outside |= (addresses[lane] - lowest) | (highest - addresses[lane]);
            all |= addresses[lane];
        }
        if (!(outside >> 63) && !(all & (size - 1))) {
            Access access{in, mask, size, action, *region, addresses, *warp.block};
            if (admit(warp, *region, access, places)) return false;
            u64 shift = access.shift();
            places[0] = reinterpret_cast<u8*>(first + shift);
            if (mask == kAllLanes && are_in_a_row(addresses, size)) return true;
            ALL_LANES(lane) reinterpret_cast<u64*>(places)[lane] = addresses[lane] + shift;
            return false;
        }
    }
    if (is_local(first) && !in.has(Mod::global) && all_in_local(warp, mask, addresses, size, places)) return false;
    FOR_LANES(lane, mask) places[lane] = locate(warp, in, lane, addresses[lane], size, action);
    return false;
}

static __attribute__((noinline)) bool locate_anyhow(Warp& warp, const Instruction& in, u32 mask, Operand base, u32 size,
                                                    Action action, u8** places) {
    if (!(mask & (mask - 1))) {
        u32 lane = __builtin_ctz(mask);
        u64 address = warp.get(base, lane) + in.offset;
        places[lane] = locate(warp, in, lane, window(in) ? window(in) + u32(address) : address, size, action);
        return false;
    }
    // Copies of the first lane's address stand in for the lanes that take no part.
    u64 addresses[32], offset = in.offset, start = window(in), kept = start ? ~0u : ~u64(0);
    u64 first = start + ((warp.get(base, __builtin_ctz(mask)) + offset) & kept);
    auto compute = [&](auto* bases) {
        ALL_LANES(lane) addresses[lane] = start + ((bases[lane] + offset) & kept);
        if (mask == kAllLanes) return;
        ALL_LANES(lane) addresses[lane] = masked(mask, lane, addresses[lane], first);
    };
    if (base & kWide) compute(warp.lanes<u64>(base));
    else compute(warp.lanes<u32>(base));
    return locate_lanes(warp, in, mask, addresses, first, size, action, places);
}

// `offsets` are from the region's start. With none, the lanes lie in a row from `first`.
template <class T>
static __attribute__((noinline)) void stamp_at(Warp& warp, const Instruction& in, u32 mask, u32 size, Action action,
                                               T first, const T* offsets) {
    const Region& region = warp.block->launch->regions[in.region];
    const u64 lowest = region.address, size_bits = __builtin_ctz(size);
    u64 addresses[32];
    if (offsets) {
        ALL_LANES(lane) addresses[lane] = lowest + offsets[lane];
    } else {
        for (u64 lane = 0; lane < 32; ++lane) addresses[lane] = lowest + first + (lane << size_bits);
    }
    stamp(warp, {in, mask, size, action, region, addresses, *warp.block, !offsets});
}

// Returns false unless each of the lanes' offsets, its base plus `shift`, is aligned and at most `last`.
template <class T>
static INLINE bool find_offsets(const T* __restrict bases, u32 mask, T shift, T last, u32 size, T* __restrict offsets) {
    if (mask == kAllLanes) {
        ALL_LANES(lane) offsets[lane] = bases[lane] + shift;
    } else {
        ALL_LANES(lane) offsets[lane] = (bases[lane] + shift) & ~if_absent<T>(mask, lane);
    }
    // An offset that is negative or past the last sets the top bit, and a misaligned one a low bit.
    constexpr T top = ~(~T(0) >> 1);
    const T bits = any_lane<T>([=](u64 lane) { return offsets[lane] | ((last - offsets[lane]) & top); });
    return !(bits & (top | (size - 1)));
}

// Most accesses lie in the region that their instruction touched last, and no observer but the stamps cares for them.
// This does those in the width of their addresses.
template <class T>
static INLINE bool locate_as_before(Warp& warp, const Instruction& in, u32 mask, Operand base, u32 size, Action action,
                                    u8** places) {
    auto otherwise = [&]() __attribute__((always_inline)) {
        return locate_anyhow(warp, in, mask, base, size, action, places);
    };
    const Launch& launch = *warp.block->launch;
    if (in.region >= launch.region_count) return otherwise();
    const Region& region = launch.regions[in.region];
    const bool is_shared = region.space == Space::shared;
    if (is_shared ? in.has(Mod::global) : in.has(Mod::shared)) return otherwise();
    if (in.has(Mod::shared) != (sizeof(T) == 4) || region.size < size) return otherwise();
    if (region.marks || region.earlier || launch.staling) return otherwise();
    if (launch.stamp_budget && in.has(Mod::strong) && action != Action::atomic) return otherwise();
    if (action != Action::read && !is_shared && (!region.first_write || rehearsing || launch.chosen_count))
        return otherwise();
    const T *bases = warp.lanes<T>(base), shift = T(in.offset - region.address), last = T(region.size - size);
    const T first = bases[__builtin_ctz(mask)] + shift;
    if (first > last || (region.address | first) & (size - 1)) return otherwise();
    const bool is_stamped = launch.stamp_budget && (region.first_write || is_shared || region.space == Space::global);
    u8* start = is_shared ? warp.block->shared.data() + u32(region.address) : reinterpret_cast<u8*>(region.address);
    if (mask == kAllLanes && are_in_a_row(bases, size)) {
        if (last - first < 31 * size) return otherwise();
        places[0] = start + first;
        if (is_stamped) stamp_at<T>(warp, in, mask, size, action, first, nullptr);
        return true;
    }
    alignas(64) static T offsets[32];
    if (!find_offsets(bases, mask, shift, last, size, offsets)) return otherwise();
    ALL_LANES(lane) reinterpret_cast<u64*>(places)[lane] = u64(start) + offsets[lane];
    if (is_stamped) stamp_at(warp, in, mask, size, action, first, offsets);
    return false;
}

bool locate_all(Warp& warp, const Instruction& in, u32 mask, Operand base, u32 size, Action action, u8** places) {
    if (action == Action::write) warp.polled &= ~mask;
    else if (in.has(Mod::strong)) warp.polled |= mask;
    if (!(mask & (mask - 1)) || in.has(Mod::local)) return locate_anyhow(warp, in, mask, base, size, action, places);
    return base & kWide ? locate_as_before<u64>(warp, in, mask, base, size, action, places)
                        : locate_as_before<u32>(warp, in, mask, base, size, action, places);
}

void locate_each(Warp& warp, const Instruction& in, u32 mask, u64* addresses, u32 size, Action action, u8** places) {
    u64 first = addresses[__builtin_ctz(mask)];
    FOR_LANES(lane, ~mask) addresses[lane] = first;
    if (locate_lanes(warp, in, mask, addresses, first, size, action, places))
        for (u32 lane = 1; lane < 32; ++lane) places[lane] = places[0] + lane * size;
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
