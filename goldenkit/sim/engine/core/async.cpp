#include "core/async.h"

#include <algorithm>

namespace {

void complete_accesses(AsyncOperation& operation, u32 lanes, Warp& warp, int waiter, Action action) {
    const auto& checks = warp.machine->checks;
    Places places;
    places.shape = Places::same;
    assign_lanes(places.offsets, kAllLanes, 0u);
    for (const AsyncOperation::Touch& touch : operation.touches) {
        if (!(lanes >> touch.lane & 1) || touch.action != action) continue;
        const u32 lane = waiter < 0 ? touch.lane : waiter;
        places.start = start_of(*touch.region, *touch.owner) + touch.offset;
        Access access{*operation.in, 1u << lane, touch.size,   action, *touch.region,
                      *touch.owner,  places,     touch.offset, 0,      0};
        for (Check* check : checks.hearing({access.is_shared(), action != Action::read, false}))
            check->access_completes(warp, operation, access, touch.lane);
    }
}

// A bulk store is begun by one lane.
void complete_reads(AsyncOperation& store, Warp& warp) {
    if (std::exchange(store.has_read, true)) return;
    complete_accesses(store, store.lanes, warp, -1, Action::read);
    for (AsyncOperation::Move& move : store.moves)
        if (move.from) std::memcpy(move.held, std::exchange(move.from, nullptr), move.size);
}

}  // namespace

AsyncStart::AsyncStart(AsyncOperation& operation, Warp& warp, const Instruction& in, u32 mask,
                       AsyncOperation::Kind kind)
    : machine_(*warp.machine) {
    operation.in = &in;
    operation.warp = &warp;
    operation.block = warp.block->number;
    operation.kind = kind;
    operation.lanes = mask;
    operation.touches.reserve(64);
    std::copy_n(warp.committed[kind], 32, operation.group);
    machine_.starting = &operation;
}

void AsyncStart::move(u32 lane, u8* to, const u8* from, u32 size, bool is_held) {
    const Request& request = machine_.request;
    if (request.order == Order::reverse && !request.staling) {
        std::memcpy(to, from, size);
        return;
    }
    // A stale read gives a copy that does not last.
    is_held |= request.staling;
    auto& added = machine_.starting->moves.emplace_back(
        AsyncOperation::Move{to, is_held ? nullptr : from, u8(size), u8(lane), {}});
    if (is_held) std::memcpy(added.held, from, size);
}

void complete(AsyncOperation& operation, u32 lanes, Warp& warp, int waiter) {
    if (!operation.has_read) complete_accesses(operation, lanes, warp, waiter, Action::read);
    complete_accesses(operation, lanes, warp, waiter, Action::write);
    for (const AsyncOperation::Move& move : operation.moves)
        if (lanes >> move.lane & 1) std::memcpy(move.to, move.from ? move.from : move.held, move.size);
    operation.lanes &= ~lanes;
}

void complete_groups(Warp& warp, AsyncOperation::Kind kind, u32 mask, s64 kept, bool only_reads) {
    for (AsyncOperation& operation : warp.in_flight) {
        u32 due = 0;
        FOR_LANES(lane, operation.kind == kind ? operation.lanes & mask : 0)
            due |= u32(operation.group[lane] + kept < warp.committed[kind][lane]) << lane;
        if (due && only_reads) complete_reads(operation, warp);
        else if (due) complete(operation, due, warp);
    }
    auto is_complete = [](const AsyncOperation& operation) { return !operation.lanes; };
    warp.in_flight.erase(std::remove_if(warp.in_flight.begin(), warp.in_flight.end(), is_complete),
                         warp.in_flight.end());
}

void complete_at_exit(Block& block) {
    for (Warp& warp : block.warps) {
        for (AsyncOperation& operation : warp.in_flight) {
            if (operation.kind != AsyncOperation::bulk_copy) continue;
            if (!operation.has_read) {
                std::fill(block.shared.begin(), block.shared.end(), u8(block.request->poison));
                warp.machine->outcome.unwaited_store = event(warp, *operation.in, __builtin_ctz(operation.lanes));
            }
            complete(operation, operation.lanes, warp);
        }
        warp.in_flight.clear();
    }
}
