// A vector clock: for each thread of a grid, the time before which its accesses are known of.
// It is a tree by block, warp and lane whose copies share nodes, so passing it on costs little however large it is.
#pragma once

#include <array>
#include <memory>

#include "core/request.h"

constexpr u32 kInFlight = ~0u;  // the time of an access that has not ended

// Who made an access, and when by its block's clock.
struct Record {
    u32 block;  // 1 + its number, or 0 if there was no access
    u32 time;
    u32 packed;

    u32 thread() const { return packed % 1024; }
    u32 instruction() const { return packed / 1024; }
    bool operator==(const Record& other) const {
        return block == other.block && time == other.time && packed == other.packed;
    }
};

struct OutOfRecords {};

// The bytes that the race detector may still take.
class Budget {
  public:
    explicit Budget(u64 bytes) : left_(bytes) {}

    void spend(u64 bytes) {
        if (bytes > left_) throw OutOfRecords{};
        left_ -= bytes;
    }
    void refund(u64 bytes) { left_ += bytes; }

  private:
    u64 left_;
};

class VectorClock {
  public:
    struct Node;
    struct Forest;

    explicit operator bool() const { return bool(root_); }
    bool covers(const Record& record) const;
    void learn_thread(Forest& forest, u64 block, u32 thread, u32 time) { learn(forest, block << 10 | thread, 0, time); }
    void learn_warp(Forest& forest, u64 block, u32 warp, u32 time) { learn(forest, block << 10 | warp << 5, 5, time); }
    void join(const VectorClock& other) {
        if (other.root_ && other.root_ != root_) merge(other);
    }

  private:
    void learn(Forest& forest, u64 key, u32 lowest_bit, u32 time);
    void merge(const VectorClock& other);

    std::shared_ptr<Node> root_;
};

// What the clocks of one launch share. It must outlive them.
struct VectorClock::Forest {
    explicit Forest(const Request& request);

    struct Join {
        std::shared_ptr<Node> a, b, result;
    };

    Budget budget;
    u32 top_bit = 5;               // the lowest of the five bits of a key that a root goes by
    std::array<Join, 256> recent;  // after a grid's barrier, every block joins the same two trees
};
