#include "knowledge.h"

#include <algorithm>
#include <array>
#include <vector>

using Link = std::shared_ptr<Knowledge::Node>;

namespace {

Launch* payer;
s64 bytes_left;
u32 top_bit;  // the lowest of the five bits of a key that the root goes by

struct Charge {
    static constexpr u64 kBytes = 700;
    Charge() { spend(kBytes); }
    Charge(const Charge&) : Charge() {}
    ~Charge() { refund(kBytes); }
};

}  // namespace

struct Knowledge::Node {
    std::array<u32, 32> times{};  // each holds for all threads below it
    std::vector<Link> children;   // none, or 32
    Charge charge;
};

namespace {

// After a grid's barrier, every block joins the same two trees.
struct Join {
    Link a, b, result;
};
std::array<Join, 256> recent;

Link joined(const Link& a, const Link& b) {
    if (!a || !b || a == b) return a ? a : b;
    Join& memo = recent[(u64(a.get()) * 31 + u64(b.get())) * 0x9e3779b97f4a7c15 >> 56];
    if (memo.a == a && memo.b == b) return memo.result;
    Knowledge::Node both = a->children.empty() ? *b : *a;
    for (u32 i = 0; i < 32; ++i) both.times[i] = std::max(a->times[i], b->times[i]);
    for (u32 i = 0; i < std::min(a->children.size(), b->children.size()); ++i)
        if (b->children[i]) both.children[i] = joined(a->children[i], b->children[i]);
    auto equals = [&](const Link& one) { return one->times == both.times && one->children == both.children; };
    Link result = equals(b) ? b : equals(a) ? a : std::make_shared<Knowledge::Node>(std::move(both));
    memo = {a, b, result};
    return result;
}

}  // namespace

bool Knowledge::covers(const Stamp& stamp) const {
    u64 key = u64(stamp.block - 1) << 10 | stamp.thread();
    u32 bit = top_bit;
    for (const Node* node = root_.get(); node; bit -= 5) {
        if (stamp.time < node->times[key >> bit & 31]) return true;
        node = node->children.empty() ? nullptr : node->children[key >> bit & 31].get();
    }
    return false;
}

void Knowledge::learn(u64 key, u32 lowest_bit, u32 time) {
    Link* link = &root_;
    for (u32 bit = top_bit;; bit -= 5) {
        if (*link && (*link)->times[key >> bit & 31] >= time) return;
        if (link->use_count() != 1) *link = *link ? std::make_shared<Node>(**link) : std::make_shared<Node>();
        if (bit == lowest_bit) break;
        (*link)->children.resize(32);
        link = &(*link)->children[key >> bit & 31];
    }
    (*link)->times[key >> lowest_bit & 31] = time;
}

void Knowledge::merge(const Knowledge& other) { root_ = joined(root_, other.root_); }

bool spend(u64 bytes) {
    if ((bytes_left -= bytes) >= 0) return true;
    payer->out_of_stamps = true, payer->stamp_budget = payer->staling = 0;
    return false;
}

void refund(u64 bytes) { bytes_left += bytes; }

void start_accounts(Launch& launch) {
    payer = &launch, bytes_left = launch.stamp_budget, top_bit = 5;
    for (u64 last = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2] - 1; last; last >>= 5) top_bit += 5;
}

void close_accounts() { recent = {}; }
