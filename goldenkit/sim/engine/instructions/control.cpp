// Calls, exits and tables of branches. The scheduler has already pointed each lane at the next instruction.
#include <algorithm>
#include <chrono>

#include "core/machine.h"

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
    if (!warp.live && warp.registers_held) give_back_registers(warp, 0);
    finish_collectives(warp);
    finish_barriers(warp);
    if (warp.block->request->waits_in_clusters) finish_cluster_barrier(warp);
}

// Saves or restores one lane's part of a function's registers.
void swap_registers(Warp& warp, const Function& function, u32 lane, bool saving) {
    std::vector<u8>& saved = warp.stacks.saved[lane];
    size_t start = saving ? saved.size() : saved.size() - function.register_bytes / 32;
    saved.resize(start + function.register_bytes / 32);
    const Slot* widths = warp.block->request->slots + function.first_register;
    for (size_t done = start; done < saved.size(); done += widths++->size) {
        u8* place = warp.bases[0] + widths->offset + lane * widths->size;
        std::memcpy(saving ? &saved[done] : place, saving ? place : &saved[done], widths->size);
    }
    if (!saving) saved.resize(start);
}

// Copies a parameter or a result from one offset in each lane's local memory to another.
void pass(Stacks& stacks, u32 mask, u32 to, u32 from, u32 size) {
    auto copy = [=, first = stacks.local(0), stride = stacks.stride()](u32 bytes) __attribute__((always_inline)) {
        for_lanes(mask, [=](u32 lane) {
            u8* local = first + lane * stride;
            std::memcpy(local + to, local + from, bytes);
        });
    };
    if (size == 8) copy(8);
    else if (size == 4) copy(4);
    else if (size == 1) copy(1);
    else if (size) copy(size);
}

// Returns those of the lanes that agree with the first of them in each of these.
template <class... Values> INLINE u32 like_the_first(u32 mask, Values... values) {
    return (mask & ... & lanes_equal(values, values[__builtin_ctz(mask)]));
}

void call_declared(Warp& warp, const Instruction& in, u32 lane, s64 number, u8* caller) {
    const Slot* passed = listed(warp, in);
    u64 arguments[8] = {};
    for (u32 i = 0; i < in.count; ++i) std::memcpy(&arguments[i], caller + passed[1 + i].offset, passed[1 + i].size);
    u64 result = call_built_in(warp, in, lane, number, arguments);
    std::memcpy(caller + passed->offset, &result, passed->size);
}

void enter(Warp& warp, const Instruction& in, u32 mask, u32 number) {
    const Request& request = *warp.block->request;
    const Function function = request.functions[number];
    const Slot *passed = listed(warp, in), *parameters = request.slots + function.first_slot;
    for (u32 i = 1; i <= in.count; ++i)
        if (parameters[i].size != passed[i].size)
            stop(warp, in, __builtin_ctz(mask), Stop::crash, "called a function with other parameters than it has");
    Stacks& stacks = warp.stacks;
    for (u32 alike; mask; mask &= ~alike) {
        alike = like_the_first(mask, stacks.top, stacks.depth);
        const u32 first = __builtin_ctz(alike), depth = stacks.depth[first], frame = (stacks.top[first] + 15) & ~15u;
        const u32 caller = u32(warp.get(in.operands[1], first)), recursive = stacks.running[number] & alike;
        if (frame + function.frame_size > kMostLocalBytes || depth == kDeepestCall)
            stop(warp, in, first, Stop::crash, "overflowed its stack");
        FOR_LANES(lane, function.stack_bytes ? alike : 0) {
            stacks.gpu_bytes[lane] += function.stack_bytes;
            if (recursive >> lane & 1 && stacks.gpu_bytes[lane] > request.stack_limit)
                stop(warp, in, lane, Stop::crash,
                     "overflowed its stack of " + std::to_string(request.stack_limit) + " bytes, " +
                         std::to_string(depth + 1) + " calls deep. cudaLimitStackSize can raise that");
        }
        FOR_LANES(lane, recursive) swap_registers(warp, function, lane, true);
        stacks.open_frames(alike, frame, function.frame_size, u8(request.local_poison));
        for (u32 i = 1; i <= in.count; ++i)
            pass(stacks, alike, frame + parameters[i].offset, caller + passed[i].offset, passed[i].size);
        Calls& calls = depth < stacks.calls.size() ? stacks.calls[depth] : stacks.calls.emplace_back();
        assign_lanes(calls.site, alike, number_of(warp, in));
        assign_lanes(calls.function, alike, number);
        assign_lanes(calls.frame, alike, frame);
        calls.recursive = (calls.recursive & ~alike) | recursive, stacks.running[number] |= alike;
        assign_lanes(stacks.depth, alike, depth + 1);
        assign_lanes(warp.lanes<u64>(function.frame), alike, u64(frame));
        assign_lanes(warp.pc, alike, function.entry);
    }
}

// The operands are the function's address and the caller's frame. `offset` leads to the slots of the result and
// arguments.
void call(Warp& warp, const Instruction& in, u32 mask) {
    bool is_indirect = in.has(Mod::indirect);
    FOR_LANES(lane, mask) {
        s64 number = warp.get(in.operands[0], lane);
        if (number < 0 && !is_indirect)
            call_declared(warp, in, lane, number, warp.stacks.local(lane) + warp.get(in.operands[1], lane));
        else if (number <= 0 || number >= warp.block->request->function_count)
            stop(warp, in, lane, Stop::crash, "called a pointer that is no function's");
        else if (is_indirect) enter(warp, in, 1u << lane, u32(number));
        else return enter(warp, in, mask, u32(number));
    }
}

void leave(Warp& warp, const Instruction&, u32 mask) {
    const Request& request = *warp.block->request;
    Stacks& stacks = warp.stacks;
    for (u32 alike; mask; mask &= ~alike) {
        const u32 first = __builtin_ctz(mask), depth = stacks.depth[first] - 1;
        const Calls& calls = stacks.calls[depth];
        alike = like_the_first(mask, stacks.depth, calls.site, calls.frame);
        const u32 number = calls.function[first], frame = calls.frame[first], site = calls.site[first];
        const Function& function = request.functions[number];
        FOR_LANES(lane, calls.recursive & alike) swap_registers(warp, function, lane, false);
        const Slot result = request.slots[function.first_slot], wanted = *listed(warp, request.code[site]);
        const u32 caller = u32(warp.get(request.code[site].operands[1], first));
        pass(stacks, alike, caller + wanted.offset, frame + result.offset, std::min(wanted.size, result.size));
        FOR_LANES(lane, function.stack_bytes ? alike : 0) stacks.gpu_bytes[lane] -= function.stack_bytes;
        stacks.running[number] &= ~(alike & ~calls.recursive);
        assign_lanes(stacks.top, alike, frame);
        assign_lanes(stacks.depth, alike, depth);
        assign_lanes(warp.pc, alike, site + 1);
    }
}

void trap(Warp& warp, const Instruction& in, u32 mask) {
    stop(warp, in, __builtin_ctz(mask), Stop::crash, "ran into a trap");
}

void read_clock(Warp& warp, const Instruction& in, u32 mask) {
    u64 now = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
    FOR_LANES(lane, mask) warp.set(in.operands[0], lane, now);
}

void wait_for_previous_kernel(Warp& warp, const Instruction&, u32) { warp.has_waited = true; }

// Its raw operand is the new count. A warp that wants more than its block has free waits for them.
void set_registers(Warp& warp, const Instruction& in, u32 mask) {
    const u32 wanted = in.operands[0];
    if (!warp.registers_held || !is_whole(warp, in, mask)) return;
    if (in.has(Mod::inc) ? wanted < warp.registers_held : wanted > warp.registers_held)
        stop(warp, in, 0, Stop::crash,
             "asked setmaxnreg to go the wrong way, from " + std::to_string(warp.registers_held) + " registers to " +
                 std::to_string(wanted));
    if (in.has(Mod::inc)) {
        warp.registers_wanted = wanted;
        warp.ready = 0;
    }
    give_back_registers(warp, std::min(wanted, warp.registers_held));
}

// The scheduler takes branches itself.
void nothing(Warp&, const Instruction&, u32) {}

}  // namespace

extern const Handlers kControl = {
    {"bra", nothing, nullptr, Flow::branch},
    steering("brx", branch_by_index),
    steering("exit", exit_lanes),
    steering("call", call),
    steering("ret", leave),
    steering("setmaxnreg", set_registers),
    {"griddepcontrol", wait_for_previous_kernel},
    {"trap", trap},
    {"clock", read_clock},
};

void give_back_registers(Warp& giver, u32 kept) {
    Block& block = *giver.block;
    block.free_registers += std::exchange(giver.registers_held, kept) - kept;
    for (Warp& warp : block.warps) {
        if (!warp.registers_wanted || warp.registers_wanted - warp.registers_held > block.free_registers) continue;
        block.free_registers -= warp.registers_wanted - warp.registers_held;
        warp.registers_held = std::exchange(warp.registers_wanted, 0);
        warp.ready = warp.live;
    }
}
