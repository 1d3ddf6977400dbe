// Beyond the letter of the model, and as on a GPU: a barrier passes on what its threads' fences have released, and a
// flag passes on what its writer has been told by another.
#include "checks/happens_before.h"

#include <algorithm>

namespace {

constexpr u64 kBytesPerFlag = 64;

bool is_shared(const Block& block, const u8* place) {
    return u64(place) - u64(block.shared.data()) < block.shared.size();
}

}  // namespace

bool HappensBefore::lacks_proxy_fence(const Access& access, const Record& written) const {
    if (!access.in.has(Mod::proxy) || access.action != Action::read || !written.block || written.time == kInFlight)
        return false;
    if (access.is_shared() && !access.owner.cluster->holds(written.block - 1)) return false;
    const Instruction& store = request_.code[written.instruction()];
    return !store.has(Mod::proxy) && !(store.has(Mod::async) && request_.by_triton) &&
           !before_proxy_fences_.covers(written);
}

void HappensBefore::block_starts(Block& block) {
    while (blocks_.size() <= block.slot) blocks_.push_back(std::make_unique<BlockClocks>());
    BlockClocks& clocks = of(block);
    clocks.warps.resize(block.warps.size());
    for (WarpClocks& warp : clocks.warps) {
        FOR_LANES(lane, warp.has_own) {
            warp.own[lane] = {};
            warp.fenced_at[kReleasedNear][lane] = warp.fenced_at[kReleasedFar][lane] = 0;
        }
        if (clocks.has_views) warp.common = {};
        warp.has_own = warp.fenced = warp.listened = warp.locking = warp.last_partial = 0;
    }
    budget().refund(kBytesPerFlag * clocks.flags.size());
    clocks.flags.clear();
    clocks.all_met = ++clocks.time;
    clocks.has_views = clocks.listened = false;
}

template <class Map> auto& HappensBefore::entry(Map& map, u64 word) {
    auto [found, is_new] = map.try_emplace(word);
    if (is_new) budget().spend(kBytesPerFlag);
    return found->second;
}

void HappensBefore::add_own_accesses(VectorClock& target, const Warp& warp, u32 lane, View level) {
    target.learn_thread(forest_, warp.block->number, warp.thread(lane), of(warp).fenced_at[level][lane]);
}

void HappensBefore::add_released(VectorClock& target, const Warp& warp, u32 lane, View level) {
    target.join(of(warp).common[level]);
    target.join(of(warp).own[lane][level]);
    add_own_accesses(target, warp, lane, level);
}

void HappensBefore::add_met_warps(VectorClock& target, const Warp& warp) {
    target.join(of(warp).common[kSeen]);
    for (u32 other = 0; other < warp.block->warps.size(); ++other)
        target.learn_warp(forest_, warp.block->number, other, of(warp).met_warp[other]);
}

void HappensBefore::add_met_lanes(VectorClock& target, const Warp& warp, u32 lane) {
    const WarpClocks& clocks = of(warp);
    target.join(clocks.own[lane][kSeen]);
    for (u32 other = 0; other < 32 && clocks.last_partial > clocks.met_warp[warp.number]; ++other)
        target.learn_thread(forest_, warp.block->number, warp.thread(other), clocks.met_lane[lane][other]);
}

// Adds all that comes before what these lanes do next.
void HappensBefore::add_known(VectorClock& target, const Warp& warp, u32 mask) {
    const u32 now = ++of(*warp.block).time;
    add_met_warps(target, warp);
    if (mask == warp.live) target.learn_warp(forest_, warp.block->number, warp.number, now);
    FOR_LANES(lane, mask) {
        add_met_lanes(target, warp, lane);
        target.learn_thread(forest_, warp.block->number, warp.thread(lane), now);
    }
}

// Moves what these lanes know by themselves into `pooled`.
void HappensBefore::pool(Views& pooled, const Warp& warp, u32 lanes) {
    WarpClocks& clocks = of(warp);
    FOR_LANES(lane, lanes & clocks.has_own) {
        for (u32 view = 0; view < kViews; ++view) pooled[view].join(std::exchange(clocks.own[lane][view], {}));
        for (View level : {kReleasedNear, kReleasedFar}) {
            add_own_accesses(pooled[level], warp, lane, level);
            clocks.fenced_at[level][lane] = 0;
        }
    }
    clocks.has_own &= ~lanes;
}

void HappensBefore::acquire(const Warp& warp, const Instruction& in, u32 mask) {
    WarpClocks& clocks = of(warp);
    View seen = in.has(Mod::cta) ? kSeenNear : kSeen;
    FOR_LANES(lane, mask) {
        clocks.own[lane][kAcquired].join(clocks.common[seen]);
        clocks.own[lane][kAcquired].join(clocks.own[lane][seen]);
    }
    clocks.has_own |= mask;
    if (!in.has(Mod::cta)) clocks.locking &= ~mask;
}

void HappensBefore::release(const Warp& warp, const Instruction& in, u32 mask) {
    WarpClocks& clocks = of(warp);
    VectorClock met;
    add_met_warps(met, warp);
    const u32 now = ++of(*warp.block).time;
    FOR_LANES(lane, mask) {
        VectorClock known = met;
        add_met_lanes(known, warp, lane);
        for (u32 level = kReleasedNear; level <= (in.has(Mod::cta) ? kReleasedNear : kReleasedFar); ++level) {
            clocks.own[lane][level].join(known);
            clocks.fenced_at[level][lane] = now;
        }
        if (request_.staling) add_released(before_fences_, warp, lane, kReleasedNear);
    }
    clocks.has_own |= mask;
    clocks.fenced |= mask;
    of(*warp.block).has_views = true;
}

void HappensBefore::fence(Warp& warp, const Instruction& in, u32 mask) {
    if (in.has(Mod::proxy)) add_known(before_proxy_fences_, warp, mask);
    if (in.has(Mod::acquire)) acquire(warp, in, mask);
    if (in.has(Mod::release)) release(warp, in, mask);
}

void HappensBefore::lanes_meet(Warp& warp, u32 lanes) {
    WarpClocks& clocks = of(warp);
    const u32 now = ++of(*warp.block).time;
    if (lanes == warp.live) {
        clocks.met_warp[warp.number] = now;
        if (clocks.has_own) pool(clocks.common, warp, lanes);
        return;
    }
    u32 known[32] = {};
    FOR_LANES(lane, lanes) {
        ALL_LANES(other) known[other] = std::max(known[other], clocks.met_lane[lane][other]);
        known[lane] = now;
    }
    FOR_LANES(lane, lanes) std::copy_n(known, 32, clocks.met_lane[lane]);
    clocks.last_partial = now;
    if (!(lanes & clocks.has_own)) return;
    Views pooled;
    pool(pooled, warp, lanes);
    FOR_LANES(lane, lanes) clocks.own[lane] = pooled;
    clocks.has_own |= lanes;
}

// It passes on only what its lanes have acquired. Cooperative groups count on that, in large tiles.
void HappensBefore::lanes_exchange(Warp& warp, u32 lanes) {
    WarpClocks& clocks = of(warp);
    if (!clocks.has_own) return;
    VectorClock acquired;
    FOR_LANES(lane, lanes & clocks.has_own) acquired.join(clocks.own[lane][kAcquired]);
    if (!acquired) return;
    FOR_LANES(lane, lanes)
        for (View view : {kAcquired, kSeen}) clocks.own[lane][view].join(acquired);
    clocks.has_own |= lanes;
}

void HappensBefore::warps_meet(Block& block, u32 warps) {
    BlockClocks& clocks = of(block);
    const u32 now = ++clocks.time;
    if (warps == low_bits(block.warps.size())) clocks.all_met = now;
    u32 known[32] = {};
    Views pooled;
    FOR_LANES(index, warps) {
        const WarpClocks& own = clocks.warps[index];
        ALL_LANES(other) known[other] = std::max(known[other], own.met_warp[other]);
        if (!clocks.has_views) continue;
        for (u32 view = 0; view < kViews; ++view) pooled[view].join(own.common[view]);
        pool(pooled, block.warps[index], kAllLanes);
    }
    assign_lanes(known, warps, now);
    FOR_LANES(index, warps) {
        copy_lanes(known, clocks.warps[index].met_warp);
        if (clocks.has_views) clocks.warps[index].common = pooled;
    }
}

void HappensBefore::observe(const Warp& warp, const Instruction& in, u32 lane, const u8* place, u32 size) {
    BlockClocks& block = of(*warp.block);
    WarpClocks& clocks = of(warp);
    if (in.has(Mod::listens)) {
        clocks.listened |= 1u << lane;
        block.listened = true;
    }
    if (flags_.empty() && block.flags.empty()) return;
    Views& own = clocks.own[lane];
    for (u64 word = u64(place) / 4; word <= (u64(place) + size - 1) / 4; ++word) {
        if (auto near = block.flags.find(word); near != block.flags.end())
            for (View view : {kReleasedNear, kSeenNear, kSeen}) own[view].join(near->second);
        auto flag = flags_.find(word);
        if (flag == flags_.end()) continue;
        own[kAtAnyScope].join(flag->second.at_any_scope);
        if (!in.has(Mod::cta))
            for (View view : {kReleasedNear, kReleasedFar, kSeen}) own[view].join(flag->second.far);
    }
    clocks.has_own |= 1u << lane;
    block.has_views = true;
    if (in.has(Mod::acquire)) acquire(warp, in, 1u << lane);
}

void HappensBefore::publish(const Warp& warp, const Instruction& in, u32 lane, const u8* place, u32 size) {
    WarpClocks& clocks = of(warp);
    if (in.has(Mod::release)) release(warp, in, 1u << lane);
    if (in.has(Mod::cas) && !in.has(Mod::acquire)) clocks.locking |= 1u << lane;
    if (!clocks.common[kReleasedNear] && !clocks.own[lane][kReleasedNear] && !clocks.fenced_at[kReleasedNear][lane])
        return;
    for (u64 word = u64(place) / 4; word <= (u64(place) + size - 1) / 4; ++word) {
        add_released(entry(of(*warp.block).flags, word), warp, lane, kReleasedNear);
        if (is_shared(*warp.block, place)) continue;
        Flag& flag = entry(flags_, word);
        add_released(flag.at_any_scope, warp, lane, kReleasedNear);
        if (!in.has(Mod::cta)) add_released(flag.far, warp, lane, kReleasedFar);
    }
}

void HappensBefore::access(Warp& warp, Access& access) {
    FOR_LANES(lane, access.mask) {
        if (access.action == Action::read) observe(warp, access.in, lane, access.place(lane), access.size);
        else if (access.action == Action::write) publish(warp, access.in, lane, access.place(lane), access.size);
    }
}

// An atomic is a strong read and then, if it changed anything, a strong write.
void HappensBefore::atomic_done(Warp& warp, const Instruction& in, u32 mask, const Places& places, u32 size,
                                u32 changed) {
    if (!request_.has_listeners) return;
    const bool may_pass_on = in.has(Mod::listens) || in.has(Mod::release) || in.has(Mod::cas) ||
                             of(*warp.block).has_views || !flags_.empty();
    if (!may_pass_on) return;
    in_order(request_.order == Order::reverse, mask, [&](u32 lane) {
        // A thread that ignores the result cannot count on what it happened to follow.
        if (in.has(Mod::used)) observe(warp, in, lane, places[lane], size);
        if (changed >> lane & 1) publish(warp, in, lane, places[lane], size);
    });
}

void HappensBefore::barrier_arrives(const void* barrier, Warp& warp, const Instruction& in, u32 mask) {
    VectorClock& arriving = barriers_[barrier].arriving;
    if (!in.has(Mod::relaxed)) return add_known(arriving, warp, mask);
    FOR_LANES(lane, mask) add_released(arriving, warp, lane, kReleasedNear);
}

void HappensBefore::barrier_hears_of_copy(const void* barrier, Warp& warp, u32 lane) {
    barriers_[barrier].arriving.learn_thread(forest_, warp.block->number, warp.thread(lane), ++of(*warp.block).time);
}

void HappensBefore::barrier_passes(const void* barrier, Warp& warp, u32 mask) {
    const VectorClock& completed = barriers_[barrier].completed;
    WarpClocks& clocks = of(warp);
    of(*warp.block).has_views = true;
    const bool all = mask == warp.live;
    for (View view : {kSeenNear, kSeen, kAcquired}) {
        if (all) clocks.common[view].join(completed);
        else
            FOR_LANES(lane, mask) clocks.own[lane][view].join(completed);
    }
    if (!all) clocks.has_own |= mask;
}
