// Starts and ends the work that goes on beside a thread. It moves its data as late as it may, but in reverse order at
// once.
#pragma once

#include "machine.h"

// While this is set, accesses belong to it, and are unordered with everything until it lands.
extern Flight* launching;

class TakeOff {
  public:
    TakeOff(Flight& flight, Warp& warp, const Instruction& in, u32 mask, Flight::Kind kind);
    ~TakeOff() { launching = nullptr; }

    // Copies from a place that was located, or from bytes of the engine's own if `is_held`.
    void move(u32 lane, u8* to, const u8* from, u32 size, bool is_held = false);

  private:
    const Launch& launch_;
};

// Ends the part of a flight that these lanes began. If `waiter` is a lane, all of it counts as done by that lane of
// `warp`.
void land(Flight& flight, u32 lanes, Warp& warp, int waiter = -1);
// Ends all but the newest `kept` groups of a kind. With a negative number, what is in no group yet ends too.
void land_groups(Warp& warp, Flight::Kind kind, u32 mask, s64 kept);
// A store that is still in flight may find that another block has got the shared memory.
void land_at_exit(Block& block);
Mbarrier& mbarrier_at(Warp& warp, const Instruction& in, u32 lane, u64 address);
