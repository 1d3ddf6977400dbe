// Barriers in shared memory that count arrivals and bytes. Copies that signal one end when a thread waits on it.
#include "core/async.h"

namespace {

constexpr s32 kMostCount = (1 << 20) - 1;

void advance(Warp& warp, Mbarrier& barrier) {
    if (barrier.pending || barrier.bytes) return;
    ++barrier.phase;
    barrier.pending = barrier.expected;
    warp.machine->checks.tell(&Check::barrier_completes, &barrier);
}

void expect_bytes(Warp& warp, const Instruction& in, u32 lane, Mbarrier& barrier, s64 more) {
    if (std::abs(barrier.bytes + more) > kMostCount)
        stop(warp, in, lane, Stop::barrier, "had an mbarrier count more than 2^20 - 1 bytes");
    barrier.bytes += s32(more);
}

// Only an arrival without a result, and a count of bytes, may go to another block's mbarrier.
void require_own(Warp& warp, const Instruction& in, u32 lane, u64 address) {
    if (const u32 tag = u32(address) >> 24; tag && tag - 1 != rank_of(*warp.block))
        stop(warp, in, lane, Stop::barrier, "used another block's mbarrier in a way that only its own block may");
}

Mbarrier& changed(Warp& warp, const Instruction& in, u32 lane) {
    warp.block->cluster->idle_turns = 0;
    return mbarrier_at(warp, in, lane, warp.get(in.operands[1], lane));
}

// In all of these the operands are a result, the barrier's address, and a number.
void initialise(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        u64 address = in_shared(warp.get(in.operands[1], lane));
        s32 count = s32(warp.get(in.operands[2], lane));
        if (count < 1 || count > kMostCount)
            stop(warp, in, lane, Stop::barrier, "gave an mbarrier a count that it cannot have");
        require_own(warp, in, lane, address);
        locate(warp, in, lane, address, 8, Action::write);
        Mbarrier& barrier = warp.block->mbarriers[address & 0xffffff] = {count, count, 0, 0, {}};
        warp.machine->checks.tell(&Check::barrier_resets, &barrier);
    }
}

void invalidate(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) warp.block->mbarriers.erase(u32(warp.get(in.operands[1], lane)));
}

void arrive(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        Mbarrier& barrier = changed(warp, in, lane);
        s32 number = s32(warp.get(in.operands[2], lane)), count = in.has(Mod::expect_tx) ? 1 : number;
        if (count > barrier.pending)
            stop(warp, in, lane, Stop::barrier, "arrived at an mbarrier more often than its count allows");
        warp.machine->checks.tell(&Check::barrier_arrives, &barrier, warp, in, 1u << lane);
        warp.block->has_waited |= warp.has_waited;
        warp.set(in.operands[0], lane, barrier.phase);
        if (in.has(Mod::expect_tx)) expect_bytes(warp, in, lane, barrier, number);
        if (in.has(Mod::drop)) barrier.expected -= count;
        barrier.pending -= count;
        advance(warp, barrier);
    }
}

template <int sign> void count_bytes(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        Mbarrier& barrier = changed(warp, in, lane);
        expect_bytes(warp, in, lane, barrier, sign * s64(s32(warp.get(in.operands[2], lane))));
        advance(warp, barrier);
    }
}

// The lane's copies so far go over to the barrier, and the last of them arrives.
void arrive_after_copies(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        Mbarrier& barrier = changed(warp, in, lane);
        for (AsyncOperation& operation : warp.in_flight) {
            if (operation.kind != AsyncOperation::copy || !(operation.lanes >> lane & 1)) continue;
            AsyncOperation& part = barrier.in_flight.emplace_back(operation);
            part.lanes = 1u << lane, operation.lanes &= ~part.lanes;
        }
        barrier.pending += !in.has(Mod::noinc);
        barrier.in_flight.emplace_back().in = nullptr;
    }
    complete_groups(warp, AsyncOperation::copy, 0, 0);
}

void complete_oldest(Mbarrier& barrier, Warp& warp, u32 lane) {
    AsyncOperation& operation = barrier.in_flight.front();
    Block& block = *warp.block;
    if (operation.in) complete(operation, operation.lanes, warp, lane);
    warp.machine->checks.tell(&Check::barrier_hears_of_copy, &barrier, warp, lane);
    barrier.bytes -= operation.bytes, barrier.pending -= !operation.in;
    if (operation.bytes || !operation.in) advance(warp, barrier);
    barrier.in_flight.pop_front();
    block.cluster->idle_turns = 0;
}

void test(Warp& warp, const Instruction& in, u32 mask) {
    for (u32 left = mask; left;) {
        u32 lane = __builtin_ctz(left), alike = 0;
        u64 address = warp.get(in.operands[1], lane), phase = warp.get(in.operands[2], lane);
        FOR_LANES(other, left)
            alike |= u32(warp.get(in.operands[1], other) == address && warp.get(in.operands[2], other) == phase)
                     << other;
        require_own(warp, in, lane, address);
        Mbarrier& barrier = mbarrier_at(warp, in, lane, address);
        auto is_over = [&] { return (barrier.phase ^ phase) & 1; };
        while (!is_over() && !barrier.in_flight.empty()) complete_oldest(barrier, warp, lane);
        if (is_over()) warp.machine->checks.tell(&Check::barrier_passes, &barrier, warp, alike);
        else warp.stuck |= alike, warp.stuck_at = &in, warp.stuck_on = u32(address);
        FOR_LANES(other, alike) warp.set(in.operands[0], other, is_over());
        left &= ~alike;
    }
}

}  // namespace

extern const Handlers kMbarriers = {
    {"mbarrier.init", initialise},
    {"mbarrier.inval", invalidate},
    {"mbarrier.arrive", arrive},
    {"mbarrier.expect_tx", count_bytes<1>},
    {"mbarrier.complete_tx", count_bytes<-1>},
    {"mbarrier.wait", test},
    {"mbarrier.after_copies", arrive_after_copies},
};

Mbarrier& mbarrier_at(Warp& warp, const Instruction& in, u32 lane, u64 address) {
    address = in_shared(address);
    locate(warp, in, lane, address, 8, Action::atomic);
    auto& barriers = owner_of(warp, in, lane, address).mbarriers;
    auto found = barriers.find(u32(address));
    if (found == barriers.end()) stop(warp, in, lane, Stop::barrier, "used an mbarrier that was not initialised");
    return found->second;
}
