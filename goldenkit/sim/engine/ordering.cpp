// Beyond the letter of the model, and as on a GPU: a barrier passes on what its threads' fences have released, and a
// flag passes on what its writer has been told by another.
#include "ordering.h"

#include <algorithm>

namespace {

constexpr u64 kBytesPerFlag = 64;

struct Flag {
    Knowledge far, any;
};
std::unordered_map<u64, Flag> flags;  // by word of global memory
Knowledge before_fences;

bool is_shared(const Block& block, const u8* place) {
    return u64(place) - u64(block.shared.data()) < block.shared.size();
}

template <class Map> auto& entry(Map& map, u64 word) {
    auto [found, is_new] = map.try_emplace(word);
    if (is_new) spend(kBytesPerFlag);
    return found->second;
}

void add_own_accesses(Knowledge& target, const Warp& warp, u32 lane, View level) {
    if (u32 time = warp.aware.fenced_at[level][lane])
        target.learn_thread(warp.block->number, 32 * warp.number + lane, time);
}

void add_released(Knowledge& target, const Warp& warp, u32 lane, View level) {
    target.join(warp.aware.common[level]), target.join(warp.aware.own[lane][level]);
    add_own_accesses(target, warp, lane, level);
}

// Moves what these lanes know by themselves into `pooled`.
void pool(Views& pooled, Warp& warp, u32 lanes) {
    WarpAwareness& aware = warp.aware;
    FOR_LANES(lane, lanes & aware.has_own) {
        for (u32 view = 0; view < kViews; ++view) pooled[view].join(std::exchange(aware.own[lane][view], {}));
        for (View level : {kReleasedNear, kReleasedFar})
            add_own_accesses(pooled[level], warp, lane, level), aware.fenced_at[level][lane] = 0;
    }
    aware.has_own &= ~lanes;
}

void acquire(Warp& warp, const Instruction& in, u32 mask) {
    WarpAwareness& aware = warp.aware;
    View seen = in.has(Mod::cta) ? kSeenNear : kSeen;
    FOR_LANES(lane, mask) {
        aware.own[lane][kAcquired].join(aware.common[seen]);
        aware.own[lane][kAcquired].join(aware.own[lane][seen]);
    }
    aware.has_own |= mask;
    if (!in.has(Mod::cta)) aware.locking &= ~mask;
}

void release(Warp& warp, const Instruction& in, u32 mask) {
    Block& block = *warp.block;
    WarpAwareness& aware = warp.aware;
    Knowledge met = aware.common[kSeen];
    for (u32 other = 0; other < block.warps.size(); ++other) met.learn_warp(block.number, other, aware.met_warp[other]);
    u32 now = ++block.aware.time;
    FOR_LANES(lane, mask) {
        Knowledge known = met;
        known.join(aware.own[lane][kSeen]);
        for (u32 other = 0; other < 32 && aware.last_partial > aware.met_warp[warp.number]; ++other)
            known.learn_thread(block.number, 32 * warp.number + other, aware.met_lane[lane][other]);
        for (u32 level = kReleasedNear; level <= (in.has(Mod::cta) ? kReleasedNear : kReleasedFar); ++level)
            aware.own[lane][level].join(known), aware.fenced_at[level][lane] = now;
        if (block.launch->staling) add_released(before_fences, warp, lane, kReleasedNear);
    }
    aware.has_own |= mask, aware.fenced |= mask, block.aware.has_views = true;
}

void fence(Warp& warp, const Instruction& in, u32 mask) {
    if (!warp.block->launch->stamp_budget) return;
    if (in.has(Mod::acquire)) acquire(warp, in, mask);
    if (in.has(Mod::release)) release(warp, in, mask);
}

// Adds all that comes before what these lanes do next.
void add_known(Knowledge& target, Warp& warp, u32 mask) {
    Block& block = *warp.block;
    WarpAwareness& aware = warp.aware;
    u32 now = ++block.aware.time;
    target.join(aware.common[kSeen]);
    for (u32 other = 0; other < block.warps.size(); ++other)
        target.learn_warp(block.number, other, aware.met_warp[other]);
    if (mask == warp.live) target.learn_warp(block.number, warp.number, now);
    FOR_LANES(lane, mask) {
        target.join(aware.own[lane][kSeen]);
        target.learn_thread(block.number, 32 * warp.number + lane, now);
        for (u32 other = 0; other < 32 && aware.last_partial > aware.met_warp[warp.number]; ++other)
            target.learn_thread(block.number, 32 * warp.number + other, aware.met_lane[lane][other]);
    }
}

void proxy_fence(Warp& warp, const Instruction&, u32 mask) {
    if (warp.block->launch->stamp_budget) add_known(warp.block->aware.proxied, warp, mask);
}

const bool provided = provide({{"fence", fence}, {"fence.proxy", proxy_fence}});

}  // namespace

void lanes_met(Warp& warp, u32 lanes) {
    if (!warp.block->launch->stamp_budget) return;
    WarpAwareness& aware = warp.aware;
    u32 now = ++warp.block->aware.time, known[32] = {};
    if (lanes == warp.live) {
        aware.met_warp[warp.number] = now;
        pool(aware.common, warp, lanes);
        return;
    }
    FOR_LANES(lane, lanes) {
        ALL_LANES(other) known[other] = std::max(known[other], aware.met_lane[lane][other]);
        known[lane] = now;
    }
    FOR_LANES(lane, lanes) std::copy_n(known, 32, aware.met_lane[lane]);
    aware.last_partial = now;
    if (!(lanes & aware.has_own)) return;
    Views pooled;
    pool(pooled, warp, lanes);
    FOR_LANES(lane, lanes) aware.own[lane] = pooled;
    aware.has_own |= lanes;
}

void lanes_exchanged(Warp& warp, u32 lanes) {
    WarpAwareness& aware = warp.aware;
    if (!aware.has_own) return;
    Knowledge acquired;
    FOR_LANES(lane, lanes & aware.has_own) acquired.join(aware.own[lane][kAcquired]);
    if (!acquired) return;
    FOR_LANES(lane, lanes) aware.own[lane][kAcquired].join(acquired), aware.own[lane][kSeen].join(acquired);
    aware.has_own |= lanes;
}

void warps_met(Block& block, u32 warps) {
    u32 now = ++block.aware.time, known[32] = {};
    if (warps == low_bits(block.warps.size())) block.aware.all_met = now;
    Views pooled;
    FOR_LANES(index, warps) {
        Warp& warp = block.warps[index];
        ALL_LANES(other) known[other] = std::max(known[other], warp.aware.met_warp[other]);
        known[index] = now;
        if (!block.aware.has_views) continue;
        for (u32 view = 0; view < kViews; ++view) pooled[view].join(warp.aware.common[view]);
        pool(pooled, warp, kAllLanes);
    }
    FOR_LANES(index, warps) {
        std::copy_n(known, 32, block.warps[index].aware.met_warp);
        if (block.aware.has_views) block.warps[index].aware.common = pooled;
    }
}

void observe(Warp& warp, const Instruction& in, u32 lane, const u8* place, u32 size) {
    Block& block = *warp.block;
    if (in.has(Mod::listens)) warp.aware.listened |= 1u << lane, block.aware.listened = true;
    if (flags.empty() && block.aware.flags.empty()) return;
    Views& own = warp.aware.own[lane];
    for (u64 word = u64(place) / 4; word <= (u64(place) + size - 1) / 4; ++word) {
        if (auto near = block.aware.flags.find(word); near != block.aware.flags.end())
            for (View view : {kReleasedNear, kSeenNear, kSeen}) own[view].join(near->second);
        auto flag = flags.find(word);
        if (flag == flags.end()) continue;
        own[kOverheard].join(flag->second.any);
        if (!in.has(Mod::cta))
            for (View view : {kReleasedNear, kReleasedFar, kSeen}) own[view].join(flag->second.far);
    }
    warp.aware.has_own |= 1u << lane, block.aware.has_views = true;
    if (in.has(Mod::acquire)) acquire(warp, in, 1u << lane);
}

void publish(Warp& warp, const Instruction& in, u32 lane, const u8* place, u32 size) {
    Block& block = *warp.block;
    WarpAwareness& aware = warp.aware;
    if (in.has(Mod::release)) release(warp, in, 1u << lane);
    if (in.has(Mod::cas) && !in.has(Mod::acquire)) aware.locking |= 1u << lane;
    if (!aware.common[kReleasedNear] && !aware.own[lane][kReleasedNear] && !aware.fenced_at[kReleasedNear][lane])
        return;
    for (u64 word = u64(place) / 4; word <= (u64(place) + size - 1) / 4; ++word) {
        add_released(entry(block.aware.flags, word), warp, lane, kReleasedNear);
        if (is_shared(block, place)) continue;
        Flag& flag = entry(flags, word);
        add_released(flag.any, warp, lane, kReleasedNear);
        if (!in.has(Mod::cta)) add_released(flag.far, warp, lane, kReleasedFar);
    }
}

bool may_pass_on(const Warp& warp, const Instruction& in) {
    return in.has(Mod::listens) || in.has(Mod::release) || in.has(Mod::cas) || warp.block->aware.has_views ||
           !flags.empty();
}

void arrive_into(Knowledge& target, Warp& warp, const Instruction& in, u32 mask) {
    warp.block->has_waited |= warp.has_waited;
    if (!warp.block->launch->stamp_budget) return;
    if (!in.has(Mod::relaxed)) return add_known(target, warp, mask);
    FOR_LANES(lane, mask) add_released(target, warp, lane, kReleasedNear);
}

void learn_from(const Knowledge& source, Warp& warp, u32 mask) {
    if (!warp.block->launch->stamp_budget) return;
    warp.block->aware.has_views = true;
    bool all = mask == warp.live;
    for (View view : {kSeenNear, kSeen, kAcquired}) {
        if (all) warp.aware.common[view].join(source);
        else FOR_LANES(lane, mask) warp.aware.own[lane][view].join(source);
    }
    warp.aware.has_own |= all ? 0 : mask;
}

bool was_fenced(const Stamp& past) { return before_fences.covers(past); }

// The block's clock runs on, so the times of earlier meetings mean nothing to the next block in its seat.
void forget_tenant(Block& block) {
    for (Warp& warp : block.warps) {
        WarpAwareness& aware = warp.aware;
        FOR_LANES(lane, aware.has_own) aware.own[lane] = {}, aware.fenced_at[0][lane] = aware.fenced_at[1][lane] = 0;
        if (block.aware.has_views) aware.common = {};
        aware.has_own = aware.fenced = aware.listened = aware.locking = 0;
    }
    refund(kBytesPerFlag * block.aware.flags.size());
    block.aware = {block.aware.time, 0, false, false, {}, {}};
}

void forget_flags() { flags = {}, before_fences = {}; }
