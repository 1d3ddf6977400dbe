#include "flights.h"

#include <algorithm>

#include "staleness.h"
#include "stamps.h"

Flight* launching = nullptr;

TakeOff::TakeOff(Flight& flight, Warp& warp, const Instruction& in, u32 mask, Flight::Kind kind)
    : launch_(*warp.block->launch) {
    flight.in = &in, flight.kind = kind, flight.lanes = mask, flight.bytes = 0;
    flight.first_lane = stamp_of(warp, in, 0), flight.first_lane.time = kInFlight;
    std::copy_n(warp.committed[kind], 32, flight.group);
    launching = &flight, warp.block->has_flights = true;
}

void TakeOff::move(u32 lane, u8* to, const u8* from, u32 size, bool is_held) {
    if (launch_.order == Order::reverse && !launch_.staling) {
        std::memcpy(to, from, size);
        return;
    }
    // A stale read gives a copy that does not last.
    is_held |= launch_.staling;
    Flight::Move& added =
        launching->moves.emplace_back(Flight::Move{to, is_held ? nullptr : from, u8(size), u8(lane), {}});
    if (is_held) std::memcpy(added.held, from, size);
}

void land(Flight& flight, u32 lanes, Warp& warp, int waiter) {
    const Launch& launch = *warp.block->launch;
    for (const Flight::Touch& touch : flight.touches) {
        if (!(lanes >> touch.lane & 1) || !launch.stamp_budget) continue;
        u32 lane = waiter < 0 ? touch.lane : waiter;
        u64 addresses[32];
        addresses[lane] = touch.address;
        Access access{*flight.in, 1u << lane, touch.size, touch.action, *touch.region, addresses, *touch.owner};
        if (launch.staling && touch.action != Action::read) remember(warp, access);
        Stamp begun = flight.first_lane;
        begun.packed += touch.lane;
        restamp(access, lane, begun, stamp_of(warp, *flight.in, lane));
    }
    for (const Flight::Move& move : flight.moves)
        if (lanes >> move.lane & 1) std::memcpy(move.to, move.from ? move.from : move.held, move.size);
    flight.lanes &= ~lanes;
}

void land_groups(Warp& warp, Flight::Kind kind, u32 mask, s64 kept) {
    for (Flight& flight : warp.flights) {
        u32 due = 0;
        FOR_LANES(lane, flight.kind == kind ? flight.lanes & mask : 0)
            due |= u32(flight.group[lane] + kept < warp.committed[kind][lane]) << lane;
        if (due) land(flight, due, warp);
    }
    auto has_landed = [](const Flight& flight) { return !flight.lanes; };
    warp.flights.erase(std::remove_if(warp.flights.begin(), warp.flights.end(), has_landed), warp.flights.end());
}

void land_at_exit(Block& block) {
    if (!block.has_flights) return;
    std::fill(block.shared.begin(), block.shared.end(), u8(block.launch->poison));
    for (Warp& warp : block.warps) {
        for (Flight& flight : warp.flights) {
            if (flight.kind != Flight::kBulkCopy) continue;
            block.launch->unwaited_store = event(warp, *flight.in, __builtin_ctz(flight.lanes));
            land(flight, flight.lanes, warp);
        }
        warp.flights.clear(), warp.accumulating.clear();
    }
}

namespace {

// The first operand is the Kind itself, and the second the number of groups that may stay in flight.
void commit(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) ++warp.committed[in.operands[0]][lane];
}

void wait_for_groups(Warp& warp, const Instruction& in, u32 mask) {
    land_groups(warp, Flight::Kind(in.operands[0]), mask, s32(in.operands[1]));
}

void wait_for_previous_kernel(Warp& warp, const Instruction&, u32) { warp.has_waited = true; }

const bool provided =
    provide({{"commit", commit}, {"wait_group", wait_for_groups}, {"griddepcontrol", wait_for_previous_kernel}});

}  // namespace
