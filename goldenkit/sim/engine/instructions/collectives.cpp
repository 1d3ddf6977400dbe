// Where the lanes of a warp wait for each other: shuffles, votes and their kin.
#include "core/machine.h"

namespace {

// Returns -1 where a lane's source is out of range, so that it keeps its own value.
INLINE s32 source_lane(bool up, bool down, bool butterfly, s32 own, s32 b, s32 c) {
    s32 segment = c >> 8 & 31, first = own & segment, limit = first | (c & 31 & ~segment);
    s32 source = up ? own - b : down ? own + b : butterfly ? own ^ b : first | (b & ~segment);
    return source | -s32(up ? source < limit : source > limit);
}

void shuffle(Warp& warp, const Instruction& in, u32 lane, u32 members) {
    s32 b = warp.get(in.operands[2], lane) & 31, c = s32(warp.get(in.operands[3], lane));
    s32 found = source_lane(in.has(Mod::up), in.has(Mod::down), in.has(Mod::bfly), lane, b, c);
    u32 source = found < 0 ? lane : found;
    Outcome& outcome = warp.machine->outcome;
    // Either absence is undefined. An H100 gives the value of a lane outside the mask if that lane is at the same
    // shuffle, and otherwise 0, which NVIDIA's samples count on.
    const bool named = warp.members[lane] >> source & 1, is_member = members >> source & 1;
    Event& absence = named ? outcome.absent_lane : outcome.unnamed_lane;
    if (!is_member && !absence.happened) absence = event(warp, in, lane, source);
    const bool present = is_member || (!named && warp.offering >> source & 1);
    warp.set(in.operands[0], lane,
             present ? warp.offered[source]
             : named ? warp.block->request->poison * 0x01010101u
                     : 0);
    warp.set(in.second, lane, found >= 0);
}

template <bool up, bool down, bool butterfly> void shuffle_whole_warp(Warp& warp, const Instruction& in) {
    const s32 *b = warp.lanes<s32>(in.operands[2]), *c = warp.lanes<s32>(in.operands[3]);
    u32 sources[32], *in_range = warp.lanes<u32>(in.second);
    // Most reductions take this one, in which no source is out of range.
    if (butterfly && !any_lane<u32>([=, first = *b](u64 lane) { return (b[lane] ^ first) | (c[lane] ^ 31); })) {
        swap_lanes(warp.lanes<u32>(in.operands[1]), *b, warp.lanes<u32>(in.operands[0]));
        return assign_lanes(in_range, kAllLanes, 1u);
    }
    ALL_LANES(lane) {
        s32 found = source_lane(up, down, butterfly, lane, b[lane] & 31, c[lane]);
        sources[lane] = found < 0 ? lane : found, in_range[lane] = found >= 0;
    }
    permute_lanes(warp.lanes<u32>(in.operands[1]), sources, warp.lanes<u32>(in.operands[0]));
}

u32 offering(Warp& warp, u32 members, u64 value) {
    u32 found = 0;
    FOR_LANES(other, members) found |= u32(warp.offered[other] == value) << other;
    return found;
}

u32 verdict(const Instruction& in, u32 ayes, u32 members) {
    bool all = ayes == members;
    return in.has(Mod::all) ? all : in.has(Mod::any) ? ayes != 0 : in.has(Mod::uni) ? all || !ayes : ayes;
}

void vote(Warp& warp, const Instruction& in, u32 lane, u32 members) {
    warp.set(in.operands[0], lane, verdict(in, offering(warp, members, 1), members));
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
        else
            total = in.has(Mod::add)      ? total + x
                    : in.has(Mod::both)   ? total & x
                    : in.has(Mod::either) ? total | x
                                          : total ^ x;
    }
    warp.set(in.operands[0], lane, total);
}

void meet(Warp& warp, const Instruction&, u32 lane, u32 members) {
    if (members >> lane == 1) tell(warp, &Check::lanes_meet, members);
}

void elect(Warp& warp, const Instruction& in, u32 lane, u32 members) {
    warp.set(in.operands[0], lane, __builtin_ctz(members));
    warp.set(in.second, lane, lane == u32(__builtin_ctz(members)));
}

using Finisher = void (*)(Warp&, const Instruction&, u32 lane, u32 members);
enum Collective { kShuffle, kVote, kMatch, kReduce, kMeet, kElect };
constexpr Finisher kFinishers[] = {shuffle, vote, match, reduce, meet, elect};

// Returns false unless it is the common case: all 32 lanes, with a full mask, in a shuffle, a vote or __syncwarp().
bool collect_whole_warp(Warp& warp, const Instruction& in) {
    if (in.offset == kMatch || in.offset == kReduce || in.offset == kElect) return false;
    if (lanes_equal(warp.lanes<u32>(in.operands[in.count]), kAllLanes) != kAllLanes) return false;
    if (in.offset == kMeet) tell(warp, &Check::lanes_meet, kAllLanes);
    else if (in.offset == kVote)
        std::fill_n(warp.lanes<u32>(in.operands[0]), 32, verdict(in, warp.truths(in.operands[1]), kAllLanes));
    else if (in.has(Mod::up)) shuffle_whole_warp<true, false, false>(warp, in);
    else if (in.has(Mod::down)) shuffle_whole_warp<false, true, false>(warp, in);
    else if (in.has(Mod::bfly)) shuffle_whole_warp<false, false, true>(warp, in);
    else shuffle_whole_warp<false, false, false>(warp, in);
    tell(warp, &Check::lanes_exchange, kAllLanes);
    return true;
}

// `count` is the place of the member mask among the operands, and `offset` is the Collective.
void collect(Warp& warp, const Instruction& in, u32 mask) {
    if (mask == kAllLanes && collect_whole_warp(warp, in)) return;
    u32 others = 0;
    warp.offering = mask;
    FOR_LANES(lane, mask) {
        warp.members[lane] = u32(warp.get(in.operands[in.count], lane));
        if (!(warp.members[lane] >> lane & 1))
            stop(warp, in, lane, Stop::barrier, "uses a mask that leaves out its own lane");
        warp.offered[lane] = warp.get(in.operands[1], lane);
        others |= (warp.members[lane] & warp.live) ^ mask;
    }
    if (!others) {
        FOR_LANES(lane, mask) kFinishers[in.offset](warp, in, lane, mask);
        return tell(warp, &Check::lanes_exchange, mask);
    }
    warp.collecting |= mask, warp.ready &= ~mask;
    finish_collectives(warp);
}

void active_mask(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) warp.set(in.operands[0], lane, mask);
}

}  // namespace

extern const Handlers kCollectives = {steering("collect", collect), {"activemask", active_mask}};

bool collects_at_once(Warp& warp, const Instruction& in) {
    return in.handler == collect && collect_whole_warp(warp, in);
}

void finish_collectives(Warp& warp) {
    for (u32 unseen = warp.collecting; unseen;) {
        u32 first = __builtin_ctz(unseen), members = warp.members[first] & warp.live, met = 0;
        const Instruction& in = awaited(warp, first);
        FOR_LANES(lane, members & warp.collecting) {
            const Instruction& other = awaited(warp, lane);
            bool same = in.has(Mod::aligned) || other.has(Mod::aligned) ? &other == &in : other.offset == in.offset;
            met |= u32(same && (warp.members[lane] & warp.live) == members) << lane;
        }
        unseen &= ~met;
        if (met != members) continue;
        warp.collecting &= ~members, warp.ready |= members;
        if (in.has(Mod::aligned)) in.handler(warp, in, members);
        else
            FOR_LANES(lane, members) kFinishers[awaited(warp, lane).offset](warp, awaited(warp, lane), lane, members);
        tell(warp, &Check::lanes_exchange, members);
    }
}

bool is_whole(Warp& warp, const Instruction& in, u32 mask) {
    if (mask == kAllLanes) return true;
    if (warp.live != kAllLanes)
        stop(warp, in, __builtin_ctz(mask), Stop::barrier, "needs all 32 lanes of its warp, and some have exited");
    FOR_LANES(lane, mask) warp.members[lane] = kAllLanes;
    warp.collecting |= mask, warp.ready &= ~mask;
    finish_collectives(warp);
    return false;
}
