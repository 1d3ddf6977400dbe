// Tracks which accesses happen before which, under the PTX memory model. It finds no fault itself: the race detector
// and the stale reads ask it.
//
// Each block has a clock that ticks at barriers and fences. Barriers are kept as plain times, which answer almost
// every question. What fences and flags pass on is kept in vector clocks.
#pragma once

#include "checks/vector_clock.h"
#include "core/machine.h"

enum View {
    kReleasedNear,  // what a flag that the thread raises would tell its own block
    kReleasedFar,   // and what it would tell other blocks
    kSeenNear,      // what flags of its own block have told it
    kSeen,          // what any flag has told it, which is enough for a write or a strong read
    kAcquired,      // the part of that which a plain read may count on, since a fence followed
    kAtAnyScope,    // what flags would have told it, had all scopes been wide enough
    kViews,
};
using Views = std::array<VectorClock, kViews>;

struct WarpClocks {
    u32 met_warp[32] = {};      // the block's time when it last met each warp, itself included
    u32 met_lane[32][32] = {};  // the same for meetings of only some of its lanes
    u32 last_partial = 0;       // the time of the last of those
    Views common, own[32];
    u32 has_own = 0;            // a bit for each lane
    u32 fenced_at[2][32] = {};  // by kReleasedNear and kReleasedFar: a lane's own accesses before then are released too
    u32 fenced = 0;             // lanes that have ever passed a fence
    u32 listened = 0;           // lanes that have waited for a flag
    u32 locking = 0;            // lanes that have won a compare-and-swap, and not passed a fence since

    // The quick test, by program order and barriers alone. `past` is of the same block.
    bool has_met(u32 warp, u32 lane, const Record& past) const {
        if (past.time < met_warp[past.thread() / 32]) return true;
        if (past.thread() / 32 != warp) return false;
        if (past.thread() % 32 == lane && past.time != kInFlight) return true;
        return past.time < last_partial && past.time < met_lane[lane][past.thread() % 32];
    }
    bool knows(u32 lane, View view, const Record& past) const {
        return common[view].covers(past) || own[lane][view].covers(past);
    }
};

struct BlockClocks {
    u32 time = 0;     // it counts meetings and fences, and runs on from one block of a slot to the next
    u32 all_met = 0;  // the time when all of its warps last met
    bool has_views = false, listened = false;
    std::unordered_map<u64, VectorClock> flags;  // what its threads have released to each other, by word
    std::vector<WarpClocks> warps;
};

class HappensBefore final : public Check {
  public:
    explicit HappensBefore(Machine& machine) : request_(machine.request), forest_(machine.request) {}

    BlockClocks& of(const Block& block) { return *blocks_[block.slot]; }
    WarpClocks& of(const Warp& warp) { return of(*warp.block).warps[warp.number]; }
    Budget& budget() { return forest_.budget; }

    Record now(const Warp& warp, const Instruction& in, u32 lane) {
        return {u32(warp.block->number) + 1, of(*warp.block).time, 1024 * number_of(warp, in) + warp.thread(lane)};
    }
    // Whether a fence of its own thread followed `past`. All fences have one order, which a strong read must respect.
    bool was_fenced(const Record& past) const { return before_fences_.covers(past); }
    // Whether a read by the asynchronous proxy may miss a store, for want of a proxy fence.
    bool lacks_proxy_fence(const Access& access, const Record& written) const;

    void block_starts(Block&) override;
    bool hears(AccessKind kind) const override { return kind.is_strong; }
    void access(Warp&, Access&) override;
    void atomic_done(Warp&, const Instruction&, u32 mask, const Places&, u32 size, u32 changed) override;
    void lanes_meet(Warp&, u32 lanes) override;
    void warps_meet(Block&, u32 warps) override;
    void lanes_exchange(Warp&, u32 lanes) override;
    void fence(Warp&, const Instruction&, u32 mask) override;
    void barrier_resets(const void* barrier) override { barriers_.erase(barrier); }
    void barrier_arrives(const void* barrier, Warp&, const Instruction&, u32 mask) override;
    void barrier_hears_of_copy(const void* barrier, Warp&, u32 lane) override;
    void barrier_completes(const void* barrier) override { barriers_[barrier].completed = barriers_[barrier].arriving; }
    void barrier_passes(const void* barrier, Warp&, u32 mask) override;

  private:
    struct Flag {
        VectorClock far, at_any_scope;
    };
    struct BarrierClocks {
        VectorClock arriving, completed;
    };

    template <class Map> auto& entry(Map& map, u64 word);
    void add_own_accesses(VectorClock& target, const Warp&, u32 lane, View level);
    void add_released(VectorClock& target, const Warp&, u32 lane, View level);
    void add_met_warps(VectorClock& target, const Warp&);
    void add_met_lanes(VectorClock& target, const Warp&, u32 lane);
    void add_known(VectorClock& target, const Warp&, u32 mask);
    void pool(Views& pooled, const Warp&, u32 lanes);
    void acquire(const Warp&, const Instruction&, u32 mask);
    void release(const Warp&, const Instruction&, u32 mask);
    void observe(const Warp&, const Instruction&, u32 lane, const u8* place, u32 size);
    void publish(const Warp&, const Instruction&, u32 lane, const u8* place, u32 size);

    const Request& request_;
    VectorClock::Forest forest_;
    std::vector<std::unique_ptr<BlockClocks>> blocks_;  // by slot
    std::unordered_map<u64, Flag> flags_;               // by word of global memory
    std::unordered_map<const void*, BarrierClocks> barriers_;
    VectorClock before_fences_, before_proxy_fences_;
};
