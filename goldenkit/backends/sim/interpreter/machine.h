// The state of a launch: its blocks, their warps, and the memory that they may touch.
#pragma once

#include <string>
#include <vector>

#include "instruction.h"

#define FOR_LANES(lane, mask) \
    for (u32 left_ = (mask), lane = 0; left_ && (lane = __builtin_ctz(left_), true); left_ &= left_ - 1)

constexpr u32 kAllLanes = ~0u;
// Generic addresses of shared and local memory. No address of the host is this high.
constexpr u64 kSharedWindow = u64(1) << 60, kLocalWindow = u64(2) << 60, kWindowSize = u64(1) << 32;

enum class Stop : u32 { none, out_of_bounds, misaligned, barrier, crash, timeout };
enum class Action : u32 { read, write, atomic };
enum class Order : u32 { forward, reverse, interleaved };

struct Region {
    u64 address, size;  // generic
    u32 first_write;    // 1 + the number of the first instruction that wrote it
};

// A parameter or a result, as an offset into a frame of local memory.
struct Slot { u32 offset, size; };

struct Function {
    u32 entry, frame_size;
    Operand frame;  // the register that holds the frame's address
    u32 first_register, register_bytes;  // each register has a slot too, with its place and width
    u32 first_slot;  // its result, and then its parameters
};

struct Launch {
    const Instruction* code;
    const Function* functions;  // the kernel is the first
    const Slot* slots;
    u8* constants;
    Region* regions;  // in order of address
    u32 function_count, region_count, register_bytes, shared_bytes;
    u32 grid[3], block[3];
    u32 poison, resident_blocks, cooperative;
    Order order;
    // What ended it, if anything did.
    Stop stop;
    Action action;
    u32 instruction, thread;
    u64 block_number, address;
    char text[512];
};

struct Call {
    u32 site, function, frame;
    std::vector<u8> saved;  // the function's registers, if it was already running
};

struct Thread {
    std::vector<u8> local;
    std::vector<Call> calls;
};

struct Block;

struct Warp {
    u8* bases[2];  // of the registers and of the constants
    Block* block;
    u32 number;
    u32 pc[32];
    u32 live, ready;
    u32 yielded;     // ready, but the others go first
    u32 polled;      // have made a strong read and changed nothing since, so they may be waiting
    u32 collecting;  // wait for the other members of a shuffle, vote or __syncwarp()
    u32 members[32];
    u64 offered[32];
    u32 arrived[16], waiting[16];  // at each barrier
    u32 laps;
    std::vector<u64> registers;
    Thread threads[32];

    template <class T> T* lanes(Operand operand) {
        return reinterpret_cast<T*>(bases[operand >> 1 & 1] + (operand & ~3u));
    }
    u64 get(Operand operand, u32 lane) { return operand & kWide ? lanes<u64>(operand)[lane] : lanes<u32>(operand)[lane]; }
    void set(Operand operand, u32 lane, u64 value) {
        if (operand & kWide) lanes<u64>(operand)[lane] = value;
        else lanes<u32>(operand)[lane] = u32(value);
    }
};

struct Barrier {
    u32 warps = 0;  // a bit for each that has arrived
    u32 expected = 0;  // threads, or 0 for all
    u32 votes = 0, ayes = 0;
};

struct Block {
    Launch* launch;
    u64 number;
    std::vector<Warp> warps;
    std::vector<u8> shared;
    Barrier barriers[16];
    u32 live_warps;  // a bit for each
    bool lane_by_lane, spinning;
};

inline u32 number_of(const Warp& warp, const Instruction& in) { return u32(&in - warp.block->launch->code); }

[[noreturn]] void stop(Warp& warp, const Instruction& in, u32 lane, Stop why, const std::string& text = "");
// Returns where the host keeps these bytes of a lane's memory, or stops the launch.
u8* locate(Warp& warp, const Instruction& in, u32 lane, u64 address, u32 size, Action action);
u64 allocate(u64 size, u8 poison);
bool release(u64 address);
// Lets lanes go on, if those that they waited for have now arrived or exited.
void finish_collectives(Warp& warp);
void finish_barriers(Warp& warp);
// Runs a function that PTX only declares, such as vprintf. Those have negative numbers.
u64 call_built_in(Warp& warp, const Instruction& in, u32 lane, s64 function, const u64* arguments);

using LaneFunction = u64 (*)(const Instruction&, u64, u64, u64, u64);

// The handler for any operation on numbers. It takes the two halves of a packed type in turn.
template <LaneFunction compute> void each(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        u64 a = warp.get(in.operands[1], lane), b = warp.get(in.operands[2], lane);
        u64 c = warp.get(in.operands[3], lane), d = warp.get(in.operands[4], lane);
        u64 result = compute(in, a, b, c, d);
        if (in.has(Mod::x2)) result = u16(result) | compute(in, a >> 16, b >> 16, c >> 16, d >> 16) << 16;
        warp.set(in.operands[0], lane, result);
    }
}
