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
void swap_registers(Warp& warp, const Function& function, u32 lane, std::vector<u8>& saved, bool saving) {
    saved.resize(function.register_bytes / 32);
    const Slot* widths = warp.block->launch->slots + function.first_register;
    for (u32 done = 0; done < saved.size(); done += widths++->size) {
        u8* place = warp.bases[0] + widths->offset + lane * widths->size;
        std::memcpy(saving ? &saved[done] : place, saving ? place : &saved[done], widths->size);
    }
}

// The operands are the function's address and the caller's frame. `offset` leads to the slots of the result and
// arguments.
void call(Warp& warp, const Instruction& in, u32 mask) {
    const Launch& launch = *warp.block->launch;
    const Slot* passed = launch.slots + in.offset;
    FOR_LANES(lane, mask) {
        Thread& thread = warp.threads[lane];
        s64 number = warp.get(in.operands[0], lane), caller = warp.get(in.operands[1], lane);
        if (number < 0 && !in.has(Mod::any)) {
            u64 arguments[8] = {};
            for (u32 i = 0; i < in.count; ++i)
                std::memcpy(&arguments[i], &thread.local[caller + passed[1 + i].offset], passed[1 + i].size);
            u64 result = call_built_in(warp, in, lane, number, arguments);
            std::memcpy(thread.local.data() + caller + passed->offset, &result, passed->size);
            continue;
        }
        if (number <= 0 || number >= launch.function_count)
            stop(warp, in, lane, Stop::crash, "called a pointer that is no function's");
        const Function& function = launch.functions[number];
        Call entered{number_of(warp, in), u32(number), u32(thread.local.size() + 15) & ~15u, {}};
        if (entered.frame + function.frame_size > kMostLocalBytes || thread.calls.size() == kDeepestCall)
            stop(warp, in, lane, Stop::crash, "overflowed its stack");
        if (std::any_of(thread.calls.begin(), thread.calls.end(),
                        [&](const Call& outer) { return outer.function == number; }))
            swap_registers(warp, function, lane, entered.saved, true);
        thread.local.resize(entered.frame + function.frame_size, u8(launch.local_poison));
        for (u32 i = 1; i <= in.count; ++i) {
            Slot parameter = launch.slots[function.first_slot + i];
            if (parameter.size != passed[i].size)
                stop(warp, in, lane, Stop::crash, "called a function with other parameters than it has");
            std::memcpy(&thread.local[entered.frame + parameter.offset], &thread.local[caller + passed[i].offset],
                        parameter.size);
        }
        warp.set(function.frame, lane, entered.frame);
        warp.pc[lane] = function.entry;
        thread.calls.push_back(std::move(entered));
    }
}

void leave(Warp& warp, const Instruction&, u32 mask) {
    const Launch& launch = *warp.block->launch;
    FOR_LANES(lane, mask) {
        Thread& thread = warp.threads[lane];
        Call& left = thread.calls.back();
        const Function& function = launch.functions[left.function];
        if (!left.saved.empty()) swap_registers(warp, function, lane, left.saved, false);
        const Instruction& site = launch.code[left.site];
        Slot result = launch.slots[function.first_slot], wanted = launch.slots[site.offset];
        u8* local = thread.local.data();
        std::memcpy(local + warp.get(site.operands[1], lane) + wanted.offset, local + left.frame + result.offset,
                    std::min(wanted.size, result.size));
        thread.local.resize(left.frame);
        warp.pc[lane] = left.site + 1;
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
