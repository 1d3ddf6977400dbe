// A conflict is only recorded. Later launches, in other orders and with stale reads, show whether it changes the
// result.
#include "conflicts.h"

#include <optional>
#include <unordered_set>

#include "ordering.h"

namespace {

std::unordered_set<u64> known;
u64 latest;

bool is_ordered(const Warp& warp, u32 lane, const Stamp& past) {
    return (past.block == warp.block->number + 1 && has_met(warp, lane, past)) || knows(warp, lane, kSeen, past);
}

// A flag is a place that some thread waits for. With `by_this_thread`, that wait must come before this access.
bool is_flag(const Warp& warp, u32 lane, const Cell& cell, bool by_this_thread) {
    for (Action action : {Action::read, Action::atomic}) {
        const Stamp* stamps = cell[u32(action)];
        for (u32 i = 0; stamps && i < 2; ++i) {
            bool listens = stamps[i].block && warp.block->launch->code[stamps[i].instruction()].has(Mod::listens);
            if (listens && (!by_this_thread || is_ordered(warp, lane, stamps[i]))) return true;
        }
    }
    return false;
}

std::optional<Gap> gap_between(Warp& warp, const Access& access, u32 lane, const Cell& cell, const Stamp& past) {
    const Instruction &earlier = warp.block->launch->code[past.instruction()], &later = access.in;
    bool apart = past.block != warp.block->number + 1, both_strong = earlier.has(Mod::strong) && later.has(Mod::strong);
    if (past.time == kInFlight) return Gap::wait;
    if (knows(warp, lane, kAcquired, past)) return {};
    bool seen = knows(warp, lane, kSeen, past), locking = warp.aware.locking >> lane & 1;
    if (seen && !locking && (access.action != Action::read || later.has(Mod::strong))) return {};
    if (!seen && both_strong && apart && (earlier.has(Mod::cta) || later.has(Mod::cta))) return Gap::scope;
    if (both_strong && later.has(Mod::listens)) return Gap::none;
    if (earlier.has(Mod::strong) && is_flag(warp, lane, cell, !both_strong)) return Gap::none;
    if (seen) return access.action == Action::read && !later.has(Mod::strong) ? Gap::readers_fence : Gap::locks_fence;
    if (knows(warp, lane, kOverheard, past)) return Gap::scope;
    return (apart ? warp.block->aware.listened : warp.aware.listened >> lane & 1) ? Gap::writers_fence
                                                                                  : Gap::everything;
}

}  // namespace

// Keeps one for each pair of places in the source, each gap, and each distance: within a warp, a block or the grid.
void record(Warp& warp, const Instruction& in, u32 lane, Action action, u64 address, const Stamp& past,
            Action past_action, Gap gap) {
    Launch& launch = *warp.block->launch;
    u64 distance = past.block != warp.block->number + 1 ? 2 : past.thread() / 32 != warp.number;
    u64 kinds = 1 + u32(gap) + 8 * (distance + 4 * (u32(past_action) + 4 * u32(action)));
    u64 key = kinds << 44 | u64(launch.code[past.instruction()].site) << 22 | in.site;
    if (key == std::exchange(latest, key) || !known.insert(key).second) return;
    if (launch.conflict_count++ >= kMostConflicts) return;
    Event earlier{past.block - 1, address, past.thread(), past.instruction(), past_action, 1, {}};
    Event later = event(warp, in, lane, earlier.address, action);
    launch.conflicts[launch.conflict_count - 1] = {earlier, later, gap};
}

bool consider(Warp& warp, const Access& access, u32 lane, const Cell& cell, const Stamp& past, Action past_action) {
    std::optional<Gap> gap = gap_between(warp, access, lane, cell, past);
    if (!gap) return true;
    if (past_action == Action::atomic && access.action == Action::atomic && gap != Gap::scope) return false;
    if (gap == Gap::wait && past_action == Action::read && access.in.has(Mod::stale)) access.owner.spoiled = true;
    record(warp, access.in, lane, access.action, access.addresses[lane], past, past_action, *gap);
    return false;
}

void forget_conflicts() { known.clear(), latest = 0; }
