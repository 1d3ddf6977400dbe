// Starts and completes the work that goes on beside a thread. It moves its data as late as it may, but in reverse
// order at once.
#pragma once

#include "core/machine.h"

// While one of these exists, the warp's accesses belong to the operation.
class AsyncStart {
  public:
    AsyncStart(AsyncOperation& operation, Warp& warp, const Instruction& in, u32 mask, AsyncOperation::Kind kind);
    ~AsyncStart() { machine_.starting = nullptr; }

    // Copies from a place that was located, or from bytes of the engine's own if `is_held`.
    void move(u32 lane, u8* to, const u8* from, u32 size, bool is_held = false);

  private:
    Machine& machine_;
};

// Completes the part of an operation that these lanes began. If `waiter` is a lane, all of it counts as done by that
// lane of `warp`.
void complete(AsyncOperation& operation, u32 lanes, Warp& warp, int waiter = -1);
// Completes all but the newest `kept` groups of a kind. With a negative number, what is in no group yet ends too.
void complete_groups(Warp& warp, AsyncOperation::Kind kind, u32 mask, s64 kept, bool only_reads = false);
// A store that has yet to read its source may find that another block has got the shared memory.
void complete_at_exit(Block& block);
Mbarrier& mbarrier_at(Warp& warp, const Instruction& in, u32 lane, u64 address);
