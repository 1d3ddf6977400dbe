#include "stamps.h"

#include <sys/mman.h>

#include <algorithm>

#include "conflicts.h"
#include "flights.h"
#include "ordering.h"

namespace {

constexpr u64 kLeastHuge = 64 << 10;

struct Unmap {
    size_t size;
    void operator()(Stamp* stamps) const { munmap(stamps, size), refund(size); }
};
using Stamps = std::unique_ptr<Stamp[], Unmap>;

// A cell is as wide as the narrowest access to its region so far, so neighbours never share one.
struct Shadow {
    u32 shift = 4;
    Stamps stamps[3];  // by Action
    u64 bytes_seen[3] = {};
};

// A row for global memory, and one for the shared memory of each seat.
std::vector<std::vector<Shadow>> shadows;
bool saw_narrow_atomic;

Stamps fresh(u64 count) {
    size_t size = count * sizeof(Stamp);
    if (!spend(size)) return {};
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    return Stamps(static_cast<Stamp*>(memory), Unmap{size});
}

u64 cell_count(const Region& region, u32 shift) { return (region.size / 16 + 2) << (4 - shift); }

// Huge pages are quicker to fault in, but are wasted on a buffer of which a kernel touches little.
void expect_dense(const Stamps& stamps) {
    if (stamps) madvise(stamps.get(), stamps.get_deleter().size, MADV_HUGEPAGE);
}

void split(Stamps& stamps, u64 cells, u32 halvings, u32 each) {
    Stamps finer = fresh(cells * each);
    expect_dense(finer);
    for (u64 cell = 0; finer && cell < cells; ++cell) {
        const Stamp* old = &stamps[(cell >> halvings) * each];
        if (old->block) std::copy_n(old, each, &finer[cell * each]);
    }
    stamps = std::move(finer);
}

void prepare(Shadow& shadow, const Access& access) {
    if (u32 shift = std::min(__builtin_ctz(access.size), 4); shift < shadow.shift) {
        for (u32 i = 0; i < 3; ++i)
            if (shadow.stamps[i])
                split(shadow.stamps[i], cell_count(access.region, shift), shadow.shift - shift, kKept[i]);
        shadow.shift = shift;
    }
    u32 own = u32(access.action);
    if (!shadow.stamps[own]) shadow.stamps[own] = fresh(kKept[own] * cell_count(access.region, shadow.shift));
    const u64 before = shadow.bytes_seen[own], dense = access.region.size / 4;
    shadow.bytes_seen[own] += __builtin_popcount(access.mask) * access.size;
    if (before < dense && shadow.bytes_seen[own] >= dense && dense >= kLeastHuge) expect_dense(shadow.stamps[own]);
}

// Shared memory that a block of another cluster stamped is not this one's.
template <bool shared> INLINE bool unordered(const Warp& warp, u32 lane, const Stamp& past, u32 block) {
    if (past.block == block) return !has_met(warp, lane, past);
    return shared ? warp.block->cluster->holds(past) : past.block;
}

template <bool shared, Action action> void stamp_lanes(Warp& warp, const Access& access, Shadow& shadow) {
    Launch& launch = *warp.block->launch;
    Stamp first_lane = stamp_of(warp, access.in, 0), ordered{};
    if (launching) first_lane.time = kInFlight;
    const bool by_proxy = access.in.has(Mod::proxy);
    Stamp *reads = shadow.stamps[0].get(), *writes = shadow.stamps[1].get(), *atomics = shadow.stamps[2].get();
    const u32 shift = shadow.shift, cells = access.size >> shift;
    const u64 start = access.region.address & ~u64(15);
    u64 previous = ~u64(0), repeats = 0;
    FOR_LANES(lane, access.mask) {
        u64 first = (access.addresses[lane] - start) >> shift;
        repeats = first == std::exchange(previous, first) ? repeats + 1 : 0;
        // Lanes that read one place alike add nothing, once two of them are kept.
        if (action == Action::read && repeats > 1 && !warp.aware.has_own && !warp.aware.last_partial) continue;
        const Stamp present{first_lane.block, first_lane.time, first_lane.packed + lane};
        if (warp.aware.has_own || warp.aware.last_partial) ordered = {};
        for (u64 cell = first; cell < first + cells; ++cell) {
            auto meet = [&](const Stamp& past, Action past_action) __attribute__((always_inline)) {
                if (__builtin_expect(!unordered<shared>(warp, lane, past, present.block), 1)) return;
                if (!std::memcmp(&past, &ordered, sizeof past)) return;
                auto at = [&](Stamp* all, u32 each) { return all ? all + each * cell : nullptr; };
                Cell stamps{at(reads, 2), at(writes, 1), at(atomics, 2)};
                if (consider(warp, access, lane, stamps, past, past_action)) ordered = past;
            };
            if (writes) meet(writes[cell], Action::write);
            if (by_proxy && writes && lacks_proxy_fence(access, writes[cell]))
                record(warp, access.in, lane, action, access.addresses[lane], writes[cell], Action::write,
                       Gap::proxy_fence);
            if (action != Action::read && reads)
                meet(reads[2 * cell], Action::read), meet(reads[2 * cell + 1], Action::read);
            if (atomics && (action != Action::atomic || saw_narrow_atomic))
                meet(atomics[2 * cell], Action::atomic), meet(atomics[2 * cell + 1], Action::atomic);
            if (action == Action::write) {
                writes[cell] = present;
                continue;
            }
            bool unset = shared &&
                         !(writes && (writes[cell].block == present.block || warp.block->cluster->holds(writes[cell])));
            if (unset && !launch.unset_shared.happened)
                launch.unset_shared = event(warp, access.in, lane, access.addresses[lane], action);
            Stamp* kept = (action == Action::read ? reads : atomics) + 2 * cell;
            bool contended = unordered<shared>(warp, lane, *kept, present.block);
            kept[contended] = present;
            if (action == Action::atomic && contended) launch.atomics_met = true;
        }
    }
}

// Lanes that read one place alike add nothing, once two of them are kept.
INLINE u32 without_repeats(const Access& access) {
    if (access.mask != kAllLanes) return access.mask;
    u32 steps[32];
    steps[0] = 1;
    for (u64 lane = 1; lane < 32; ++lane) steps[lane] = access.addresses[lane] != access.addresses[lane - 1];
    u32 repeats = lanes_equal(steps, 0);
    return ~(repeats & repeats << 1);
}

// The common case: one cell for each lane, and nothing but barriers to go by. It stops at the first lane that meets
// another thread or reads what is unset, and returns those that are left.
template <bool shared, Action action>
__attribute__((noinline)) u32 stamp_quietly(const Warp& warp, const Access& access, Shadow& shadow) {
    Stamp *reads = shadow.stamps[0].get(), *writes = shadow.stamps[1].get(), *atomics = shadow.stamps[2].get();
    const Stamp first_lane = stamp_of(warp, access.in, 0);
    const u64 start = access.region.address & ~u64(15), shift = shadow.shift, *addresses = access.addresses;
    const u32 block = first_lane.block, all_met = warp.block->aware.all_met, *met = warp.aware.met_warp;
    if (shared && action != Action::write && !writes) return access.mask;
    bool met_atomic = false;
    auto stamp_lane = [&](u32 lane, u64 cell) __attribute__((always_inline)) {
        const u32 packed = first_lane.packed + lane;
        auto is_apart = [&](const Stamp& past) __attribute__((always_inline)) -> bool {
            if (past.block != block) return !shared && past.block;
            if (past.time < all_met || !((past.packed ^ packed) % 1024)) return false;
            return past.time == first_lane.time || past.time >= met[past.thread() / 32];
        };
        if (shared && action != Action::write && writes[cell].block != block) return false;
        if (writes && is_apart(writes[cell])) return false;
        if (action != Action::read && reads && (is_apart(reads[2 * cell]) || is_apart(reads[2 * cell + 1])))
            return false;
        if (action != Action::atomic && atomics && (is_apart(atomics[2 * cell]) || is_apart(atomics[2 * cell + 1])))
            return false;
        Stamp* kept = action == Action::write ? writes + cell : (action == Action::read ? reads : atomics) + 2 * cell;
        if (action != Action::write && is_apart(*kept)) {
            kept[1] = {block, first_lane.time, packed}, met_atomic = action == Action::atomic;
            asm volatile("");  // keeps this a branch, so that the next lane need not wait to learn where the store goes
        } else {
            kept[0] = {block, first_lane.time, packed};
        }
        return true;
    };
    u32 left;
    if (access.in_a_row) {
        u32 lane = 0;
        for (u64 first = (addresses[0] - start) >> shift; lane < 32 && stamp_lane(lane, first + lane);) ++lane;
        left = u32(~low_bits(lane));
    } else {
        for (left = action == Action::read ? without_repeats(access) : access.mask; left; left &= left - 1)
            if (u32 lane = __builtin_ctz(left); !stamp_lane(lane, (addresses[lane] - start) >> shift)) break;
    }
    warp.block->launch->atomics_met |= met_atomic;
    return left;
}

template <bool shared, Action action> void stamp_all(Warp& warp, Access access, Shadow& shadow) {
    const Block& block = *warp.block;
    bool is_common =
        access.size == 1u << shadow.shift && !block.has_flights && !warp.aware.last_partial && !saw_narrow_atomic;
    if (is_common && block.cluster->blocks.size() == 1)
        access.mask = stamp_quietly<shared, action>(warp, access, shadow);
    if (access.mask) stamp_lanes<shared, action>(warp, access, shadow);
}

template <bool shared> void stamp_all(Warp& warp, const Access& access, Shadow& shadow) {
    if (access.action == Action::read) stamp_all<shared, Action::read>(warp, access, shadow);
    else if (access.action == Action::write) stamp_all<shared, Action::write>(warp, access, shadow);
    else stamp_all<shared, Action::atomic>(warp, access, shadow);
}

Shadow& shadow_of(const Access& access) {
    const Launch& launch = *access.owner.launch;
    size_t row = access.region.space == Space::shared ? 1 + access.owner.seat : 0;
    while (shadows.size() <= row) shadows.emplace_back(launch.region_count);
    return shadows[row][&access.region - launch.regions];
}

}  // namespace

void stamp(Warp& warp, const Access& access) {
    Launch& launch = *warp.block->launch;
    Space space = access.region.space;
    // Nothing can race for what is only read.
    if (space != Space::global && space != Space::shared && !access.region.first_write) return;
    FOR_LANES(lane, launching ? access.mask : 0)
    launching->touches.push_back(
        {&access.region, &access.owner, access.addresses[lane], u8(access.size), u8(lane), access.action});
    Shadow& shadow = shadow_of(access);
    prepare(shadow, access);
    if (!launch.stamp_budget) return;
    saw_narrow_atomic |= space != Space::shared && access.in.has(Mod::cta);
    if (space == Space::shared) stamp_all<true>(warp, access, shadow);
    else stamp_all<false>(warp, access, shadow);
}

void restamp(const Access& access, u32 lane, const Stamp& in_flight, const Stamp& ended) {
    Shadow& shadow = shadow_of(access);
    u32 kept = kKept[u32(access.action)];
    u64 first = (access.addresses[lane] - (access.region.address & ~u64(15))) >> shadow.shift;
    Stamp* stamps = shadow.stamps[u32(access.action)].get() + first * kept;
    for (u32 i = 0; i < (access.size >> shadow.shift) * kept; ++i)
        if (!std::memcmp(&stamps[i], &in_flight, sizeof in_flight)) stamps[i] = ended;
}

void forget_stamps() { shadows.clear(), saw_narrow_atomic = false; }
