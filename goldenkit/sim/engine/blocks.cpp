// Chooses the blocks that run, and gives their warps turns.
#include <algorithm>
#include <cstdio>
#include <list>

#include "flights.h"
#include "ordering.h"
#include "rehearsal.h"
#include "scheduler.h"

namespace {

// The first registers of every warp, in the order of PLACE_REGISTERS in operands.py.
enum PlaceRegister : Operand { kThreadIndex = 128 * 2, kBlockIndex = 128 * 5, kWarpIndex = 128 * 8 };

constexpr u32 kMostIdleTurns = 100;

// Goes between the number of a block and those of its cluster and its rank.
u64 cluster_of(const Launch& launch, u64 block) {
    u64 number = 0, scale = 1;
    for (u32 axis = 0; axis < 3; block /= launch.grid[axis], scale *= launch.grid[axis] / launch.cluster[axis], ++axis)
        number += scale * (block % launch.grid[axis] / launch.cluster[axis]);
    return number;
}

u64 block_of(const Launch& launch, u64 cluster, u32 rank) {
    u64 number = 0, scale = 1;
    for (u32 axis = 0; axis < 3; scale *= launch.grid[axis++]) {
        u32 size = launch.cluster[axis], across = launch.grid[axis] / size;
        number += scale * (cluster % across * size + rank % size);
        cluster /= across, rank /= size;
    }
    return number;
}

// The clusters that have yet to start.
class Queue {
  public:
    explicit Queue(const Launch& launch) : reverse_(launch.order == Order::reverse) {
        u64 blocks = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2];
        auto lead = [&](const u64* first, u32 count) {
            for (u32 i = 0; i < count; ++i)
                if (u64 number = cluster_of(launch, first[i]); !std::count(leaders_.begin(), leaders_.end(), number))
                    leaders_.push_back(number);
        };
        if (launch.chosen_count) lead(launch.chosen, launch.chosen_count);
        else if (std::max(launch.leaders[0], launch.leaders[1]) < blocks && launch.leaders[0] != launch.leaders[1])
            lead(launch.leaders, 2);
        high_ = cluster_of(launch, blocks - 1) + 1;
        left_ = launch.chosen_count ? leaders_.size() : high_;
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

[[noreturn]] void stop_at_mbarrier(Warp& warp) {
    const Mbarrier& barrier = warp.block->mbarriers[warp.stuck_on & 0xffffff];
    std::string text = "waits for ever at an mbarrier, whose phase " + std::to_string(barrier.phase);
    if (barrier.pending)
        text += " has had " + std::to_string(barrier.expected - barrier.pending) + " of " +
                std::to_string(barrier.expected) + " arrivals";
    if (barrier.pending && barrier.bytes) text += " and";
    if (barrier.bytes > 0) text += " expects " + std::to_string(barrier.bytes) + " bytes more than were copied";
    if (barrier.bytes < 0) text += " expects " + std::to_string(-barrier.bytes) + " bytes fewer than were copied";
    stop(warp, *warp.stuck_at, __builtin_ctz(warp.stuck), Stop::barrier, text);
}

void build(Block& block, Launch& launch, u32 seat, u8* constants) {
    block.launch = &launch, block.seat = seat;
    block.warps.resize((launch.block[0] * launch.block[1] * launch.block[2] + 31) / 32);
    for (Warp& warp : block.warps) {
        warp.registers.resize(launch.register_bytes / sizeof(Line));
        warp.bases[0] = warp.registers[0].bytes, warp.bases[1] = constants;
        std::memset(warp.bases[0], launch.local_poison, launch.register_bytes);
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
    block.polled = block.has_waited = block.has_flights = block.spoiled = false, block.last_opened = {};
    block.mbarriers.clear();
    forget_tenant(block);
    block.shared.assign(launch.shared_bytes, u8(launch.poison));
    FOR_LANES(used, std::exchange(block.barriers_used, 0)) block.barriers[used] = {};
    u64 index[] = {number % launch.grid[0], number / launch.grid[0] % launch.grid[1],
                   number / launch.grid[0] / launch.grid[1]};
    for (Warp& warp : block.warps) {
        warp.live = warp.ready = u32(low_bits(launch.block[0] * launch.block[1] * launch.block[2] - 32 * warp.number));
        warp.polled = warp.yielded = 0;
        std::fill_n(warp.pc, 32, 0);
        std::fill_n(warp.arrived, kBarriers, 0);
        warp.cluster_arrived = warp.cluster_passed = 0, warp.has_waited = false;
        for (u32 axis = 0; axis < 3; ++axis)
            std::fill_n(warp.lanes<u32>(kBlockIndex + 128 * axis), 32, u32(index[axis]));
        if (!launch.functions[0].frame_size && launch.function_count == 1) continue;
        warp.stacks.reset(launch.function_count);
        warp.stacks.open_frames(kAllLanes, 0, launch.functions[0].frame_size, u8(launch.local_poison));
    }
}

// Returns false once all of its threads have exited.
bool run_cluster(Cluster& cluster) {
    bool reverse = cluster.blocks[0].launch->order == Order::reverse, moved = false, idle = true;
    auto in_order = [&](auto& items, auto visit) {
        for (size_t i = 0; i < items.size(); ++i) visit(items[reverse ? items.size() - 1 - i : i]);
    };
    Block* alive = nullptr;
    Warp* stuck = nullptr;
    in_order(cluster.blocks, [&](Block& block) {
        block.polled = block.wrote = false;
        in_order(block.warps, [&](Warp& warp) {
            moved |= run_warp(warp);
            idle &= !(warp.ready & ~warp.stuck);
            // The barrier that counts bytes is the likelier cause.
            if (warp.stuck && (!stuck || block.mbarriers[warp.stuck_on & 0xffffff].bytes)) stuck = &warp;
        });
        if (block.live_warps) alive = &block;
    });
    if (alive && !moved) stop_at_deadlock(*alive);
    cluster.idle_turns = idle && stuck ? cluster.idle_turns + 1 : 0;
    if (cluster.idle_turns > kMostIdleTurns) stop_at_mbarrier(*stuck);
    return alive;
}

bool is_waiting(const Cluster& cluster) {
    auto polls = [](const Block& block) { return block.polled && !block.wrote; };
    return std::any_of(cluster.blocks.begin(), cluster.blocks.end(), polls);
}

}  // namespace

// One cluster runs at a time, and another joins while all that run seem to be waiting.
void run_grid(Launch& launch) {
    Queue queue(launch);
    std::vector<Line> constants(launch.constant_bytes / sizeof(Line) + 1);
    std::copy_n(launch.constants, launch.constant_bytes, reinterpret_cast<u8*>(constants.data()));
    std::list<Cluster> running, spare;
    const u32 size = launch.cluster[0] * launch.cluster[1] * launch.cluster[2];
    while (queue.left() || !running.empty()) {
        bool has_room = queue.left() && running.size() * size < launch.resident_blocks;
        bool is_due =
            launch.cooperative || queue.leaders_wait() || std::all_of(running.begin(), running.end(), is_waiting);
        if (has_room && is_due) {
            if (rehearsing) before_rehearsing_block(launch, queue.started());
            if (spare.empty()) {
                Cluster& added = spare.emplace_back();
                added.blocks.resize(size);
                for (u32 rank = 0; rank < size; ++rank) {
                    added.blocks[rank].cluster = &added;
                    build(added.blocks[rank], launch, u32(running.size()) * size + rank, constants[0].bytes);
                }
            }
            Cluster& next = spare.front();
            u64 number = queue.take(!running.empty() && !launch.cooperative);
            for (u32 rank = 0; rank < size; ++rank) start(next.blocks[rank], block_of(launch, number, rank));
            next.arriving = next.completed = {}, next.idle_turns = 0;
            running.splice(running.end(), spare, spare.begin());
            continue;
        }
        for (auto next = running.begin(); next != running.end();) {
            auto cluster = next++;
            if (run_cluster(*cluster)) continue;
            for (Block& block : cluster->blocks) land_at_exit(block);
            spare.splice(spare.end(), running, cluster);
        }
    }
}
