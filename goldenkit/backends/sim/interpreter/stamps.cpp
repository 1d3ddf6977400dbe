// A conflict is only recorded, since atomics, fences or the algorithm may make it harmless. Later launches, in other
// orders, show whether it changes the result.
#include "stamps.h"

#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <unordered_set>

namespace {

struct Stamp {
    u32 block;  // 1 + its number, or 0 if there was no access
    u32 time;
    u32 thread : 10, action : 2, instruction : 20;
};

struct Unmap {
    size_t size;
    void operator()(Stamp* stamps) const { munmap(stamps, size); }
};
using Stamps = std::unique_ptr<Stamp[], Unmap>;

// A cell is as wide as the narrowest access to its region so far, so neighbours never share one.
struct Shadow {
    u32 shift = 4;
    Stamps writes;
    Stamps reads;  // two for each cell, so that one is another thread's than the next writer's
    bool abandoned = false;
};

// A row for global memory, and one for the shared memory of each seat.
std::deque<std::vector<Shadow>> shadows;
std::unordered_set<u64> known_conflicts;
u64 bytes_left;

Stamps fresh(u64 count) {
    size_t size = count * sizeof(Stamp);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void* memory = size <= bytes_left ? mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0) : MAP_FAILED;
    if (memory == MAP_FAILED) throw std::bad_alloc();
    madvise(memory, size, MADV_HUGEPAGE);
    bytes_left -= size;
    return Stamps(static_cast<Stamp*>(memory), Unmap{size});
}

u64 cell_of(const Region& region, u64 address, u32 shift) { return (address - (region.address & ~u64(15))) >> shift; }
u64 cell_count(const Region& region, u32 shift) { return (region.size / 16 + 2) << (4 - shift); }

void split(Stamps& stamps, u64 cells, u32 halvings, u32 each) {
    if (!stamps) return;
    Stamps finer = fresh(cells * each);
    for (u64 cell = 0; cell < cells; ++cell)
        if (const Stamp* old = &stamps[(cell >> halvings) * each]; old->block) std::copy_n(old, each, &finer[cell * each]);
    bytes_left += stamps.get_deleter().size;
    stamps = std::move(finer);
}

void prepare(Shadow& shadow, const Access& access) {
    if (u32 shift = __builtin_ctz(access.size); shift < shadow.shift) {
        split(shadow.writes, cell_count(access.region, shift), shadow.shift - shift, 1);
        split(shadow.reads, cell_count(access.region, shift), shadow.shift - shift, 2);
        shadow.shift = shift;
    }
    if (!shadow.writes) shadow.writes = fresh(cell_count(access.region, shadow.shift));
    if (!shadow.reads && access.action == Action::read) shadow.reads = fresh(2 * cell_count(access.region, shadow.shift));
}

// The fast test. Shared memory that another block stamped is not this block's.
template <bool shared> inline bool unordered(const Warp& warp, const Stamp& past, const Stamp& present) {
    if (past.block != present.block) return !shared && past.block;
    if (past.thread == present.thread || past.time < warp.met_warp[past.thread / 32]) return false;
    return past.thread / 32 != warp.number || past.time >= warp.met_lane[present.thread % 32][past.thread % 32];
}

// Keeps one for each pair of instructions and each distance: within a warp, within a block, or between blocks.
void record(Warp& warp, const Access& access, const Stamp& past, const Stamp& present) {
    Launch& launch = *warp.block->launch;
    if (Action(past.action) == Action::atomic && access.action == Action::atomic) {
        launch.atomics_met = true;
        return;
    }
    u64 distance = past.block != present.block ? 2 : past.thread / 32 != warp.number;
    u64 key = distance << 40 | u64(past.instruction) << 20 | present.instruction;
    if (launch.conflict_count == kMostConflicts || !known_conflicts.insert(key).second) return;
    u32 lane = present.thread % 32;
    Event earlier{past.block - 1, access.addresses[lane], past.thread, past.instruction, Action(past.action), 1, {}};
    launch.conflicts[launch.conflict_count++] = {earlier, event(warp, access.in, lane, earlier.address, access.action)};
}

template <bool shared> void stamp_lanes(Warp& warp, const Access& access, Shadow& shadow) {
    Launch& launch = *warp.block->launch;
    Stamp present{u32(warp.block->number) + 1, warp.block->time, 0, u32(access.action), number_of(warp, access.in)};
    u32 cells = access.size >> shadow.shift, repeats = 0;
    u64 previous = ~u64(0);
    FOR_LANES(lane, access.mask) {
        u64 first = cell_of(access.region, access.addresses[lane], shadow.shift);
        // Two readers of a cell are all that it keeps.
        repeats = first == std::exchange(previous, first) ? repeats + 1 : 0;
        if (repeats > 1 && access.action == Action::read) continue;
        present.thread = 32 * warp.number + lane;
        for (u64 cell = first; cell < first + cells; ++cell) {
            Stamp& written = shadow.writes[cell];
            Stamp* readers = shadow.reads ? &shadow.reads[2 * cell] : nullptr;
            if (unordered<shared>(warp, written, present)) record(warp, access, written, present);
            bool unset = shared && written.block != present.block && access.action != Action::write;
            if (unset && !launch.unset_shared.happened)
                launch.unset_shared = event(warp, access.in, lane, access.addresses[lane], access.action);
            if (access.action == Action::read) {
                readers[unordered<shared>(warp, readers[0], present)] = present;
                continue;
            }
            for (u32 i = 0; readers && i < 2; ++i)
                if (unordered<shared>(warp, readers[i], present)) record(warp, access, readers[i], present);
            written = present;
        }
    }
}

}  // namespace

void start_stamping(const Launch& launch) { bytes_left = launch.stamp_budget; }

void stamp(Warp& warp, const Access& access) {
    Launch& launch = *warp.block->launch;
    Space space = access.region.space;
    // Nothing can race for what is only read.
    if (space != Space::global && space != Space::shared && !access.region.first_write) return;
    size_t row = space == Space::shared ? 1 + warp.block->seat : 0;
    while (shadows.size() <= row) shadows.emplace_back(launch.region_count);
    Shadow& shadow = shadows[row][&access.region - launch.regions];
    if (shadow.abandoned) return;
    try {
        prepare(shadow, access);
    } catch (const std::bad_alloc&) {
        launch.out_of_stamps = shadow.abandoned = true;
        return;
    }
    (space == Space::shared ? stamp_lanes<true> : stamp_lanes<false>)(warp, access, shadow);
}

void finish_stamping() { shadows.clear(), known_conflicts.clear(); }

void lanes_met(Warp& warp, u32 lanes) {
    u32 now = ++warp.block->time;
    if (lanes == warp.live) warp.met_warp[warp.number] = now;
    else FOR_LANES(lane, lanes) FOR_LANES(other, lanes) warp.met_lane[lane][other] = now;
}

void warps_met(Block& block, u32 warps) {
    u32 now = ++block.time;
    FOR_LANES(index, warps) FOR_LANES(other, warps) block.warps[index].met_warp[other] = now;
}
