// The state of a launch: its blocks, their warps, and the memory that they may touch.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/card.h"
#include "core/check.h"
#include "core/stacks.h"

constexpr u32 kLargestCluster = 16;
// Sixteen are the kernel's own, and one more serves each warpgroup.
constexpr u32 kNamedBarriers = 16, kBarriers = kNamedBarriers + 8;

// Values that straddle two lines of the host's cache take twice as long.
struct alignas(64) CacheLine {
    CacheLine() {}  // whoever makes it fills it
    u8 bytes[64];
};

// A copy or a wgmma. It is in flight from its start until the wait that covers it.
struct AsyncOperation {
    enum Kind { copy, bulk_copy, product };
    struct Touch {
        Region* region;
        Block* owner;
        u64 offset;
        u8 size, lane;
        Action action;
    };
    struct Move {
        u8* to;
        const u8* from;  // or null, for the bytes that are held
        u8 size, lane, held[16];
    };

    const Instruction* in;  // null for one that stands for an arrival at an mbarrier
    const Warp* warp;
    u64 block;
    Kind kind;
    u32 lanes, group[32];
    u32 bytes;      // that it tells an mbarrier of
    bool has_read;  // its source is free again, though its writes may not be done
    std::vector<Touch> touches;
    std::vector<Move> moves;
};

struct Mbarrier {
    s32 expected, pending, bytes;
    u32 phase;
    std::deque<AsyncOperation> in_flight;
};

struct Warp {
    u8* bases[2];  // of the registers and of the constants
    Block* block;
    Machine* machine;
    u32 number;
    u32 watchers;  // the checks that want to hear of each instruction
    alignas(64) u32 pc[32];
    u32 live, ready;
    u32 yielded;     // ready, but the others go first
    u32 polled;      // have made a strong read and changed no global memory since, so they may be waiting
    u32 collecting;  // wait for the other members of a shuffle, vote or __syncwarp()
    u32 offering;    // came to the latest of those together, whatever their masks
    u32 members[32];
    u64 offered[32];
    u32 arrived[kBarriers], waiting[kBarriers];
    u32 cluster_arrived, cluster_passed, cluster_waiting;
    u32 stuck;  // have found an mbarrier's phase unfinished in this turn
    const Instruction* stuck_at;
    u32 stuck_on;                          // that mbarrier's address
    bool has_waited;                       // for the previous kernel
    u32 registers_held, registers_wanted;  // by each thread, as setmaxnreg counts
    std::vector<AsyncOperation> in_flight;
    u32 committed[3][32];  // groups, by AsyncOperation::Kind
    u32 laps;
    std::vector<CacheLine> registers;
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
    u32 thread(u32 lane) const { return 32 * number + lane; }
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
    const Request* request;
    Cluster* cluster;
    u64 number;
    u32 slot;  // blocks that run at once have different ones, so a check can keep its state by this
    std::vector<Warp> warps;
    std::vector<u8> shared;
    std::unordered_map<u32, Mbarrier> mbarriers;  // by address
    Barrier barriers[kBarriers];
    Barrier last_opened;
    u32 barriers_used;                  // a bit for each
    u32 live_warps;                     // a bit for each
    u32 free_registers;                 // that setmaxnreg has given back, counted for one lane of a warp
    bool read_strongly, polled, wrote;  // in its latest turn
    bool has_waited;                    // some thread that had waited for the previous kernel has met others
    bool knows_cluster;                 // it has learnt that the other blocks of its cluster have started
};

// A launch with no clusters has one for each block.
struct Cluster {
    std::vector<Block> blocks;  // by rank
    u32 idle_turns;             // since an mbarrier last changed
    u32 strong_turns;           // in a row, in which it made a strong read
    bool is_stalled;            // none of its threads could move in its latest turn

    bool holds(u64 block) const {
        for (const Block& member : blocks)
            if (member.number == block) return true;
        return false;
    }
};

// Where the host keeps the bytes of each lane's access.
struct Places {
    enum Shape { same, row, scattered, listed };  // in a row, all 32 lie one after another
    Shape shape;
    u8* start;
    alignas(64) u32 offsets[32];  // from the start; a lane that takes no part repeats the first that does
    u8* list[32];                 // only if they are listed

    u8* operator[](u32 lane) const { return shape == listed ? list[lane] : start + offsets[lane]; }
};

// The accesses that some lanes make to one region by one instruction.
struct Access {
    const Instruction& in;
    u32 mask, size;
    Action action;
    Region& region;
    Block& owner;  // of the memory, if it is shared
    Places& places;
    u64 base;             // the offset in the region of `places.start`
    u32 lowest, highest;  // of the lanes' offsets

    bool is_shared() const { return region.space == Space::shared; }
    u64 offset(u32 lane) const { return base + places.offsets[lane]; }
    u64 address(u32 lane) const { return region.address + offset(lane); }
    u8* place(u32 lane) const { return places.start + places.offsets[lane]; }

    // Has a lane use other bytes than its own.
    void redirect(u32 lane, u8* other) {
        if (places.shape != Places::listed)
            FOR_LANES(each, mask) places.list[each] = place(each);
        places.shape = Places::listed;
        places.list[lane] = other;
    }
};

// A check throws this from `access` to have those lanes try again once they are resumed.
struct Suspend {
    u32 lanes;
    u64 awaited_block;
};

struct Product;

struct Machine {
    Machine(const Request& request, Outcome& outcome, Card& card) : request(request), outcome(outcome), card(card) {}

    const Request& request;
    Outcome& outcome;
    Card& card;
    Checks checks;
    AsyncOperation* starting = nullptr;  // while this is set, accesses belong to it
    bool is_rehearsal = false;
    std::shared_ptr<Product> product;  // the tensor cores' workspace, once one is needed

    std::vector<std::pair<Warp*, Suspend>> suspended;  // all of one block

    void resume() {
        for (auto& [warp, what] : std::exchange(suspended, {})) warp->ready |= what.lanes;
    }
    u32 number_of(const Region& region) const { return u32(&region - request.regions); }
};

template <class Event, class... Arguments> void tell(Warp& warp, Event event, Arguments&&... arguments) {
    warp.machine->checks.tell(event, warp, arguments...);
}

inline u32 rank_of(const Block& block) { return u32(&block - block.cluster->blocks.data()); }
inline u32 number_of(const Warp& warp, const Instruction& in) { return u32(&in - warp.block->request->code); }
inline const Instruction& awaited(const Warp& warp, u32 lane) { return warp.block->request->code[warp.pc[lane] - 1]; }
// An instruction with more operands than fit has them in the slots that its offset leads to.
inline const Slot* listed(const Warp& warp, const Instruction& in) { return warp.block->request->slots + in.offset; }

// Ends a launch, by unwinding.
struct Stopped {};

Event event(const Warp& warp, const Instruction& in, u32 lane, u64 address = 0, Action action = Action::read);
[[noreturn]] void stop(const Warp& warp, const Event& fault, Stop why, const std::string& text);
[[noreturn]] inline void stop(const Warp& warp, const Instruction& in, u32 lane, Stop why, const std::string& text) {
    stop(warp, event(warp, in, lane), why, text);
}

void run_grid(Machine& machine);
// Gives a warp one turn, and tells whether it could use it.
bool run_warp(Warp& warp);
bool time_is_up();

// Returns where the host keeps these bytes of a lane's memory, or stops the launch.
u8* locate(Warp& warp, const Instruction& in, u32 lane, u64 address, u32 size, Action action);
// The same for all lanes of a mask, whose addresses are `base` plus the instruction's offset.
void locate_all(Warp& warp, const Instruction& in, u32 mask, Operand base, u32 size, Action action, Places& places);
// The same for generic addresses that are given.
void locate_each(Warp& warp, const Instruction& in, u32 mask, const u64* addresses, u32 size, Action action,
                 Places& places);
// Returns null unless one buffer or variable holds all of these bytes.
Region* find_region(const Request& request, u64 address, u64 bytes);
// Returns the block that a generic address of shared memory lies in, and makes the address that block's own.
Block& owner_of(Warp& warp, const Instruction& in, u32 lane, u64& address);

inline u8* start_of(const Region& region, Block& owner) {
    return region.space == Space::shared ? owner.shared.data() + u32(region.address)
                                         : reinterpret_cast<u8*>(region.address);
}
// An address in another block of the cluster has 1 + that block's rank in its top byte.
inline u32 in_block(u64 address, u32 rank) { return (rank + 1) << 24 | (address & 0xffffff); }
// Within `span` bytes, the 16-byte pieces of each row of 128 are in an order of that row's own.
inline u64 swizzled(u64 address, u32 span) { return span ? address ^ (address >> 3 & (span - 16)) : address; }
inline u64 in_shared(u64 address) { return kSharedWindow + u32(address); }
inline bool is_global(u64 address) { return address < kSharedWindow; }

// Does a shuffle, a vote or __syncwarp() that all 32 lanes have come to together. Returns false for anything else.
bool collects_at_once(Warp& warp, const Instruction& in);
// These let lanes go on, if those that they waited for have now arrived or exited.
void finish_collectives(Warp& warp);
void finish_barriers(Warp& warp);
void finish_cluster_barrier(Warp& warp);
// Returns true if all 32 lanes are there. If not, these wait, and the handler is called again with all of them.
bool is_whole(Warp& warp, const Instruction& in, u32 mask);
void meet_warpgroup(Warp& warp, const Instruction& in);
void finish_products(Warp& warp, const Instruction& wait);
// Has a warp keep that many registers for each thread, and hands what it gives back to the warps that wait for more.
void give_back_registers(Warp& warp, u32 kept);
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
