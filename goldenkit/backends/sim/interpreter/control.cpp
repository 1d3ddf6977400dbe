// Calls, exits and tables of branches. The scheduler has already pointed each lane at the next instruction.
#include <algorithm>
#include <chrono>

#include "machine.h"

namespace {

constexpr u32 kMostLocalBytes = 512 << 10, kDeepestCall = 4096;

// A table of branches follows it.
void branch_by_index(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        u64 index = warp.get(in.operands[0], lane);
        if (index >= u64(in.offset)) stop(warp, in, lane, Stop::crash, "jumped outside a table of branches");
        warp.pc[lane] += u32(index);
    }
}

void exit_lanes(Warp& warp, const Instruction&, u32 mask) {
    warp.live &= ~mask, warp.ready &= ~mask;
    if (!warp.live) warp.block->live_warps &= ~(1u << warp.number);
    finish_collectives(warp);
    finish_barriers(warp);
    if (warp.block->launch->waits_in_clusters) finish_cluster_barrier(*warp.block->cluster);
}

// Saves or restores one lane's part of a function's registers.
void swap_registers(Warp& warp, const Function& function, u32 lane, bool saving) {
    std::vector<u8>& saved = warp.threads[lane].saved;
    size_t start = saving ? saved.size() : saved.size() - function.register_bytes / 32;
    saved.resize(start + function.register_bytes / 32);
    const Slot* widths = warp.block->launch->slots + function.first_register;
    for (size_t done = start; done < saved.size(); done += widths++->size) {
        u8* place = warp.bases[0] + widths->offset + lane * widths->size;
        std::memcpy(saving ? &saved[done] : place, saving ? place : &saved[done], widths->size);
    }
    if (!saving) saved.resize(start);
}

INLINE void pass(u8* to, const u8* from, u32 size) {
    if (size == 8) std::memcpy(to, from, 8);
    else if (size == 4) std::memcpy(to, from, 4);
    else if (size) std::memcpy(to, from, size);
}

void call_declared(Warp& warp, const Instruction& in, u32 lane, s64 number, u8* caller) {
    const Slot* passed = listed(warp, in);
    u64 arguments[8] = {};
    for (u32 i = 0; i < in.count; ++i) std::memcpy(&arguments[i], caller + passed[1 + i].offset, passed[1 + i].size);
    u64 result = call_built_in(warp, in, lane, number, arguments);
    std::memcpy(caller + passed->offset, &result, passed->size);
}

void enter(Warp& warp, const Instruction& in, u32 mask, u32 number) {
    const Launch& launch = *warp.block->launch;
    const Function function = launch.functions[number];
    const Slot *passed = listed(warp, in), *parameters = launch.slots + function.first_slot;
    const u32 count = in.count, site = number_of(warp, in), poison = launch.local_poison;
    for (u32 i = 1; i <= count; ++i)
        if (parameters[i].size != passed[i].size)
            stop(warp, in, __builtin_ctz(mask), Stop::crash, "called a function with other parameters than it has");
    u64 *callers = warp.lanes<u64>(in.operands[1]), *frames = warp.lanes<u64>(function.frame);
    FOR_LANES(lane, mask) {
        Thread& thread = warp.threads[lane];
        u32 frame = (thread.top + 15) & ~15u;
        if (frame + function.frame_size > kMostLocalBytes || thread.calls.size() == kDeepestCall)
            stop(warp, in, lane, Stop::crash, "overflowed its stack");
        bool is_recursive = false;
        u64 running = thread.calls.empty() ? 0 : thread.calls.back().running, own_bit = u64(1) << number % 64;
        if (running & own_bit)
            for (const Call& outer : thread.calls) is_recursive |= outer.function == number;
        if (is_recursive) swap_registers(warp, function, lane, true);
        thread.open_frame(frame, function.frame_size, u8(poison));
        u8 *own = &thread.local[frame], *caller = &thread.local[callers[lane]];
        for (u32 i = 1; i <= count; ++i) pass(own + parameters[i].offset, caller + passed[i].offset, passed[i].size);
        frames[lane] = frame, warp.pc[lane] = function.entry;
        Call& entered = thread.calls.emplace_back();
        entered.running = running | own_bit;
        entered.site = site, entered.function = number, entered.frame = frame, entered.is_recursive = is_recursive;
    }
}

// The operands are the function's address and the caller's frame. `offset` leads to the slots of the result and
// arguments.
void call(Warp& warp, const Instruction& in, u32 mask) {
    bool is_indirect = in.has(Mod::any);
    FOR_LANES(lane, mask) {
        s64 number = warp.get(in.operands[0], lane);
        if (number < 0 && !is_indirect)
            call_declared(warp, in, lane, number, warp.threads[lane].local.data() + warp.get(in.operands[1], lane));
        else if (number <= 0 || number >= warp.block->launch->function_count)
            stop(warp, in, lane, Stop::crash, "called a pointer that is no function's");
        else if (is_indirect) enter(warp, in, 1u << lane, u32(number));
        else return enter(warp, in, mask, u32(number));
    }
}

void leave(Warp& warp, const Instruction&, u32 mask) {
    const Launch& launch = *warp.block->launch;
    const Function function = launch.functions[warp.threads[__builtin_ctz(mask)].calls.back().function];
    const Slot result = launch.slots[function.first_slot];
    FOR_LANES(lane, mask) {
        Thread& thread = warp.threads[lane];
        const Call left = thread.calls.back();
        if (left.is_recursive) swap_registers(warp, function, lane, false);
        if (result.size) {
            const Instruction& site = launch.code[left.site];
            Slot wanted = launch.slots[site.offset];
            u8 *local = thread.local.data(), *caller = local + warp.lanes<u64>(site.operands[1])[lane];
            pass(caller + wanted.offset, local + left.frame + result.offset, std::min(wanted.size, result.size));
        }
        thread.top = left.frame, warp.pc[lane] = left.site + 1;
        thread.calls.pop_back();
    }
}

void trap(Warp& warp, const Instruction& in, u32 mask) {
    stop(warp, in, __builtin_ctz(mask), Stop::crash, "ran into a trap");
}

void read_clock(Warp& warp, const Instruction& in, u32 mask) {
    u64 now = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
    FOR_LANES(lane, mask) warp.set(in.operands[0], lane, now);
}

// The scheduler takes branches itself.
void nothing(Warp&, const Instruction&, u32) {}

const bool provided = provide({
    {"bra", nothing}, {"brx", branch_by_index}, {"exit", exit_lanes}, {"call", call}, {"ret", leave}, {"trap", trap},
    {"clock", read_clock},
});

}  // namespace
