// What threads know of each other's accesses. ordering.cpp keeps it up.
#pragma once

#include <array>
#include <unordered_map>

#include "knowledge.h"

enum View {
    kReleasedNear,  // what a flag that the thread raises would tell its own block
    kReleasedFar,   // and what it would tell other blocks
    kSeenNear,      // what flags of its own block have told it
    kSeen,          // what any flag has told it, which is enough for a write or a strong read
    kAcquired,      // the part of that which a plain read may count on, since a fence followed
    kOverheard,     // what flags would have told it, had all scopes been wide enough
    kViews,
};
using Views = std::array<Knowledge, kViews>;

struct WarpAwareness {
    u32 met_warp[32];      // the block's time when it last met each warp, itself included
    u32 met_lane[32][32];  // the same for meetings of only some of its lanes
    u32 last_partial;      // the time of the last of those
    Views common, own[32];
    u32 has_own;           // a bit for each lane
    u32 fenced_at[2][32];  // by kReleasedNear and kReleasedFar: a lane's own accesses before then are released too
    u32 fenced;            // lanes that have ever passed a fence
    u32 listened;          // lanes that have waited for a flag
    u32 locking;           // lanes that have won a compare-and-swap, and not passed a fence since
};

struct BlockAwareness {
    u32 time;     // it counts meetings and fences
    u32 all_met;  // the time when all of its warps last met
    bool has_views, listened;
    Knowledge proxied;                         // what a proxy fence has followed
    std::unordered_map<u64, Knowledge> flags;  // what its threads have released to each other, by word
};
