// Tracks which accesses happen before which, under the PTX memory model.
#pragma once

#include "machine.h"

// Everything that these lanes, or these warps, have done so far comes before all that they do next.
void lanes_met(Warp& warp, u32 lanes);
void warps_met(Block& block, u32 warps);
// A shuffle or a vote passes on only what its lanes have acquired. Cooperative groups count on that, in large tiles.
void lanes_exchanged(Warp& warp, u32 lanes);
// A strong read and a strong write, each after it took place. An atomic is the one and then, if it changed anything,
// the other.
void observe(Warp& warp, const Instruction& in, u32 lane, const u8* place, u32 size);
void publish(Warp& warp, const Instruction& in, u32 lane, const u8* place, u32 size);
// Is false for an atomic, such as a plain count, for which both of those would do nothing.
bool may_pass_on(const Warp& warp, const Instruction& in);
// The two sides of an mbarrier or of a cluster's barrier.
void arrive_into(Knowledge& target, Warp& warp, const Instruction& in, u32 mask);
void learn_from(const Knowledge& source, Warp& warp, u32 mask);
void forget_tenant(Block& block);
void forget_flags();

// The fast test, by program order and barriers alone. `past` is of the same block.
inline bool has_met(const Warp& warp, u32 lane, const Stamp& past) {
    const WarpAwareness& aware = warp.aware;
    if (past.time < aware.met_warp[past.thread() / 32]) return true;
    if (past.thread() / 32 != warp.number) return false;
    return (past.thread() % 32 == lane && past.time != kInFlight) ||
           past.time < aware.met_lane[lane][past.thread() % 32];
}

inline bool knows(const Warp& warp, u32 lane, View view, const Stamp& past) {
    return warp.aware.common[view].covers(past) || warp.aware.own[lane][view].covers(past);
}

// Whether a fence of its own thread followed `past`. All fences have one order, which a strong read must respect.
bool was_fenced(const Stamp& past);

// Whether an asynchronous read of shared memory may miss a plain store, for want of a proxy fence.
inline bool lacks_proxy_fence(const Access& access, const Stamp& written) {
    if (!access.in.has(Mod::proxy) || access.action != Action::read || access.region.space != Space::shared)
        return false;
    const Block& block = access.owner;
    return written.block == block.number + 1 && !block.launch->code[written.instruction()].has(Mod::async) &&
           !block.aware.proxied.covers(written);
}
