// Watches the registers of wgmma. Its results are there at once, since the compiler copies accumulators about while
// they are in flight; any other use of them before the wait is a conflict. So is a wgmma on registers that were set
// with no wgmma.fence since. Where the instruction is marked `stale`, the registers are spoilt.
#include "checks/checks.h"

namespace {

void spoil(Warp& warp, Operand place) { assign_lanes(warp.lanes<u32>(place), kAllLanes, ~0u); }

class Accumulators final : public Check {
  public:
    Accumulators(Machine& machine, Conflicts& conflicts)
        : is_on_(!machine.request.unoptimised), conflicts_(conflicts) {}

    void block_ends(Block& block) override {
        for (Warp& warp : block.warps)
            if (!warps_.empty()) warps_.erase(&warp);
    }

    void product_fenced(Warp& warp) override { warps_[&warp].is_fenced = true; }

    // The compiler may move a register's setter past a fence, and the assembler then mends that. So a fence counts
    // until the next wait, and after a wait none is needed while the accumulators stay as they are.
    void product_starts(Warp& warp, const Instruction& in, const ProductRegisters& registers) override {
        OfWarp& state = warps_[&warp];
        if (!is_on_ || state.is_fenced || (!registers.factor_count && state.results.count(digest(warp, registers))))
            return;
        conflicts_.add(warp, in, 0, Action::read, 0, begun(warp, in, 0), Action::write, Gap::wgmma_fence);
        state.is_spoilt |= in.has(Mod::stale);
    }

    void product_computed(Warp& warp, const Instruction& in, const ProductRegisters& registers) override {
        if (!is_on_) return;
        OfWarp& state = warps_[&warp];
        if (state.in_use.empty()) ++warp.watchers;
        const u32 group = warp.committed[AsyncOperation::product][0];
        for (u32 i = 0; i < registers.sum_count; ++i) state.in_use[registers.sums[i].offset] = {&in, group, Use::sum};
        for (u32 i = 0; i < registers.factor_count; ++i)
            state.in_use[registers.factor[i].offset] = {&in, group, Use::factor};
        if (state.results.size() > kMostResults) state.results.clear();
        state.results.insert(digest(warp, registers));
    }

    void products_finish(Warp& warp, u32 groups_kept) override {
        OfWarp& state = warps_[&warp];
        const bool was_watched = !state.in_use.empty(),
                   is_spoilt = state.is_spoilt || conflicts_.spoilt_blocks.count(warp.block->number);
        for (auto entry = state.in_use.begin(); entry != state.in_use.end();) {
            const bool is_due = entry->second.group + groups_kept < warp.committed[AsyncOperation::product][0];
            if (is_due && is_spoilt && entry->second.use != Use::factor) spoil(warp, entry->first);
            entry = is_due ? state.in_use.erase(entry) : std::next(entry);
        }
        if (was_watched && state.in_use.empty()) --warp.watchers;
        state.is_fenced = false;
    }

    void instruction(Warp& warp, const Instruction& in, u32, u32 active) override {
        if (!active || (in.has(Mod::raw) && !in.has(Mod::loads))) return;
        OfWarp& state = warps_[&warp];
        if (state.in_use.empty()) return;
        const u32 lane = __builtin_ctz(active);
        // A load has its results first, a store has none, and all else has one.
        const u32 results = in.has(Mod::loads) ? in.count : !in.has(Mod::stores);
        const u32 first = in.has(Mod::raw);  // ldmatrix has its address before them
        for (u32 i = first + results; i < std::size(in.operands); ++i) {
            auto found = state.in_use.find(in.operands[i]);
            if (found == state.in_use.end() || found->second.use == Use::factor) continue;
            const InUse source = found->second;
            if (in.has(Mod::moves)) {
                for (u32 result = 0; result < results; ++result)
                    state.in_use.try_emplace(in.operands[result], InUse{source.by, source.group, Use::copy});
                return;
            }
            conflicts_.add(warp, in, lane, Action::read, 0, begun(warp, *source.by, lane), Action::write, Gap::wait);
            if (in.has(Mod::stale)) spoil(warp, in.operands[i]);
        }
        for (u32 i = first; i < first + results; ++i) {
            auto found = state.in_use.find(in.operands[i]);
            if (found == state.in_use.end()) continue;
            if (found->second.use != Use::copy && !in.has(Mod::moves)) {
                conflicts_.add(warp, in, lane, Action::write, 0, begun(warp, *found->second.by, lane), Action::read,
                               Gap::wait);
                state.is_spoilt |= in.has(Mod::stale);
            } else {
                state.in_use.erase(found);
                if (state.in_use.empty()) --warp.watchers;
            }
        }
    }

  private:
    static constexpr u32 kMostResults = 1 << 12;
    enum class Use { sum, factor, copy };
    struct InUse {
        const Instruction* by;
        u32 group;
        Use use;
    };
    struct OfWarp {
        std::unordered_map<Operand, InUse> in_use;
        std::unordered_set<u64> results;  // digests of the accumulators as each wgmma left them
        bool is_fenced = false, is_spoilt = false;
    };

    static Record begun(const Warp& warp, const Instruction& in, u32 lane) {
        return {u32(warp.block->number) + 1, kInFlight, 1024 * number_of(warp, in) + warp.thread(lane)};
    }

    static u64 digest(Warp& warp, const ProductRegisters& registers) {
        u64 sum = 0;
        for (u32 i = 0; i < registers.sum_count; ++i)
            sum = (sum ^ warp.get(registers.sums[i].offset, i % 32)) * 0x9e3779b97f4a7c15;
        return sum;
    }

    const bool is_on_;
    Conflicts& conflicts_;
    std::unordered_map<const Warp*, OfWarp> warps_;
};

}  // namespace

std::unique_ptr<Check> accumulators(Machine& machine, Conflicts& conflicts) {
    return std::make_unique<Accumulators>(machine, conflicts);
}
