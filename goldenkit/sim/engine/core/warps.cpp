// Chooses the lanes of a warp that go next, and runs them.
#include <algorithm>

#include "core/machine.h"

namespace {

constexpr u32 kLapsPerTurn = 512;

u32 lowest_pc(const Warp& warp, u32 lanes) {
    u32 lowest = ~0u;
    for (u32 lane = 0; lane < 32; ++lane) lowest = std::min(lowest, warp.pc[lane] | if_absent<u32>(lanes, lane));
    return lowest;
}

void move(Warp& warp, u32 mask, u32 pc) { assign_lanes(warp.pc, mask, pc); }

// A loop that polls may be waiting for another thread, and any other must not keep the time limit from being seen.
bool gives_way(Warp& warp, u32 looping) {
    bool polling = warp.polled & looping;
    if (polling) tell(warp, &Check::lanes_wait, warp.polled & looping);
    warp.block->polled |= polling;
    warp.polled &= ~looping;
    if (!polling && !(warp.stuck & looping) && ++warp.laps % kLapsPerTurn) return false;
    warp.yielded |= looping;
    return true;
}

void run_or_suspend(Warp& warp, const Instruction& in, u32 active) {
    try {
        in.handler(warp, in, active);
    } catch (const Suspend& suspension) {
        move(warp, active, number_of(warp, in));
        warp.ready &= ~suspension.lanes;
        warp.machine->suspended.emplace_back(&warp, suspension);
    }
}

// Runs the lanes that are furthest behind, until they part, steer or catch up with others. Returns false at a pause.
template <bool watched> bool run_lanes(Warp& warp, u32 candidates) {
    const Instruction* code = warp.block->request->code;
    u32 pc = warp.pc[__builtin_ctz(candidates)], mask = lanes_equal(warp.pc, pc) & candidates;
    if (mask != candidates) pc = lowest_pc(warp, candidates), mask = lanes_equal(warp.pc, pc) & candidates;
    u32 meeting = mask == candidates ? ~0u : lowest_pc(warp, candidates & ~mask), active = 0, count = 0;
    const Instruction* last = nullptr;
    while (pc < meeting) {
        if (!watched) {
            u32 first = pc;
            for (auto* next = code + pc; pc < meeting && !next->guard && next->flow == Flow::straight; ++next, ++pc)
                next->handler(warp, *next, mask);
            count += pc - first;
            if (pc == meeting) break;
        }
        const Instruction& in = code[pc++];
        ++count;
        active = in.guard ? mask & (warp.truths(in.guard) ^ -u32(in.has(Mod::negated))) : mask;
        if (watched) tell(warp, &Check::instruction, in, mask, active);
        if (!active) continue;
        if (in.flow == Flow::straight) {
            in.handler(warp, in, active);
        } else if (in.flow == Flow::branch && !(in.offset < pc && gives_way(warp, active)) && active == mask) {
            pc = u32(in.offset);
        } else if (in.flow == Flow::branch && in.offset >= pc) {
            // The lanes that stay are still the furthest behind.
            move(warp, active, u32(in.offset));
            mask &= ~active, meeting = std::min(meeting, u32(in.offset));
        } else if (in.flow != Flow::steers || active != kAllLanes || !collects_at_once(warp, in)) {
            last = &in;
            break;
        }
    }
    move(warp, mask, pc);
    warp.machine->outcome.steps += count;
    if (last && last->flow == Flow::branch) move(warp, active, u32(last->offset));
    else if (last) run_or_suspend(warp, *last, active);
    return !last || last->flow != Flow::pauses;
}

}  // namespace

bool run_warp(Warp& warp) {
    warp.stuck = 0;
    if (!warp.ready) return false;
    const Request& request = *warp.block->request;
    if (!(warp.ready & ~warp.yielded)) warp.yielded = 0;
    while (u32 candidates = warp.ready & ~warp.yielded) {
        u32 lane = request.order == Order::reverse ? 31 - __builtin_clz(candidates) : __builtin_ctz(candidates);
        if (time_is_up()) stop(warp, request.code[warp.pc[lane]], lane, Stop::timeout, "was still running");
        if (warp.machine->outcome.steps > request.most_steps)
            stop(warp, request.code[warp.pc[lane]], lane, Stop::out_of_steps, "");
        u32 lanes = request.lane_by_lane ? 1u << lane : candidates;
        if (!(warp.watchers ? run_lanes<true>(warp, lanes) : run_lanes<false>(warp, lanes))) break;
    }
    return true;
}
