// Barriers in shared memory that count arrivals and bytes. Copies that signal one end when a thread waits on it.
#include "flights.h"
#include "ordering.h"

namespace {

void advance(Mbarrier& barrier) {
    if (barrier.pending || barrier.bytes) return;
    ++barrier.phase, barrier.pending = barrier.expected, barrier.completed = barrier.arriving;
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
        if (count < 1 || count >= 1 << 20)
            stop(warp, in, lane, Stop::barrier, "gave an mbarrier a count that it cannot have");
        locate(warp, in, lane, address, 8, Action::write);
        owner_of(warp, in, lane, address).mbarriers[u32(address)] = {count, count, 0, 0, {}, {}, {}};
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
        arrive_into(barrier.arriving, warp, in, 1u << lane);
        warp.set(in.operands[0], lane, barrier.phase);
        barrier.bytes += in.has(Mod::expect_tx) * number, barrier.expected -= in.has(Mod::drop) * count;
        barrier.pending -= count;
        advance(barrier);
    }
}

template <int sign> void count_bytes(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        Mbarrier& barrier = changed(warp, in, lane);
        barrier.bytes += sign * s32(warp.get(in.operands[2], lane));
        advance(barrier);
    }
}

// The lane's copies so far go over to the barrier, and the last of them arrives.
void arrive_after_copies(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        Mbarrier& barrier = changed(warp, in, lane);
        for (Flight& flight : warp.flights) {
            if (flight.kind != Flight::kCopy || !(flight.lanes >> lane & 1)) continue;
            Flight& part = barrier.flights.emplace_back(flight);
            part.lanes = 1u << lane, flight.lanes &= ~part.lanes;
        }
        barrier.pending += !in.has(Mod::noinc);
        barrier.flights.emplace_back().in = nullptr;
    }
    land_groups(warp, Flight::kCopy, 0, 0);
}

void end_oldest_flight(Mbarrier& barrier, Warp& warp, u32 lane) {
    Flight& flight = barrier.flights.front();
    Block& block = *warp.block;
    if (flight.in) land(flight, flight.lanes, warp, lane);
    if (block.launch->stamp_budget)
        barrier.arriving.learn_thread(block.number, 32 * warp.number + lane, ++block.aware.time);
    barrier.bytes -= flight.bytes, barrier.pending -= !flight.in;
    if (flight.bytes || !flight.in) advance(barrier);
    barrier.flights.pop_front();
    block.cluster->idle_turns = 0;
}

void test(Warp& warp, const Instruction& in, u32 mask) {
    for (u32 left = mask; left;) {
        u32 lane = __builtin_ctz(left), alike = 0;
        u64 address = warp.get(in.operands[1], lane), phase = warp.get(in.operands[2], lane);
        FOR_LANES(other, left)
        alike |= u32(warp.get(in.operands[1], other) == address && warp.get(in.operands[2], other) == phase) << other;
        Mbarrier& barrier = mbarrier_at(warp, in, lane, address);
        auto is_over = [&] { return (barrier.phase ^ phase) & 1; };
        while (!is_over() && !barrier.flights.empty()) end_oldest_flight(barrier, warp, lane);
        if (is_over()) learn_from(barrier.completed, warp, alike);
        else warp.stuck |= alike, warp.stuck_at = &in, warp.stuck_on = u32(address);
        FOR_LANES(other, alike) warp.set(in.operands[0], other, is_over());
        left &= ~alike;
    }
}

const bool provided = provide({
    {"mbarrier.init", initialise}, {"mbarrier.inval", invalidate}, {"mbarrier.arrive", arrive},
    {"mbarrier.expect_tx", count_bytes<1>}, {"mbarrier.complete_tx", count_bytes<-1>}, {"mbarrier.wait", test},
    {"mbarrier.after_copies", arrive_after_copies},
});

}  // namespace

Mbarrier& mbarrier_at(Warp& warp, const Instruction& in, u32 lane, u64 address) {
    address = in_shared(address);
    locate(warp, in, lane, address, 8, Action::atomic);
    auto& barriers = owner_of(warp, in, lane, address).mbarriers;
    auto found = barriers.find(u32(address));
    if (found == barriers.end()) stop(warp, in, lane, Stop::barrier, "used an mbarrier that was not initialised");
    return found->second;
}
