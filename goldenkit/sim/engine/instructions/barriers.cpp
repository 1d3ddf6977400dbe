// Where the warps of a block wait for each other.
#include <algorithm>

#include "core/machine.h"

namespace {

void arrive_at(Warp& warp, const Instruction& in, u32 mask, u32 number, u32 expected) {
    Barrier& barrier = warp.block->barriers[number];
    warp.block->barriers_used |= 1u << number;
    barrier.expected = expected, barrier.threads += __builtin_popcount(mask);
    if (barrier.sites[0] != &in) barrier.sites[barrier.sites[0] != nullptr] = &in;
    if (in.has(Mod::red))
        FOR_LANES(lane, mask) barrier.votes += 1, barrier.ayes += u32(warp.get(in.operands[3], lane));
    warp.arrived[number] |= mask, warp.block->has_waited |= warp.has_waited;
    if (!in.has(Mod::arrive)) warp.waiting[number] |= mask, warp.ready &= ~mask;
}

u32 counted(const Warp& warp, u32 expected) { return expected ? expected : 32 * u32(warp.block->warps.size()); }

// Its operands are a result, the barrier's number, a count of threads and a vote.
void arrive(Warp& warp, const Instruction& in, u32 mask) {
    bool uniform = in.operands[1] & kConstant;
    FOR_LANES(lane, uniform ? mask & -mask : mask) {
        u32 expected = in.has(Mod::counted) ? u32(warp.get(in.operands[2], lane)) : 0;
        const u32 number = u32(warp.get(in.operands[1], lane));
        if (number >= kNamedBarriers)
            stop(warp, in, lane, Stop::barrier, "used barrier " + std::to_string(number) + ", and there are 16");
        if (expected % 32 || (in.has(Mod::arrive) && !expected))
            stop(warp, in, lane, Stop::barrier,
                 "gave a barrier " + std::to_string(expected) + " threads, which is no whole number of warps");
        if (const Barrier& barrier = warp.block->barriers[number];
            barrier.threads && counted(warp, barrier.expected) != counted(warp, expected))
            stop(warp, in, lane, Stop::barrier,
                 "gave a barrier another count of threads than those that wait at it gave");
        arrive_at(warp, in, uniform ? mask : 1u << lane, number, expected);
    }
    finish_barriers(warp);
}

// A GPU lets threads meet from different lines, and lets threads exit early. Both at once mean that a barrier was
// skipped: some now wait at the very one that the others passed, a meeting too soon, on their way out.
void require_none_skipped(Block& block, const Barrier& barrier, u32 number) {
    const Barrier& before = block.last_opened;
    if (!before.sites[1] || barrier.threads >= before.threads) return;
    if (!std::count(before.sites, before.sites + 2, barrier.sites[0])) return;
    for (Warp& warp : block.warps) {
        if (!warp.waiting[number]) continue;
        const char* text = "waits for threads that skipped a barrier, passed this one in its place and exited";
        stop(warp, *barrier.sites[0], __builtin_ctz(warp.waiting[number]), Stop::barrier, text);
    }
}

void open(Block& block, u32 number) {
    Barrier barrier = std::exchange(block.barriers[number], {});
    if (!barrier.expected) require_none_skipped(block, barrier, number), block.last_opened = barrier;
    block.cluster->idle_turns = 0;
    FOR_LANES(index, number >= kNamedBarriers ? barrier.warps : 0)
        finish_products(block.warps[index], awaited(block.warps[index], 0));
    block.warps[0].machine->checks.tell(&Check::warps_meet, block,
                                        barrier.expected ? barrier.warps : u32(low_bits(block.warps.size())));
    FOR_LANES(index, barrier.warps & block.live_warps) {
        Warp& warp = block.warps[index];
        u32 waiting = std::exchange(warp.waiting[number], 0), ayes = barrier.ayes;
        FOR_LANES(lane, barrier.votes ? waiting : 0) {
            const Instruction& in = awaited(warp, lane);
            warp.set(in.operands[0], lane,
                     in.has(Mod::popc)   ? ayes
                     : in.has(Mod::both) ? ayes == barrier.votes
                                         : ayes > 0);
        }
        warp.ready |= waiting;
    }
}

}  // namespace

extern const Handlers kBarrierHandlers = {steering("barrier", arrive)};

void meet_warpgroup(Warp& warp, const Instruction& in) {
    arrive_at(warp, in, kAllLanes, kNamedBarriers + warp.number / 4, 128);
    finish_barriers(warp);
}

// A warp counts for 32 threads once all of its lanes that have not exited are there.
void finish_barriers(Warp& warp) {
    Block& block = *warp.block;
    FOR_LANES(number, block.barriers_used) {
        Barrier& barrier = block.barriers[number];
        if (warp.arrived[number] && !(warp.live & ~warp.arrived[number])) {
            warp.arrived[number] = 0;
            barrier.warps |= 1u << warp.number;
        }
        if (!barrier.warps) continue;
        bool all_here = !(block.live_warps & ~barrier.warps);
        if (barrier.expected ? 32u * __builtin_popcount(barrier.warps) >= barrier.expected : all_here)
            open(block, number);
    }
}
