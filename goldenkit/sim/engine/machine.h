// The state of a launch: its blocks, their warps, and the memory that they may touch.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "awareness.h"
#include "stacks.h"

constexpr u32 kLargestCluster = 16;

// Values that straddle two lines of the host's cache take twice as long.
struct alignas(64) Line {
    Line() {}  // whoever makes it fills it
    u8 bytes[64];
};

struct Block;
struct Warp;

// A copy or a wgmma between its start and the wait that covers it.
struct Flight {
    enum Kind { kCopy, kBulkCopy, kProduct };
    struct Touch {
        const Region* region;
        Block* owner;
        u64 address;
        u8 size, lane;
        Action action;
    };
    struct Move {
        u8* to;
        const u8* from;  // or null, for the bytes that are held
        u8 size, lane, held[16];
    };

    const Instruction* in;
    Stamp first_lane;
    Kind kind;
    u32 lanes, group[32];
    u32 bytes;  // that it tells an mbarrier of
    std::vector<Touch> touches;
    std::vector<Move> moves;
};

struct Mbarrier {
    s32 expected, pending, bytes;
    u32 phase;
    Knowledge arriving, completed;
    std::deque<Flight> flights;  // one with no instruction stands for an arrival
};

// Sixteen are the kernel's own, and one more serves each warpgroup.
constexpr u32 kNamedBarriers = 16, kBarriers = kNamedBarriers + 8;

struct Warp {
    u8* bases[2];  // of the registers and of the constants
    Block* block;
    u32 number;
    alignas(64) u32 pc[32];
    u32 live, ready;
    u32 yielded;     // ready, but the others go first
    u32 polled;      // have made a strong read and changed nothing since, so they may be waiting
    u32 collecting;  // wait for the other members of a shuffle, vote or __syncwarp()
    u32 members[32];
    u64 offered[32];
    u32 arrived[kBarriers], waiting[kBarriers];
    u32 cluster_arrived, cluster_passed, cluster_waiting;
    u32 stuck;  // have found an mbarrier's phase unfinished in this turn
    const Instruction* stuck_at;
    u32 stuck_on;  // its address
    bool has_waited;  // for the previous kernel
    std::vector<Flight> flights;
    u32 committed[3][32];                     // groups, by Flight::Kind
    std::unordered_map<Operand, std::pair<const Instruction*, u32>>
        accumulating;  // registers, each with its wgmma and group
    u32 laps;
    WarpAwareness aware;
    std::vector<Line> registers;
    Stacks stacks;

    template <class T> T* lanes(Operand operand) {
        return reinterpret_cast<T*>(bases[operand >> 1 & 1] + (operand & ~3u));
    }
    // A result is never a constant, and the host does better the sooner it knows where a store goes.
    template <class T> T* results(Operand operand) { return reinterpret_cast<T*>(bases[0] + (operand & ~kWide)); }
    u32 truths(Operand predicate) { return ~lanes_equal(lanes<u32>(predicate), 0); }
    u64 get(Operand operand, u32 lane) {
        return operand & kWide ? lanes<u64>(operand)[lane] : lanes<u32>(operand)[lane];
    }
    void set(Operand operand, u32 lane, u64 value) {
        if (operand & kWide) lanes<u64>(operand)[lane] = value;
        else lanes<u32>(operand)[lane] = u32(value);
    }
};

struct Barrier {
    u32 warps = 0;     // a bit for each that has arrived
    u32 expected = 0;  // threads, or 0 for all
    u32 votes = 0, ayes = 0;
    const Instruction* sites[2] = {};  // where the first thread arrived, and where one arrived elsewhere
    u32 threads = 0;
};

struct Cluster;

struct Block {
    Launch* launch;
    Cluster* cluster;
    u64 number;
    u32 seat;  // blocks that run at once have different ones
    BlockAwareness aware;
    std::vector<Warp> warps;
    std::vector<u8> shared;
    std::unordered_map<u32, Mbarrier> mbarriers;  // by address
    Barrier barriers[kBarriers];
    Barrier last_opened;
    u32 barriers_used;  // a bit for each
    u32 live_warps;     // likewise
    bool polled, wrote;  // in its latest turn
    bool has_waited;     // some thread that had waited for the previous kernel has met others
    bool has_flights;    // or has had
    bool spoiled;        // the operand of a wgmma was overwritten in flight
};

// A launch with no clusters has one for each block.
struct Cluster {
    std::vector<Block> blocks;  // by rank
    Knowledge arriving, completed;  // at its barrier
    u32 idle_turns;  // since an mbarrier last changed

    bool holds(const Stamp& stamp) const {
        for (const Block& block : blocks)
            if (stamp.block == block.number + 1) return true;
        return false;
    }
};

inline u32 rank_of(const Block& block) { return u32(&block - block.cluster->blocks.data()); }

// The accesses that some lanes make to one region by one instruction.
struct Access {
    const Instruction& in;
    u32 mask, size;
    Action action;
    const Region& region;
    const u64* addresses;  // by lane
    Block& owner;          // of the memory, if it is shared
    bool in_a_row = false;  // all 32 lie one after another

    u64 shift() const { return region.space == Space::shared ? u64(owner.shared.data()) - kSharedWindow : 0; }
    u8* place(u32 lane) const { return reinterpret_cast<u8*>(addresses[lane] + shift()); }
};

inline u32 number_of(const Warp& warp, const Instruction& in) { return u32(&in - warp.block->launch->code); }
inline const Instruction& awaited(const Warp& warp, u32 lane) { return warp.block->launch->code[warp.pc[lane] - 1]; }

// Ends a launch, by unwinding.
struct Stopped {};

Event event(const Warp& warp, const Instruction& in, u32 lane, u64 address = 0, Action action = Action::read);
[[noreturn]] void stop(const Warp& warp, const Event& fault, Stop why, const std::string& text);
[[noreturn]] inline void stop(const Warp& warp, const Instruction& in, u32 lane, Stop why, const std::string& text) {
    stop(warp, event(warp, in, lane), why, text);
}

// Returns where the host keeps these bytes of a lane's memory, or stops the launch.
u8* locate(Warp& warp, const Instruction& in, u32 lane, u64 address, u32 size, Action action);
// The same for all lanes of a mask. Returns true if all 32 lie one after another from places[0], and sets only that.
bool locate_all(Warp& warp, const Instruction& in, u32 mask, Operand base, u32 size, Action action, u8** places);
// The same for generic addresses that are given, with every place set.
void locate_each(Warp& warp, const Instruction& in, u32 mask, u64* addresses, u32 size, Action action, u8** places);
// Returns the block that a generic address of shared memory lies in, and makes the address that block's own.
Block& owner_of(Warp& warp, const Instruction& in, u32 lane, u64& address);
// An address in another block of the cluster has 1 + that block's rank in its top byte.
inline u32 in_block(u64 address, u32 rank) { return (rank + 1) << 24 | (address & 0xffffff); }
// Within `span` bytes, the 16-byte pieces of each row of 128 are in an order of that row's own.
inline u64 swizzled(u64 address, u32 span) { return span ? address ^ (address >> 3 & (span - 16)) : address; }
inline u64 in_shared(u64 address) { return kSharedWindow + u32(address); }
// An instruction with more operands than fit has them in the slots that its offset leads to.
inline const Slot* listed(const Warp& warp, const Instruction& in) { return warp.block->launch->slots + in.offset; }
u64 allocate(u64 size, u8 poison);
bool release(u64 address);
// Does a shuffle, a vote or __syncwarp() that all 32 lanes have come to together. Returns false for anything else.
bool collects_at_once(Warp& warp, const Instruction& in);
// Lets lanes go on, if those that they waited for have now arrived or exited.
void finish_collectives(Warp& warp);
void finish_barriers(Warp& warp);
void finish_cluster_barrier(Cluster& cluster);
// Returns true if all 32 lanes are there. If not, these wait, and the handler is called again with all of them.
bool is_whole(Warp& warp, const Instruction& in, u32 mask);
void meet_warpgroup(Warp& warp, const Instruction& in);
void finish_products(Warp& warp, const Instruction& wait);
// Runs a function that PTX only declares, such as vprintf. Those have negative numbers.
u64 call_built_in(Warp& warp, const Instruction& in, u32 lane, s64 function, const u64* arguments);

using LaneFunction = u64 (*)(const Instruction&, u64, u64, u64, u64);

// The handler for any operation on numbers. It takes the two halves of a packed type in turn.
template <LaneFunction compute> void each(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        u64 a = warp.get(in.operands[1], lane), b = warp.get(in.operands[2], lane);
        u64 c = warp.get(in.operands[3], lane), d = warp.get(in.operands[4], lane);
        u64 result = compute(in, a, b, c, d);
        if (in.has(Mod::x2)) result = u16(result) | compute(in, a >> 16, b >> 16, c >> 16, d >> 16) << 16;
        warp.set(in.operands[0], lane, result);
    }
}
