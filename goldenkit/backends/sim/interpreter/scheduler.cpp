// Runs a launch: chooses the block, the warp and the lanes that go next.
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <list>
#include <map>

#include "machine.h"

namespace {

struct Stopped {};
// The first registers of every warp, in the order of PLACE_REGISTERS in operands.py.
enum PlaceRegister : Operand { kThreadIndex = 128 * 2, kBlockIndex = 128 * 5, kWarpIndex = 128 * 8 };

volatile std::sig_atomic_t time_is_up = 0;

std::map<std::string, Handler>& handlers() {
    static std::map<std::string, Handler> known;
    return known;
}

u32 guarded(Warp& warp, const Instruction& in) {
    const u32* truth = warp.lanes<u32>(in.guard);
    u32 mask = 0;
#pragma omp simd reduction(| : mask)
    for (u32 lane = 0; lane < 32; ++lane) mask |= (truth[lane] & 1) << lane;
    return in.has(Mod::negated) ? ~mask : mask;
}

// Runs the lanes that are furthest behind, until they steer or catch up with others.
void run_lanes(Warp& warp, u32 candidates) {
    const Instruction* code = warp.block->launch->code;
    u32 pc = ~0u, meeting = ~0u, mask = 0;
    if (warp.block->lane_by_lane) candidates = 1u << (31 - __builtin_clz(candidates));
    FOR_LANES(lane, candidates) {
        if (warp.pc[lane] < pc) meeting = pc, pc = warp.pc[lane], mask = 0;
        if (warp.pc[lane] == pc) mask |= 1u << lane;
        else meeting = std::min(meeting, warp.pc[lane]);
    }
    const Instruction* steering = nullptr;
    u32 active = 0;
    while (pc != meeting && !steering) {
        const Instruction& in = code[pc++];
        if (!(active = in.guard ? mask & guarded(warp, in) : mask)) continue;
        if (in.steers) steering = &in;
        else in.handler(warp, in, active);
    }
    if (mask == kAllLanes) std::fill_n(warp.pc, 32, pc);
    else FOR_LANES(lane, mask) warp.pc[lane] = pc;
    if (steering) steering->handler(warp, *steering, active);
}

// Gives a warp one turn, and tells whether it could use it.
bool run_warp(Warp& warp) {
    if (!warp.ready) return false;
    warp.yielded = 0;
    while (u32 candidates = warp.ready & ~warp.yielded) {
        if (time_is_up) {
            u32 lane = __builtin_ctz(candidates);
            stop(warp, warp.block->launch->code[warp.pc[lane]], lane, Stop::timeout, "was still running");
        }
        run_lanes(warp, candidates);
    }
    return true;
}

[[noreturn]] void stop_at_deadlock(Block& block) {
    Warp& warp = block.warps[__builtin_ctz(block.live_warps)];
    u32 lane = __builtin_ctz(warp.collecting ? warp.collecting : warp.live);
    const char* text = warp.collecting ? "waits for lanes of its mask that never arrive" : "waits at a barrier that never fills";
    stop(warp, block.launch->code[warp.pc[lane] - 1], lane, Stop::barrier, text);
}

void set_index(Warp& warp, Operand first, u32 lane, u64 linear, const u32* extent) {
    for (u32 axis = 0; axis < 3; linear /= extent[axis++]) warp.set(first + 128 * axis, lane, linear % extent[axis]);
}

void build(Block& block, Launch& launch) {
    block.launch = &launch;
    block.warps.resize((launch.block[0] * launch.block[1] * launch.block[2] + 31) / 32);
    for (Warp& warp : block.warps) {
        warp.registers.assign(launch.register_bytes / 8, launch.poison * u64(0x0101010101010101));
        warp.bases[0] = reinterpret_cast<u8*>(warp.registers.data()), warp.bases[1] = launch.constants;
        warp.block = &block, warp.number = u32(&warp - block.warps.data());
        for (u32 lane = 0; lane < 32; ++lane) {
            set_index(warp, kThreadIndex, lane, 32 * warp.number + lane, launch.block);
            warp.set(kWarpIndex, lane, warp.number);
            warp.set(launch.functions[0].frame, lane, 0);
        }
    }
}

void start(Block& block, u64 number) {
    const Launch& launch = *block.launch;
    block.number = number, block.live_warps = u32(low_bits(block.warps.size()));
    block.shared.assign(launch.shared_bytes, u8(launch.poison));
    std::fill_n(block.barriers, 16, Barrier{});
    for (Warp& warp : block.warps) {
        warp.live = warp.ready = u32(low_bits(launch.block[0] * launch.block[1] * launch.block[2] - 32 * warp.number));
        warp.polled = 0;
        std::fill_n(warp.pc, 32, 0);
        std::fill_n(warp.arrived, 16, 0);
        set_index(warp, kBlockIndex, 0, number, launch.grid);
        for (u32 axis = 0; axis < 3; ++axis) {
            u32* index = warp.lanes<u32>(kBlockIndex + 128 * axis);
            std::fill_n(index + 1, 31, index[0]);
        }
        for (Thread& thread : warp.threads) {
            thread.local.assign(launch.functions[0].frame_size, u8(launch.poison));
            thread.calls.clear();
        }
    }
}

void run_block(Block& block) {
    bool reverse = block.launch->order == Order::reverse, moved = false;
    block.spinning = false;
    for (size_t i = 0; i < block.warps.size(); ++i) moved |= run_warp(block.warps[reverse ? block.warps.size() - 1 - i : i]);
    if (!moved) stop_at_deadlock(block);
}

// One block runs at a time, and another joins while all that run seem to be waiting.
void run_grid(Launch& launch) {
    u64 count = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2], started = 0;
    std::list<Block> running, spare;
    while (started < count || !running.empty()) {
        bool stalled = std::all_of(running.begin(), running.end(), [](const Block& block) { return block.spinning; });
        if (started < count && running.size() < launch.resident_blocks && (stalled || launch.cooperative)) {
            if (spare.empty()) build(spare.emplace_back(), launch);
            running.splice(running.end(), spare, spare.begin());
            bool reverse = launch.order == Order::reverse;
            start(running.back(), reverse ? count - 1 - started : started);
            running.back().lane_by_lane = reverse && (started == 0 || started == count - 1);
            ++started;
            if (launch.cooperative) continue;
        }
        for (auto next = running.begin(); next != running.end();) {
            auto block = next++;
            run_block(*block);
            if (!block->live_warps) spare.splice(spare.end(), running, block);
        }
    }
}

}  // namespace

bool provide(Handlers provided) {
    handlers().insert(provided.begin(), provided.end());
    return true;
}

void stop(Warp& warp, const Instruction& in, u32 lane, Stop why, const std::string& text) {
    Launch& launch = *warp.block->launch;
    launch.stop = why, launch.instruction = number_of(warp, in);
    launch.thread = 32 * warp.number + lane, launch.block_number = warp.block->number;
    std::snprintf(launch.text, sizeof launch.text, "%s", text.c_str());
    throw Stopped{};
}

#define GK_EXPORT extern "C" __attribute__((visibility("default")))
#define GK_WORD(name) #name " "

GK_EXPORT const char* gk_types() { return GK_TYPES(GK_WORD); }
GK_EXPORT const char* gk_modifiers() { return GK_MODIFIERS(GK_WORD); }

GK_EXPORT Handler gk_handler(const char* name) {
    auto found = handlers().find(name);
    return found == handlers().end() ? nullptr : found->second;
}

// Returns false if the host ran out of memory.
GK_EXPORT bool gk_launch(Launch* launch) {
    time_is_up = 0;
    auto before = std::signal(SIGURG, [](int) { time_is_up = 1; });
    bool had_room = true;
    try {
        run_grid(*launch);
    } catch (const Stopped&) {
    } catch (const std::bad_alloc&) {
        had_room = false;
    }
    std::signal(SIGURG, before);
    return had_room;
}
