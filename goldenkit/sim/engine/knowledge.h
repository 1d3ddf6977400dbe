// A vector clock: for each thread of a grid, the time before which its accesses are known of.
// It is a tree by block, warp and lane whose copies share nodes, so passing it on costs little however large it is.
#pragma once

#include <memory>

#include "launch.h"

constexpr u32 kInFlight = ~0u;  // the time of an access that has not ended

// Who made an access, and when by its block's clock.
struct Stamp {
    u32 block;  // 1 + its number, or 0 if there was no access
    u32 time;
    u32 packed;

    u32 thread() const { return packed % 1024; }
    u32 instruction() const { return packed / 1024; }
};

class Knowledge {
  public:
    struct Node;

    explicit operator bool() const { return bool(root_); }
    bool covers(const Stamp& stamp) const;
    void learn_thread(u64 block, u32 thread, u32 time) { learn(block << 10 | thread, 0, time); }
    void learn_warp(u64 block, u32 warp, u32 time) { learn(block << 10 | warp << 5, 5, time); }
    void join(const Knowledge& other) {
        if (other.root_ && other.root_ != root_) merge(other);
    }

  private:
    void learn(u64 key, u32 lowest_bit, u32 time);
    void merge(const Knowledge& other);

    std::shared_ptr<Node> root_;
};

// The race detector's memory is bounded. Past the bound this returns false, and the detector is switched off.
bool spend(u64 bytes);
void refund(u64 bytes);
void start_accounts(Launch& launch);
void close_accounts();
