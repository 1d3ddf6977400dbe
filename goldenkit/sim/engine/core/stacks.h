// The local memory and the calls of a warp's threads. They lie side by side, since lanes mostly call together.
#pragma once

#include <vector>

#include "core/masks.h"

// The calls that lanes have made at one depth.
struct Calls {
    u32 site[32], function[32], frame[32];
    u32 recursive;  // the lanes in which that function was running already
};

class Stacks {
  public:
    u32 top[32] = {};           // the bytes of local memory that are in use
    u32 depth[32] = {};         // of calls
    u32 gpu_bytes[32] = {};     // that the calls would take of a GPU's stack
    std::vector<Calls> calls;   // by depth
    std::vector<u32> running;   // for each function, the lanes that are within a call of it
    std::vector<u8> saved[32];  // the registers of functions that were called again while they ran

    u64 stride() const { return stride_; }
    u8* local(u32 lane) { return bytes_.data() + lane * stride_; }

    void reset(u32 function_count) {
        running.assign(function_count, 0);
        for (u32 lane = 0; lane < 32; ++lane) depth[lane] = gpu_bytes[lane] = 0, saved[lane].clear();
    }

    // Any pointer to local memory may be stale afterwards.
    void open_frames(u32 mask, u32 start, u32 size, u8 poison) {
        if (start + size + 16 > stride_) grow(start + size + 16);
        assign_lanes(top, mask, start + size);
        // Most frames are too small for a call of memset to pay.
        for (u32 at = start; at < start + size; at += 16)
            for_lanes(mask, [=, first = local(0) + at, step = stride_](u32 lane) {
                std::memset(first + lane * step, poison, 16);
            });
    }

  private:
    void grow(u64 needed) {
        // With an odd number of the host's cache lines, the lanes do not evict each other.
        u64 wider = (needed + needed / 2) / 128 * 128 + 192;
        std::vector<u8> moved(32 * wider);
        for (u32 lane = 0; stride_ && lane < 32; ++lane) std::memcpy(&moved[lane * wider], local(lane), stride_);
        bytes_.swap(moved), stride_ = wider;
    }

    std::vector<u8> bytes_;
    u64 stride_ = 0;
};
