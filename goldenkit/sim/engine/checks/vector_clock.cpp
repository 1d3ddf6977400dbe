#include "checks/vector_clock.h"

#include <algorithm>
#include <vector>

using Link = std::shared_ptr<VectorClock::Node>;

struct VectorClock::Node {
    static constexpr u64 kBytes = 700;

    explicit Node(Forest& forest) : forest(forest) { forest.budget.spend(kBytes); }
    Node(const Node& other) : forest(other.forest), times(other.times), children(other.children) {
        forest.budget.spend(kBytes);
    }
    ~Node() { forest.budget.refund(kBytes); }

    Forest& forest;
    std::array<u32, 32> times{};  // each holds for all threads below it
    std::vector<Link> children;   // none, or 32
};

namespace {

Link joined(const Link& a, const Link& b) {
    if (!a || !b || a == b) return a ? a : b;
    auto& memo = a->forest.recent[(u64(a.get()) * 31 + u64(b.get())) * 0x9e3779b97f4a7c15 >> 56];
    if (memo.a == a && memo.b == b) return memo.result;
    Link both = std::make_shared<VectorClock::Node>(a->children.empty() ? *b : *a);
    for (u32 i = 0; i < 32; ++i) both->times[i] = std::max(a->times[i], b->times[i]);
    for (u32 i = 0; i < std::min(a->children.size(), b->children.size()); ++i)
        if (b->children[i]) both->children[i] = joined(a->children[i], b->children[i]);
    auto equals = [&](const Link& one) { return one->times == both->times && one->children == both->children; };
    Link result = equals(b) ? b : equals(a) ? a : both;
    memo = {a, b, result};
    return result;
}

}  // namespace

VectorClock::Forest::Forest(const Request& request) : budget(request.record_budget) {
    for (u64 last = u64(request.grid[0]) * request.grid[1] * request.grid[2] - 1; last; last >>= 5) top_bit += 5;
}

bool VectorClock::covers(const Record& record) const {
    if (!root_) return false;
    u64 key = u64(record.block - 1) << 10 | record.thread();
    u32 bit = root_->forest.top_bit;
    for (const Node* node = root_.get(); node; bit -= 5) {
        if (record.time < node->times[key >> bit & 31]) return true;
        node = node->children.empty() ? nullptr : node->children[key >> bit & 31].get();
    }
    return false;
}

void VectorClock::learn(Forest& forest, u64 key, u32 lowest_bit, u32 time) {
    if (!time) return;
    Link* link = &root_;
    for (u32 bit = forest.top_bit;; bit -= 5) {
        if (*link && (*link)->times[key >> bit & 31] >= time) return;
        if (link->use_count() != 1) *link = *link ? std::make_shared<Node>(**link) : std::make_shared<Node>(forest);
        if (bit == lowest_bit) break;
        (*link)->children.resize(32);
        link = &(*link)->children[key >> bit & 31];
    }
    (*link)->times[key >> lowest_bit & 31] = time;
}

void VectorClock::merge(const VectorClock& other) { root_ = joined(root_, other.root_); }
