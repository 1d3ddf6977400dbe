// Chooses the blocks that run, and gives their warps turns.
#include <algorithm>
#include <cstdio>
#include <list>

#include "ordering.h"
#include "rehearsal.h"
#include "scheduler.h"

namespace {

// The first registers of every warp, in the order of PLACE_REGISTERS in operands.py.
enum PlaceRegister : Operand { kThreadIndex = 128 * 2, kBlockIndex = 128 * 5, kWarpIndex = 128 * 8 };

// The blocks that have yet to start.
class Queue {
  public:
    explicit Queue(const Launch& launch)
        : high_(u64(launch.grid[0]) * launch.grid[1] * launch.grid[2]), reverse_(launch.order == Order::reverse) {
        if (std::max(launch.leaders[0], launch.leaders[1]) < high_ && launch.leaders[0] != launch.leaders[1])
            leaders_.assign(launch.leaders, launch.leaders + 2);
        if (launch.chosen_count) leaders_.assign(launch.chosen, launch.chosen + launch.chosen_count);
        left_ = launch.chosen_count ? launch.chosen_count : high_;
    }

    u64 left() const { return left_; }
    u64 started() const { return started_; }
    bool leaders_wait() const { return started_ < leaders_.size(); }

    // A GPU starts blocks in order and some kernels count on it, so it is the lowest that joins blocks that wait.
    u64 take(bool lowest) {
        --left_;
        if (++started_ <= leaders_.size()) return leaders_[started_ - 1];
        bool from_end = !lowest && (reverse_ || (rehearsing && started_ == 1));
        u64 number;
        do number = from_end ? --high_ : low_++;
        while (std::count(leaders_.begin(), leaders_.end(), number));
        return number;
    }

  private:
    u64 low_ = 0, high_, left_, started_ = 0;
    bool reverse_;
    std::vector<u64> leaders_;
};

[[noreturn]] void stop_at_deadlock(Block& block) {
    auto collecting = std::find_if(block.warps.begin(), block.warps.end(), [](Warp& warp) { return warp.collecting; });
    Warp& warp = collecting != block.warps.end() ? *collecting : block.warps[__builtin_ctz(block.live_warps)];
    u32 lane = __builtin_ctz(warp.collecting ? warp.collecting : warp.live);
    char text[80] = "waits at a barrier that never fills";
    if (warp.collecting)
        std::snprintf(text, sizeof text, "waits for lanes of mask 0x%08x that never arrive", warp.members[lane]);
    stop(warp, block.launch->code[warp.pc[lane] - 1], lane, Stop::barrier, text);
}

void build(Block& block, Launch& launch, u32 seat) {
    block.launch = &launch, block.seat = seat;
    block.warps.resize((launch.block[0] * launch.block[1] * launch.block[2] + 31) / 32);
    for (Warp& warp : block.warps) {
        warp.registers.assign(launch.register_bytes / 8, launch.local_poison * u64(0x0101010101010101));
        warp.bases[0] = reinterpret_cast<u8*>(warp.registers.data()), warp.bases[1] = launch.constants;
        warp.block = &block, warp.number = u32(&warp - block.warps.data());
        for (u32 lane = 0; lane < 32; ++lane) {
            for (u32 axis = 0, rest = 32 * warp.number + lane; axis < 3; rest /= launch.block[axis++])
                warp.set(kThreadIndex + 128 * axis, lane, rest % launch.block[axis]);
            warp.set(kWarpIndex, lane, warp.number);
            warp.set(launch.functions[0].frame, lane, 0);
        }
    }
}

void start(Block& block, u64 number) {
    const Launch& launch = *block.launch;
    block.number = number, block.live_warps = u32(low_bits(block.warps.size()));
    block.polled = false, block.last_opened = {};
    forget_tenant(block);
    block.shared.assign(launch.shared_bytes, u8(launch.poison));
    FOR_LANES(used, std::exchange(block.barriers_used, 0)) block.barriers[used] = {};
    u64 index[] = {number % launch.grid[0], number / launch.grid[0] % launch.grid[1],
                   number / launch.grid[0] / launch.grid[1]};
    for (Warp& warp : block.warps) {
        warp.live = warp.ready = u32(low_bits(launch.block[0] * launch.block[1] * launch.block[2] - 32 * warp.number));
        warp.polled = warp.yielded = 0;
        std::fill_n(warp.pc, 32, 0);
        std::fill_n(warp.arrived, 16, 0);
        for (u32 axis = 0; axis < 3; ++axis)
            std::fill_n(warp.lanes<u32>(kBlockIndex + 128 * axis), 32, u32(index[axis]));
        if (!launch.functions[0].frame_size && launch.function_count == 1) continue;
        for (Thread& thread : warp.threads) {
            thread.local.assign(launch.functions[0].frame_size, u8(launch.local_poison));
            thread.calls.clear();
        }
    }
}

void run_block(Block& block) {
    bool reverse = block.launch->order == Order::reverse, moved = false;
    block.polled = block.wrote = false;
    size_t count = block.warps.size();
    for (size_t i = 0; i < count; ++i) moved |= run_warp(block.warps[reverse ? count - 1 - i : i]);
    if (!moved) stop_at_deadlock(block);
}

}  // namespace

// One block runs at a time, and another joins while all that run seem to be waiting.
void run_grid(Launch& launch) {
    Queue queue(launch);
    std::list<Block> running, spare;
    auto is_waiting = [](const Block& block) { return block.polled && !block.wrote; };
    while (queue.left() || !running.empty()) {
        bool has_room = queue.left() && running.size() < launch.resident_blocks;
        if (has_room &&
            (launch.cooperative || queue.leaders_wait() || std::all_of(running.begin(), running.end(), is_waiting))) {
            if (rehearsing) before_rehearsing_block(launch, queue.started());
            if (spare.empty()) build(spare.emplace_back(), launch, u32(running.size()));
            start(spare.front(), queue.take(!running.empty() && !launch.cooperative));
            running.splice(running.end(), spare, spare.begin());
            continue;
        }
        for (auto next = running.begin(); next != running.end();) {
            auto block = next++;
            run_block(*block);
            if (!block->live_warps) spare.splice(spare.end(), running, block);
        }
    }
}
