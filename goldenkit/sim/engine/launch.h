// What Python asks of one launch, and what it gets back. abi.py mirrors these structs.
#pragma once

#include "instruction.h"

// Generic addresses of shared and local memory. No address of the host is this high.
constexpr u64 kSharedWindow = u64(1) << 60, kLocalWindow = u64(2) << 60, kWindowSize = u64(1) << 32;
constexpr u32 kMostConflicts = 128, kMostCallers = 4;

enum class Stop : u32 { none, out_of_bounds, misaligned, bad_index, barrier, crash, timeout, out_of_steps };
enum class Action : u32 { read, write, atomic };
enum class Order : u32 { forward, reverse, interleaved };
enum class Space : u32 { global, input, constant, parameter, shared };

struct Region {
    u64 address, size;  // generic
    Space space;
    u32 first_write;  // 1 + the number of the first instruction that wrote it
    u8* marks;        // if not null, each byte of it gets a bit for each Action
    u8* earlier;  // for a dependent launch: what it held before the previous kernel wrote it
};

// A parameter or a result, as an offset into a frame of local memory.
struct Slot {
    u32 offset, size;
};

struct Function {
    u32 entry, frame_size;
    Operand frame;                       // the register that holds the frame's address
    u32 first_register, register_bytes;  // each register has a slot too, with its place and width
    u32 first_slot;                      // its result, and then its parameters
};

// Something that one thread did.
struct Event {
    u64 block, address;
    u32 thread, instruction;
    Action action;
    u32 happened;
    u32 callers[kMostCallers];  // 1 + the numbers of the calls that led there, innermost first
};

// What keeps two accesses from being ordered.
enum class Gap : u32 {
    none,           // they are those of a flag, which is meant to be raced for
    everything,
    writers_fence,  // the later thread has waited for a flag, which told it nothing
    readers_fence,
    locks_fence,    // the same after taking a lock, for an access that a GPU gets right without it
    scope,
    wait,         // the earlier one is a copy or a wgmma that is still in flight
    proxy_fence,  // the later one is such, and the earlier a plain store
};

struct Conflict {
    Event earlier, later;
    Gap gap;
};

enum class Arithmetic : u32 { none, add, sub, mul, mad, shl, cvt };

// What one instruction did in a launch.
struct Tally {
    Arithmetic watched;  // Python sets these two, for a step on the way to an index
    u32 is_signed;
    u64 reached, active;  // lanes that came to it, and those that its guard let through
    double peak;          // the largest size of its exact result
    Event wrap;
};

struct Launch {
    Instruction* code;
    const Function* functions;  // the kernel is the first
    const Slot* slots;
    u8* constants;
    Region* regions;  // in order of address
    u32 function_count, region_count, register_bytes, constant_bytes, shared_bytes;
    u32 grid[3], block[3], cluster[3];
    u32 poison, local_poison, resident_blocks, cooperative;
    Order order;
    u32 unoptimised;   // so local arrays that would be registers need no alignment
    u32 lane_by_lane;  // one lane of a warp runs as far as it can before the next
    u64 leaders[2];    // blocks that start first and run side by side, unless they are the same
    u64 stamp_budget;  // bytes; 0 if nobody asks where threads meet
    u64 most_steps;    // instructions of a warp
    Tally* tallies;    // one for each instruction, or null
    u64 chosen[8];     // if there are any, only these blocks run, and their stores to global memory are dropped
    u32 chosen_count;
    u32 waits_in_clusters;
    u32 staling;  // reads marked `stale` see the oldest value that they may

    u64 steps;
    Stop stop;
    u32 conflict_count, atomics_met, out_of_stamps;
    Event fault, unset_shared, unset_local, absent_lane, unnamed_lane, early_read, unwaited_store;
    Conflict conflicts[kMostConflicts];
    char text[512];
};
