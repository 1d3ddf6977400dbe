// Finds what an address points at, checks each access to the byte, and announces it to the checks.
#include <algorithm>

#include "core/local_pointers.h"
#include "core/machine.h"

namespace {

// The offsets of one access have 32 bits, so in a larger region they count from a base near its first lane.
constexpr u64 kReach = u64(1) << 30;

INLINE bool covers(const Region& region, u64 first, u64 bytes) {
    return first - region.address < region.size && bytes <= region.size - (first - region.address);
}

INLINE Region* usable_region(const Request& request, const Instruction& in, u64 address, u64 bytes) {
    Region* region = in.region < request.region_count ? request.regions + in.region : nullptr;
    if (!region || !covers(*region, address, bytes)) {
        if (!(region = find_region(request, address, bytes))) return nullptr;
        in.region = u32(region - request.regions);
    }
    return in.has(Mod::global) && region->space == Space::shared ? nullptr : region;
}

// Every access to a region comes through here.
INLINE void announce(Warp& warp, Access& access) {
    Machine& machine = *warp.machine;
    Region& region = access.region;
    const bool writes = access.action != Action::read;
    if (writes && (region.space == Space::constant || region.space == Space::parameter))
        stop(warp, access.in, __builtin_ctz(access.mask), Stop::crash, "wrote to constant memory or to a parameter");
    for (Check* check : machine.checks.hearing({access.is_shared(), writes, access.in.has(Mod::strong)}))
        check->access(warp, access);
    if (u32& first = writes ? region.first_write : region.first_read; !first) first = number_of(warp, access.in) + 1;
    FOR_LANES(lane, machine.starting ? access.mask : 0)
        machine.starting->touches.push_back(
            {&region, &access.owner, access.offset(lane), u8(access.size), u8(lane), access.action});
}

// Takes the lanes as one access, and returns false unless they are all aligned and within the first one's region.
// A lane's generic address is `window` plus the sum of its base and `addend`.
template <class T>
INLINE bool locate_together(Warp& warp, const Instruction& in, u32 mask, u64 window, const T* __restrict bases,
                            T addend, u32 size, Action action, Places& places) {
    const u64 first = window + T(bases[__builtin_ctz(mask)] + addend);
    Region* region = is_local(first) ? nullptr : usable_region(*warp.block->request, in, first, size);
    if (!region || first & (size - 1)) return false;
    const u64 from_start = first - region->address, base = from_start > kReach ? from_start - kReach : 0;
    const u32 own = u32(from_start - base), last = u32(std::min(region->size - size - base, 2 * kReach));
    const T shift = T(addend - region->address - base);
    u32* __restrict offsets = places.offsets;
    u32 beyond = 0;
    if (sizeof(T) == 4 || mask == kAllLanes) {
        ALL_LANES(lane) offsets[lane] = u32(bases[lane] + shift);
        if (sizeof(T) == 8) beyond = u32(any_lane<u64>([=](u64 lane) { return bases[lane] + shift; }) >> 32);
    } else {
        ALL_LANES(lane) offsets[lane] = u32(bases[lane] + shift);
        beyond =
            u32(any_lane<u64>([=](u64 lane) { return (bases[lane] + shift) & ~if_absent<u64>(mask, lane); }) >> 32);
    }
    if (mask != kAllLanes) {
        ALL_LANES(lane) offsets[lane] = masked(mask, lane, offsets[lane], own);
    }
    const Spread spread = spread_of(offsets, own);
    if (beyond || spread.highest > last || spread.unlike_bits & (size - 1)) return false;
    places.start = start_of(*region, *warp.block) + base;
    places.shape = spread.unlike_bits ? Places::scattered : Places::same;
    if (mask == kAllLanes && spread.highest - own == 31 * size && counts_up(offsets, size)) places.shape = Places::row;
    Access access{in, mask, size, action, *region, *warp.block, places, base, spread.lowest, spread.highest};
    announce(warp, access);
    return true;
}

INLINE u8* in_local(Warp& warp, u32 lane, u64 address, u32 size) {
    return outside_local(address, size, warp.stacks.top[lane]) >> 63 ? nullptr : warp.stacks.local(lane) + u32(address);
}

// Returns false unless all of the lanes' accesses are local, in bounds and aligned.
INLINE bool all_in_local(Warp& warp, u32 mask, const u64* addresses, u32 size, u8** list) {
    const u64 tested = u64(15) << 60 | (size - 1), stride = warp.stacks.stride();
    u64 outside = 0, unfit = 0, own = u64(warp.stacks.local(0));
    // Lanes mostly name the same variable, with stacks that are as deep.
    const u64 first = addresses[0];
    const u32 top = warp.stacks.top[__builtin_ctz(mask)];
    if (are_alike(addresses) && !(mask & ~lanes_equal(warp.stacks.top, top))) {
        own += u32(first);
        for (u64 lane = 0; lane < 32; ++lane, own += stride) reinterpret_cast<u64*>(list)[lane] = own;
        return !(outside_local(first, size, top) >> 63) && (first & tested) == kLocalWindow;
    }
    for (u64 lane = 0; lane < 32; ++lane, own += stride) {
        outside |= outside_local(addresses[lane], size, warp.stacks.top[lane]) & u64(mask) >> lane << 63;
        unfit |= (addresses[lane] & tested) ^ kLocalWindow;
        reinterpret_cast<u64*>(list)[lane] = own + (addresses[lane] & low_bits(32));
    }
    return !(outside >> 63 | unfit);
}

// For lanes that lie in local memory, in several regions, or in none.
template <class T>
__attribute__((noinline)) void locate_apart(Warp& warp, const Instruction& in, u32 mask, u64 window, const T* bases,
                                            T addend, u32 size, Action action, Places& places) {
    u64 addresses[32];
    const u64 first = window + T(bases[__builtin_ctz(mask)] + addend);
    ALL_LANES(lane) addresses[lane] = window + T(bases[lane] + addend);
    if (mask != kAllLanes) {
        ALL_LANES(lane) addresses[lane] = masked(mask, lane, addresses[lane], first);
    }
    places.shape = Places::listed;
    const bool may_be_local = is_local(first) && !in.has(Mod::global) && action != Action::atomic;
    if (may_be_local && all_in_local(warp, mask, addresses, size, places.list)) return;
    FOR_LANES(lane, mask) places.list[lane] = locate(warp, in, lane, addresses[lane], size, action);
}

template <class T>
INLINE void locate_lanes(Warp& warp, const Instruction& in, u32 mask, u64 window, const T* bases, T addend, u32 size,
                         Action action, Places& places) {
    if (!locate_together(warp, in, mask, window, bases, addend, size, action, places))
        locate_apart(warp, in, mask, window, bases, addend, size, action, places);
}

}  // namespace

Region* find_region(const Request& request, u64 address, u64 bytes) {
    Region* after = std::upper_bound(request.regions, request.regions + request.region_count, address,
                                     [](u64 sought, const Region& region) { return sought < region.address; });
    // A user's array may be a part of another buffer, so the nearest need not be the one.
    while (after != request.regions)
        if (covers(*--after, address, bytes)) return after;
    return nullptr;
}

u8* locate(Warp& warp, const Instruction& in, u32 lane, u64 address, u32 size, Action action) {
    Machine& machine = *warp.machine;
    const bool is_remote = address >> 32 == kSharedWindow >> 32 && u32(address) >> 24;
    Block& owner = is_remote ? owner_of(warp, in, lane, address) : *warp.block;
    const bool local = is_local(address) && !in.has(Mod::global);
    const bool aligned = !(address & (size - 1)) || (local && machine.request.unoptimised);
    Region* region = local ? nullptr : usable_region(machine.request, in, address, size);
    if (region && aligned) {
        const u64 base = address - region->address;
        Places places;
        places.shape = Places::same;
        places.start = start_of(*region, owner) + base;
        assign_lanes(places.offsets, kAllLanes, 0u);
        Access access{in, 1u << lane, size, action, *region, owner, places, base, 0, 0};
        announce(warp, access);
        return places[lane];
    }
    if (local && action == Action::atomic) stop(warp, in, lane, Stop::crash, "used an atomic on a local variable");
    u8* place = local ? in_local(warp, lane, address, size) : nullptr;
    if (!local && machine.card.heap.holds(address, size)) {
        if (machine.is_rehearsal) throw Stopped{};  // it could not be undone
        machine.outcome.used_heap = true;
        place = reinterpret_cast<u8*>(address);
    }
    if (place && aligned) return place;
    Stop why = place || region ? Stop::misaligned : Stop::out_of_bounds;
    stop(warp, event(warp, in, lane, address, action), why, std::to_string(size));
}

void locate_all(Warp& warp, const Instruction& in, u32 mask, Operand base, u32 size, Action action, Places& places) {
    if (action != Action::write && in.has(Mod::strong)) {
        warp.polled |= mask;
        warp.block->read_strongly = true;
        // A flag in global memory may be how it learns that the other blocks of its cluster have started.
        warp.block->knows_cluster |= in.has(Mod::listens) && in.has(Mod::global);
    }
    const u64 window = window_of(in);
    if (!(base & kWide) || window) {
        alignas(64) u32 narrowed[32];
        if (base & kWide) copy_lanes(warp.lanes<u64>(base), narrowed);
        const u32* bases = base & kWide ? narrowed : warp.lanes<u32>(base);
        return locate_lanes<u32>(warp, in, mask, window, bases, u32(in.offset), size, action, places);
    }
    locate_lanes<u64>(warp, in, mask, 0, warp.lanes<u64>(base), u64(in.offset), size, action, places);
}

void locate_each(Warp& warp, const Instruction& in, u32 mask, const u64* addresses, u32 size, Action action,
                 Places& places) {
    locate_lanes<u64>(warp, in, mask, 0, addresses, 0, size, action, places);
}
