// Chooses the blocks that run, and gives their warps turns.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <list>

#include "core/async.h"

namespace {

// The first registers of every warp, in the order of PLACE_REGISTERS in operands.py.
enum PlaceRegister : Operand { kThreadIndex = 128 * 2, kBlockIndex = 128 * 5, kWarpIndex = 128 * 8 };

constexpr u32 kMostIdleTurns = 100, kMostStrongTurns = 64, kTurnsToAwait = 20;

// Goes between the number of a block and those of its cluster and its rank.
u64 cluster_of(const Request& request, u64 block) {
    u64 number = 0, scale = 1;
    for (u32 axis = 0; axis < 3;
         block /= request.grid[axis], scale *= request.grid[axis] / request.cluster[axis], ++axis)
        number += scale * (block % request.grid[axis] / request.cluster[axis]);
    return number;
}

u64 block_of(const Request& request, u64 cluster, u32 rank) {
    u64 number = 0, scale = 1;
    for (u32 axis = 0; axis < 3; scale *= request.grid[axis++]) {
        u32 size = request.cluster[axis], across = request.grid[axis] / size;
        number += scale * (cluster % across * size + rank % size);
        cluster /= across, rank /= size;
    }
    return number;
}

// The clusters that have yet to start.
class Queue {
  public:
    explicit Queue(const Request& request) : request_(request) {
        const u64 blocks = u64(request.grid[0]) * request.grid[1] * request.grid[2];
        high_ = cluster_of(request, blocks - 1) + 1;
        for (u32 i = 0; i < request.chosen_count; ++i)
            if (u64 number = cluster_of(request, request.chosen[i]);
                !std::count(chosen_.begin(), chosen_.end(), number))
                chosen_.push_back(number);
        if (request.chosen_count) high_ = chosen_.size();
    }

    u64 left() const { return high_ - low_; }

    // A GPU starts blocks in order and some kernels count on it, so it is the lowest that joins blocks that wait.
    u64 take(bool lowest) {
        const bool from_end = !lowest && (request_.order == Order::reverse || (request_.sample_steps && !started_));
        const u64 place = from_end ? --high_ : low_++;
        ++started_;
        return chosen_.empty() ? place : chosen_[place];
    }

    // Passes over so many that a sample of the rest, at the cost of those that have run, fits in its steps.
    void thin_out(u64 steps) {
        if (!request_.sample_steps || started_ < 2 || !left()) return;
        const u64 affordable =
            (request_.sample_steps - std::min(steps, request_.sample_steps)) / (steps / started_ + 1);
        low_ += affordable >= left() ? 0 : left() / (affordable + 1);
    }

  private:
    const Request& request_;
    u64 low_ = 0, high_, started_ = 0;
    std::vector<u64> chosen_;
};

[[noreturn]] void stop_at_deadlock(Block& block) {
    for (Warp& warp : block.warps) {
        if (!warp.registers_wanted) continue;
        const std::string wish = std::to_string(warp.registers_wanted);
        stop(warp, awaited(warp, 0), 0, Stop::barrier,
             "waits for ever in setmaxnreg for " + wish +
                 " registers, since the block's other warps do not give back enough");
    }
    auto collecting = std::find_if(block.warps.begin(), block.warps.end(), [](Warp& warp) { return warp.collecting; });
    Warp& warp = collecting != block.warps.end() ? *collecting : block.warps[__builtin_ctz(block.live_warps)];
    u32 lane = __builtin_ctz(warp.collecting ? warp.collecting : warp.live);
    char text[80] = "waits at a barrier that never fills";
    if (warp.collecting)
        std::snprintf(text, sizeof text, "waits for lanes of mask 0x%08x that never arrive", warp.members[lane]);
    stop(warp, block.request->code[warp.pc[lane] - 1], lane, Stop::barrier, text);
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

void build(Block& block, Machine& machine, u32 slot, u8* constants) {
    const Request& request = machine.request;
    block.request = &request;
    block.slot = slot;
    block.warps.resize((request.block[0] * request.block[1] * request.block[2] + 31) / 32);
    for (Warp& warp : block.warps) {
        warp.registers.resize(request.register_bytes / sizeof(CacheLine));
        warp.bases[0] = warp.registers[0].bytes, warp.bases[1] = constants;
        std::memset(warp.bases[0], request.local_poison, request.register_bytes);
        warp.machine = &machine;
        warp.block = &block;
        warp.number = u32(&warp - block.warps.data());
        for (u32 lane = 0; lane < 32; ++lane) {
            for (u32 axis = 0, rest = 32 * warp.number + lane; axis < 3; rest /= request.block[axis++])
                warp.set(kThreadIndex + 128 * axis, lane, rest % request.block[axis]);
            warp.set(kWarpIndex, lane, warp.number);
            warp.set(request.functions[0].frame, lane, 0);
        }
    }
}

void start(Block& block, Machine& machine, u64 number) {
    const Request& request = *block.request;
    block.number = number, block.live_warps = u32(low_bits(block.warps.size()));
    block.polled = block.has_waited = block.knows_cluster = false;
    block.last_opened = {};
    block.free_registers = 0;
    for (auto& [address, barrier] : block.mbarriers) machine.checks.tell(&Check::barrier_resets, &barrier);
    block.mbarriers.clear();
    block.shared.assign(request.shared_bytes, u8(request.poison));
    FOR_LANES(used, std::exchange(block.barriers_used, 0)) block.barriers[used] = {};
    u64 index[] = {number % request.grid[0], number / request.grid[0] % request.grid[1],
                   number / request.grid[0] / request.grid[1]};
    for (Warp& warp : block.warps) {
        warp.live = warp.ready =
            u32(low_bits(request.block[0] * request.block[1] * request.block[2] - 32 * warp.number));
        warp.polled = warp.yielded = warp.watchers = warp.registers_wanted = 0;
        warp.registers_held = request.registers;
        std::fill_n(warp.pc, 32, 0);
        std::fill_n(warp.arrived, kBarriers, 0);
        warp.cluster_arrived = warp.cluster_passed = 0, warp.has_waited = false;
        for (u32 axis = 0; axis < 3; ++axis)
            std::fill_n(warp.lanes<u32>(kBlockIndex + 128 * axis), 32, u32(index[axis]));
        if (!request.functions[0].frame_size && request.function_count == 1) continue;
        warp.stacks.reset(request.function_count);
        warp.stacks.open_frames(kAllLanes, 0, request.functions[0].frame_size, u8(request.local_poison));
    }
    machine.checks.tell(&Check::block_starts, block);
}

// Returns false once all of its threads have exited.
bool run_cluster(Cluster& cluster, Machine& machine) {
    const bool reverse = machine.request.order == Order::reverse;
    bool moved = false, idle = true, read_strongly = false;
    auto in_turn = [&](auto& items, auto visit) {
        for (size_t i = 0; i < items.size(); ++i) visit(items[reverse ? items.size() - 1 - i : i]);
    };
    Block* alive = nullptr;
    Warp* stuck = nullptr;
    in_turn(cluster.blocks, [&](Block& block) {
        block.read_strongly = block.polled = block.wrote = false;
        in_turn(block.warps, [&](Warp& warp) {
            moved |= run_warp(warp);
            idle &= !(warp.ready & ~warp.stuck);
            // The barrier that counts bytes is the likelier cause.
            if (warp.stuck && (!stuck || block.mbarriers[warp.stuck_on & 0xffffff].bytes)) stuck = &warp;
        });
        read_strongly |= block.read_strongly;
        if (block.live_warps) alive = &block;
    });
    cluster.strong_turns = read_strongly ? cluster.strong_turns + 1 : 0;
    cluster.is_stalled = !moved || (idle && stuck);
    if (!machine.suspended.empty() && machine.suspended[0].first->block->cluster == &cluster) return true;
    if (alive && !moved) stop_at_deadlock(*alive);
    cluster.idle_turns = idle && stuck ? cluster.idle_turns + 1 : 0;
    if (cluster.idle_turns > kMostIdleTurns) stop_at_mbarrier(*stuck);
    cluster.is_stalled = false;
    return alive;
}

// A loop that keeps making strong reads may be waiting even though it writes, as when it counts its laps.
bool is_waiting(const Cluster& cluster) {
    auto polls = [](const Block& block) { return block.polled && !block.wrote; };
    return cluster.is_stalled || cluster.strong_turns > kMostStrongTurns ||
           std::any_of(cluster.blocks.begin(), cluster.blocks.end(), polls);
}

// Stops a launch that has used up its seconds, or whose blocks so far show that it will.
class Deadline {
  public:
    explicit Deadline(Machine& machine) : machine_(machine) {
        if (machine.request.seconds) begun_ = progressed_ = worked();
    }

    void check(std::list<Cluster>& running, double share_done) {
        if (!machine_.request.seconds) return;
        const double now = worked();
        if (std::exchange(share_done_, share_done) != share_done) progressed_ = now;
        const double spent = now - begun_, allowed = machine_.request.seconds;
        const double until_progress = progressed_ - begun_;
        // The first blocks are slow, since they fault memory in.
        const bool will_be_late =
            until_progress > std::min(0.3, allowed / 8) && until_progress > 1.5 * allowed * share_done;
        if (share_done == 1 || (spent < allowed && !will_be_late)) return;
        machine_.outcome.idle_seconds = spent - until_progress;
        for (Cluster& cluster : running)
            for (Block& block : cluster.blocks)
                for (Warp& warp : block.warps)
                    FOR_LANES(lane, warp.ready)
                        stop(warp, machine_.request.code[warp.pc[lane]], lane, Stop::out_of_seconds,
                             "was still running");
        machine_.outcome.stop = Stop::out_of_seconds;
        throw Stopped{};
    }

  private:
    using Clock = std::chrono::steady_clock;

    // Returns this thread's CPU time, so that a busy machine skips no more tests. Asking for it takes a system call.
    double worked() {
        if (const auto now = Clock::now(); now - asked_ > std::chrono::milliseconds(1)) {
            timespec used;
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
            asked_ = now, worked_ = used.tv_sec + 1e-9 * used.tv_nsec;
        }
        return worked_;
    }

    Machine& machine_;
    Clock::time_point asked_;
    double worked_ = 0, begun_ = 0, progressed_ = 0;
    double share_done_ = 0;
};

// One cluster runs at a time, and another joins while all that run seem to be waiting.
class Scheduler {
  public:
    explicit Scheduler(Machine& machine)
        : machine_(machine),
          request_(machine.request),
          queue_(request_),
          constants_(request_.constant_bytes / sizeof(CacheLine) + 1),
          size_(request_.cluster[0] * request_.cluster[1] * request_.cluster[2]) {
        std::copy_n(request_.constants, request_.constant_bytes, constants_[0].bytes);
    }

    void run() {
        Deadline deadline(machine_);
        const double blocks = double(queue_.left()) * size_;
        while (queue_.left() || !running_.empty()) {
            if (is_another_due()) start_another();
            else give_turns();
            deadline.check(running_, machine_.outcome.blocks_ended / blocks);
        }
    }

  private:
    bool is_another_due() {
        const bool has_room = queue_.left() && running_.size() * size_ < request_.resident_blocks;
        const bool all_wait = std::all_of(running_.begin(), running_.end(), is_waiting);
        if (!machine_.suspended.empty() && all_wait) {
            auto is_awaited = [&](const Cluster& cluster) {
                return cluster.holds(machine_.suspended[0].second.awaited_block);
            };
            if (has_room && std::none_of(running_.begin(), running_.end(), is_awaited)) return true;
            if (++turns_awaited_ > kTurnsToAwait) machine_.resume();
            return false;
        }
        turns_awaited_ = 0;
        const bool in_pairs = request_.order == Order::interleaved && running_.size() == 1;
        return has_room && (request_.cooperative || in_pairs || all_wait);
    }

    void start_another() {
        if (spare_.empty()) {
            Cluster& added = spare_.emplace_back();
            added.blocks.resize(size_);
            for (u32 rank = 0; rank < size_; ++rank) {
                added.blocks[rank].cluster = &added;
                build(added.blocks[rank], machine_, u32(running_.size()) * size_ + rank, constants_[0].bytes);
            }
        }
        Cluster& next = spare_.front();
        const u64 number = queue_.take(!running_.empty() && !request_.cooperative);
        for (u32 rank = 0; rank < size_; ++rank) start(next.blocks[rank], machine_, block_of(request_, number, rank));
        if (request_.waits_in_clusters) machine_.checks.tell(&Check::barrier_resets, &next);
        next.idle_turns = next.strong_turns = 0;
        next.is_stalled = false;
        running_.splice(running_.end(), spare_, spare_.begin());
    }

    void give_turns() {
        for (auto next = running_.begin(); next != running_.end();) {
            auto cluster = next++;
            if (run_cluster(*cluster, machine_)) continue;
            for (Block& block : cluster->blocks) {
                complete_at_exit(block);
                machine_.checks.tell(&Check::block_ends, block);
            }
            machine_.outcome.blocks_ended += size_;
            spare_.splice(spare_.end(), running_, cluster);
            if (running_.empty()) queue_.thin_out(machine_.outcome.steps);
        }
    }

    Machine& machine_;
    const Request& request_;
    Queue queue_;
    std::vector<CacheLine> constants_;
    const u32 size_;  // of a cluster
    std::list<Cluster> running_, spare_;
    u32 turns_awaited_ = 0;
};

}  // namespace

void run_grid(Machine& machine) { Scheduler(machine).run(); }
