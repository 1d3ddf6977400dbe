// Shuffles, votes, matches and reductions. Each completes when every live lane of its mask has reached it.
#include "state.h"

namespace goldenkit {
namespace {

template <class Test> unsigned lanes_where(Thread* lanes, unsigned among, Test test) {
    unsigned found = 0;
    for (unsigned left = among; left; left &= left - 1)
        if (test(lanes[__builtin_ctz(left)])) found |= left & -left;
    return found;
}

int shuffle_source(const Thread& self, int lane) {
    int first = lane & -self.width, last = first + self.width - 1, by = self.lane & 31;
    switch (self.op) {
        case WarpOp::Up: return lane - by >= first ? lane - by : lane;
        case WarpOp::Down: return lane + by <= last ? lane + by : lane;
        case WarpOp::Xor: return (lane ^ by) <= last ? lane ^ by : lane;
        default: return first + (by & (self.width - 1));
    }
}

uint64_t reduction(Thread* lanes, unsigned group, WarpOp op) {
    int64_t total = lanes[__builtin_ctz(group)].value;
    for (unsigned left = group & (group - 1); left; left &= left - 1) {
        int64_t value = lanes[__builtin_ctz(left)].value;
        switch (op) {
            case WarpOp::Add: total += value; break;
            case WarpOp::Min: total = value < total ? value : total; break;
            case WarpOp::Max: total = value > total ? value : total; break;
            case WarpOp::And: total &= value; break;
            case WarpOp::Or: total |= value; break;
            default: total ^= value;
        }
    }
    return total;
}

uint64_t result_for(Thread* lanes, unsigned group, int lane) {
    const Thread& self = lanes[lane];
    auto agreeing = [&] { return lanes_where(lanes, group, [&](Thread& other) { return other.value == self.value; }); };
    auto votes = [&] { return self.value ? agreeing() : group & ~agreeing(); };
    switch (self.op) {
        case WarpOp::Sync: case WarpOp::ActiveMask: return group;
        case WarpOp::Index: case WarpOp::Up: case WarpOp::Down: case WarpOp::Xor: {
            int source = shuffle_source(self, lane);
            if (group >> source & 1) return lanes[source].value;
            if (!launch->absent_read.size) {
                launch->absent_read = access_by_thread(self.caller, source, 1);
                launch->absent_read.thread = self.linear;
            }
            // What a lane that is not taking part gives is undefined, so it is poison.
            return launch->shared_poison * 0x0101010101010101;
        }
        case WarpOp::Ballot: return votes();
        case WarpOp::All: return votes() == group;
        case WarpOp::Any: return votes() != 0;
        case WarpOp::Uniform: return agreeing() == group;
        case WarpOp::MatchAny: return agreeing();
        case WarpOp::MatchAll: return agreeing() == group ? group : 0;
        default: return reduction(lanes, group, self.op);
    }
}

void complete(Thread* lanes, unsigned group) {
    for (unsigned left = group; left; left &= left - 1) {
        int lane = __builtin_ctz(left);
        lanes[lane].result = result_for(lanes, group, lane);
        lanes[lane].state = State::Ready;
    }
}

}  // namespace

bool complete_warp_operations(Thread* lanes, unsigned count) {
    unsigned live = lanes_where(lanes, ~0u >> (32 - count), [](Thread& each) { return each.state != State::Done; });
    unsigned waiting = lanes_where(lanes, live, [](Thread& each) { return each.state == State::AtWarpOp; });
    unsigned asking = lanes_where(lanes, waiting, [](Thread& each) { return each.op == WarpOp::ActiveMask; });
    bool any = false;
    for (unsigned left = waiting & ~asking; left;) {
        const Thread& first = lanes[__builtin_ctz(left)];
        unsigned group = lanes_where(lanes, left, [&](Thread& each) { return each.op == first.op && each.mask == first.mask; });
        if (group == (first.mask & live)) complete(lanes, group), any = true;
        left &= ~group;
    }
    if (any || !asking || lanes_where(lanes, live, [](Thread& each) { return each.state == State::Paused; })) return any;
    // Every lane that can get to an __activemask() is there now. The earliest in the source goes on first.
    uint64_t site = reduction(lanes, asking, WarpOp::Min);
    complete(lanes, lanes_where(lanes, asking, [&](Thread& each) { return each.value == site; }));
    return true;
}

GK_EXPORT unsigned long long gk_warp(WarpOp op, unsigned mask, unsigned long long value, int lane, int width) {
    Thread& self = *thread;
    self.caller = GK_CALLER;
    if (op != WarpOp::ActiveMask && !(mask >> self.linear % 32 & 1))
        stop(Stop::Barrier, access_by_thread(self.caller), "calls a warp operation whose mask 0x%08x leaves out its own lane", mask);
    if (width < 1 || width > 32 || width & (width - 1))
        stop(Stop::Barrier, access_by_thread(self.caller), "shuffles with width %d, which is not a power of two up to 32", width);
    self.op = op, self.mask = mask, self.value = value, self.lane = lane, self.width = width;
    wait_as(State::AtWarpOp);
    return self.result;
}

}  // namespace goldenkit
