// The conflicts of a launch. They are only recorded: replays show whether one changes the result.
#pragma once

#include <unordered_set>

#include "checks/happens_before.h"

class Conflicts {
  public:
    explicit Conflicts(std::vector<Conflict>& list) : list_(list) {}

    // Keeps one for each pair of places in the source, each gap, and each distance: within a warp, a block or the grid.
    void add(Warp& warp, const Instruction& in, u32 lane, Action action, u64 address, const Record& past,
             Action past_action, Gap gap);

    std::unordered_set<u64> spoilt_blocks;  // in which a factor of a wgmma was overwritten in flight, under stale reads

  private:
    struct Seen {
        u64 index, count;
    };

    std::vector<Conflict>& list_;
    std::unordered_map<u64, Seen> seen_;
    u64 latest_key_ = 0;
    Seen* latest_ = nullptr;
};
