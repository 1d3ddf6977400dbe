// The state of the launch in progress. One host thread runs everything, one fiber for each CUDA thread.
#pragma once
#include <vector>

#include "../include/goldenkit/runtime.h"
#include "fiber.h"
#include "launch.h"

#define GK_EXPORT extern "C" __attribute__((visibility("default")))
#define GK_CALLER reinterpret_cast<uint64_t>(__builtin_return_address(0))

namespace goldenkit {

// Above CUDA's 512 KiB of local memory. The odd size spreads the stacks' tops over the cache.
constexpr size_t StackSize = 640 * 1024 + 320;

enum class State {
    Ready,
    AtBarrier,
    AtWarpOp,
    Paused,   // before a contended access, so that other threads get there too
    Stalled,  // spinning, or out of time
    Done,
};

struct Index { unsigned x, y, z; };

struct Thread {
    Context context;
    char* stack;  // null until it first runs
    State state;
    unsigned linear;
    Index index;

    // What it waits at.
    uint64_t caller;
    int site, line;
    const char* file;
    Reduce reduce;
    WarpOp op;
    unsigned mask;
    int lane, width;
    uint64_t value, result;

    uint64_t polled_address;
    unsigned polls;
};

struct Block {
    uint64_t linear;
    Index index;
    std::vector<Thread> threads;
    std::vector<char> saved_shared;
    // Readings of `now`. An access from before one of these is ordered before what follows it.
    uint32_t started, synced, warp_synced[32];
};

extern Launch* launch;
extern Block* block;
extern Thread* thread;  // null outside kernel code
extern uint32_t now;    // advances at each synchronisation
extern int64_t time_left;  // accesses until the running block must give way
extern bool blocks_overlapped;

// scheduler.cpp
void run_grid();
void wait_as(State state);
void forget_threads();
// warp.cpp
bool complete_warp_operations(Thread* lanes, unsigned count);
// memory.cpp
void watch_memory();
void forget_memory();
// faults.cpp
extern volatile bool time_is_up;
[[noreturn]] void stop_for_time(Access where);
Access access_by_thread(uint64_t caller, uint64_t address = 0, uint64_t size = 0, Action action = Action::Read);
[[noreturn, gnu::format(printf, 3, 4)]] void stop(Stop why, Access where, const char* format, ...);

}  // namespace goldenkit
