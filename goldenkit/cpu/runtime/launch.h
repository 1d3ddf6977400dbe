// What Python passes to gk_launch and gets back. abi.py mirrors these structs field for field.
#pragma once
#include <stdint.h>

namespace goldenkit {

enum class Space : uint64_t { Constant, Input, Global, Shared };
enum class Order : uint64_t { Forward, Reverse, Interleaved };
enum class Action : uint64_t { Read, Write, Atomic };
enum class Stop : uint64_t { None, OutOfBounds, Misaligned, BadIndex, Barrier, Crash, Unsupported, Timeout, LaunchBounds };

// Memory that the kernel may touch. All else is out of bounds.
struct Region {
    uint64_t begin, size;
    Space space;
    uint64_t first_write;  // out: for an input, the code offset of the first store to it
};

struct Access {
    uint64_t code;  // the instruction's offset in the module
    uint64_t address, size;
    Action action;
    uint64_t block, thread;  // linear indices
};

// Two threads touched one place, one of them writing, with no barrier between.
struct Conflict { Access earlier, later; };

constexpr unsigned MostConflicts = 256;

struct Launch {
    void (*entry)(void**);
    void** arguments;
    uint64_t module_begin, module_end;
    uint32_t grid[3], block[3];
    Region* regions;
    uint64_t region_count;
    uint64_t shared_poison;
    uint64_t flush_subnormals;
    Order order;
    // For Order::Interleaved: the instructions before which threads switch, and two blocks to start first.
    const uint64_t* contended;
    uint64_t contended_count;
    uint64_t lead_blocks[2];

    Stop stop;
    Access fault;
    char text[1024];
    Access unset_read;  // the first read of shared memory that the block had not written; size 0 if none
    Access absent_read;  // the first shuffle from a lane that took no part, which is its address; size 0 if none
    uint64_t conflict_count;
    Conflict conflicts[MostConflicts];
};

}  // namespace goldenkit
