// What Python asks of one launch, and what it gets back. abi.py mirrors these types, and the build checks that it does.
#pragma once

#include "core/instruction.h"

// Generic addresses of shared and local memory. No address of the host is this high.
constexpr u64 kSharedWindow = u64(1) << 60, kLocalWindow = u64(2) << 60;
constexpr u32 kMostCallers = 4;

// Why a launch ended early.
enum class Stop : u32 {
    none,
    out_of_bounds,
    misaligned,
    misaligned_stride,
    bad_index,
    barrier,
    crash,
    race,
    unwritten,  // a thread waited on, or counted in, memory that nothing had written
    timeout,
    out_of_steps,
    out_of_seconds,
    out_of_records,  // the race detector's memory is used up
};
enum class Action : u32 { read, write, atomic };
enum class Order : u32 { forward, reverse, interleaved };
enum class Space : u32 { global, input, constant, parameter, shared };

// A buffer or a variable.
struct Region {
    u64 address, size;  // the address is a generic one
    Space space;
    u32 poison;        // the 16 bits that repeat wherever nothing has written
    u32 poison_unit;   // the fewest bytes of poison that count as unwritten, or 0 if it has none
    u32 tracks_reads;  // the race detector records its reads from the start
    u32 in_use;        // the previous kernel may still be using it, since this launch is a dependent one
    // The engine sets these three. Each is 1 + the number of the first instruction that did so.
    u32 first_read, first_write, first_float_atomic;
    u8* marks;    // if not null, each byte of it gets a bit for each Action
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
    u32 stack_bytes;                     // that a call of it takes on a GPU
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
    none,  // they are those of a flag, which is meant to be raced for
    everything,
    writers_fence,  // the later thread has waited for a flag, which told it nothing
    readers_fence,
    locks_fence,  // the same after taking a lock, for an access that a GPU gets right without it
    scope,
    wait,         // the earlier one is a copy or a wgmma that is still in flight
    proxy_fence,  // the later one is such, and the earlier a plain store
    wgmma_fence,  // the later one is a wgmma, whose registers were set with no wgmma.fence since
};

// Two accesses that nothing orders. It stands for all such pairs between two places in the source.
struct Conflict {
    Event earlier, later;
    Event other_earlier, other_later;  // a pair from later in the launch, in case the first is harmless by chance
    Gap gap;
    u32 readers[32];  // a bit for each thread of a block that made the read of some pair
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

struct Request {
    // The program and its memory.
    const Instruction* code;
    const Function* functions;  // the kernel is the first
    const Slot* slots;
    const u8* constants;
    Region* regions;  // in order of address, so those of shared memory come last
    u32 function_count, region_count, register_bytes, constant_bytes, shared_bytes;
    u32 waits_in_clusters, uses_heap;
    u32 has_listeners;  // some strong read, or some atomic whose result is used
    u32 unoptimised;    // so local arrays that would be registers need no alignment
    u32 by_triton;      // whose users cannot add the proxy fence that it leaves out after cp.async

    // The launch and the card.
    u32 grid[3], block[3], cluster[3];
    u32 resident_blocks, cooperative;
    u32 registers;  // of each thread, if setmaxnreg is in force
    u32 stack_limit;
    u64 heap_limit;
    u32 poison, local_poison;  // bytes

    // The schedule.
    Order order;
    u32 lane_by_lane;  // one lane of a warp runs as far as it can before the next
    u64 chosen[8];     // if there are any, only these blocks run, and their stores to global memory are dropped
    u32 chosen_count;
    u64 sample_steps;  // if not 0, the last block runs, then the first, and as many others as fit in these steps
    u64 most_steps;    // a step is one instruction of one warp
    double seconds;    // if not 0, the launch stops once it has taken them, or surely will

    // The checks.
    u64 record_budget;  // bytes for the race detector; 0 turns it off
    u32 finds_unwritten;
    u32 is_dependent, only_prologue;
    u32 has_marks;        // some region has
    u32 staling;          // reads marked `stale` see the oldest value that they may
    Event held, awaited;  // if they have `happened`, the first access is held back until the second is made
    u32 garbled[32];      // a bit for each thread whose reads that are marked `garbled` give a wrong value
    Tally* tallies;       // one for each instruction, or null
};

struct Outcome {
    Stop stop;
    Event fault;
    char text[512];
    u64 steps, blocks_ended;
    double idle_seconds;  // since a block last ended, if the seconds ran out
    u64 atomics_digest;   // of the values that each thread's atomics returned
    u32 atomics_met, shared_atomics_met, used_heap;
    Event unset_shared, unset_local, unwritten_read, absent_lane, unnamed_lane, early_read, early_write, unwaited_store;
    // These last until the next launch.
    const Conflict* conflicts;
    const char* printed;
    u64 conflict_count, printed_size;
};
