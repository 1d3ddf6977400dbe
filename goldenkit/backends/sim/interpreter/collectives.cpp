// Where threads wait for each other: shuffles, votes and their kin within a warp, and barriers within a block.
#include "machine.h"

namespace {

void shuffle(Warp& warp, const Instruction& in, u32 lane, u32 members) {
    s32 b = warp.get(in.operands[2], lane) & 31, c = s32(warp.get(in.operands[3], lane)), own = lane;
    s32 segment = c >> 8 & 31, first = own & segment, limit = first | (c & 31 & ~segment);
    s32 source = in.has(Mod::up) ? own - b : in.has(Mod::down) ? own + b : in.has(Mod::bfly) ? own ^ b : first | (b & ~segment);
    bool in_range = in.has(Mod::up) ? source >= limit : source <= limit;
    if (!in_range) source = own;
    u64 poison = warp.block->launch->poison * 0x01010101u;
    warp.set(in.operands[0], lane, members >> source & 1 ? warp.offered[source] : poison);
    warp.set(in.second, lane, in_range);
}

u32 offering(Warp& warp, u32 members, u64 value) {
    u32 found = 0;
    FOR_LANES(other, members) found |= u32(warp.offered[other] == value) << other;
    return found;
}

void vote(Warp& warp, const Instruction& in, u32 lane, u32 members) {
    u32 ayes = offering(warp, members, 1);
    bool all = ayes == members;
    warp.set(in.operands[0], lane, in.has(Mod::all) ? all : in.has(Mod::any) ? ayes != 0 : in.has(Mod::uni) ? all || !ayes : ayes);
}

void match(Warp& warp, const Instruction& in, u32 lane, u32 members) {
    u32 alike = offering(warp, members, warp.offered[lane]);
    warp.set(in.operands[0], lane, in.has(Mod::any) || alike == members ? alike : 0);
    warp.set(in.second, lane, alike == members);
}

void reduce(Warp& warp, const Instruction& in, u32 lane, u32 members) {
    s64 total = extended(warp.offered[lane], in.type);
    FOR_LANES(other, members & ~(1u << lane)) {
        s64 x = extended(warp.offered[other], in.type);
        if (in.has(Mod::min) || in.has(Mod::max)) total = (x < total) == in.has(Mod::min) ? x : total;
        else total = in.has(Mod::add) ? total + x : in.has(Mod::both) ? total & x : in.has(Mod::either) ? total | x : total ^ x;
    }
    warp.set(in.operands[0], lane, total);
}

void meet(Warp&, const Instruction&, u32, u32) {}

using Finisher = void (*)(Warp&, const Instruction&, u32 lane, u32 members);
enum Collective { kShuffle, kVote, kMatch, kReduce, kMeet };
constexpr Finisher kFinishers[] = {shuffle, vote, match, reduce, meet};

// `count` is the place of the member mask among the operands, and `offset` is the Collective.
void collect(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        warp.members[lane] = u32(warp.get(in.operands[in.count], lane)) | 1u << lane;
        warp.offered[lane] = warp.get(in.operands[1], lane);
    }
    warp.collecting |= mask, warp.ready &= ~mask;
    finish_collectives(warp);
}

// Its operands are a result, the barrier's number, a count of threads and a vote.
void arrive(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        u32 number = warp.get(in.operands[1], lane) & 15;
        Barrier& barrier = warp.block->barriers[number];
        barrier.expected = in.has(Mod::counted) ? u32(warp.get(in.operands[2], lane)) : 0;
        if (in.has(Mod::red)) barrier.votes += 1, barrier.ayes += u32(warp.get(in.operands[3], lane));
        warp.arrived[number] |= 1u << lane;
        if (!in.has(Mod::arrive)) warp.waiting[number] |= 1u << lane, warp.ready &= ~(1u << lane);
    }
    finish_barriers(warp);
}

const Instruction& awaited(const Warp& warp, u32 lane) { return warp.block->launch->code[warp.pc[lane] - 1]; }

void open(Block& block, u32 number) {
    Barrier barrier = std::exchange(block.barriers[number], {});
    FOR_LANES(index, barrier.warps & block.live_warps) {
        Warp& warp = block.warps[index];
        u32 waiting = std::exchange(warp.waiting[number], 0);
        FOR_LANES(lane, barrier.votes ? waiting : 0) {
            const Instruction& in = awaited(warp, lane);
            u32 ayes = barrier.ayes;
            warp.set(in.operands[0], lane, in.has(Mod::popc) ? ayes : in.has(Mod::both) ? ayes == barrier.votes : ayes > 0);
        }
        warp.ready |= waiting;
    }
}

void active_mask(Warp& warp, const Instruction& in, u32 mask) { FOR_LANES(lane, mask) warp.set(in.operands[0], lane, mask); }

const bool provided = provide({{"collect", collect}, {"barrier", arrive}, {"activemask", active_mask}});

}  // namespace

void finish_collectives(Warp& warp) {
    for (u32 unseen = warp.collecting; unseen;) {
        u32 first = __builtin_ctz(unseen), members = warp.members[first] & warp.live, met = 0;
        FOR_LANES(lane, members & warp.collecting) {
            bool same = awaited(warp, lane).offset == awaited(warp, first).offset && (warp.members[lane] & warp.live) == members;
            met |= u32(same) << lane;
        }
        unseen &= ~met;
        if (met != members) continue;
        FOR_LANES(lane, members) kFinishers[awaited(warp, lane).offset](warp, awaited(warp, lane), lane, members);
        warp.collecting &= ~members, warp.ready |= members;
    }
}

// A warp counts for 32 threads once all of its lanes that have not exited are there.
void finish_barriers(Warp& warp) {
    Block& block = *warp.block;
    for (u32 number = 0; number < 16; ++number) {
        Barrier& barrier = block.barriers[number];
        if (warp.arrived[number] && !(warp.live & ~warp.arrived[number])) {
            warp.arrived[number] = 0;
            barrier.warps |= 1u << warp.number;
        }
        if (!barrier.warps) continue;
        bool all_here = !(block.live_warps & ~barrier.warps);
        if (barrier.expected ? 32u * __builtin_popcount(barrier.warps) >= barrier.expected : all_here) open(block, number);
    }
}
