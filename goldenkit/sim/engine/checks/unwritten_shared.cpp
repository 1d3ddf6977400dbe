// Notes the first read of shared memory that no thread of its cluster has written.
#include "checks/checks.h"

namespace {

class UnwrittenShared final : public Check {
  public:
    explicit UnwrittenShared(Machine& machine) : machine_(machine) {}

    bool hears(AccessKind kind) const override { return kind.is_shared; }

    void block_starts(Block& block) override {
        if (block.slot >= blocks_.size()) blocks_.resize(block.slot + 1);
        blocks_[block.slot].written.assign(machine_.request.shared_bytes, 0);
        blocks_[block.slot].counts.clear();
    }

    void access(Warp& warp, Access& access) override {
        OfBlock& state = blocks_[access.owner.slot];
        const u32 from_last = machine_.request.region_count - 1 - machine_.number_of(access.region);
        if (from_last >= state.counts.size()) state.counts.resize(from_last + 1);
        u32& count = state.counts[from_last];
        if (count == access.region.size || machine_.outcome.unset_shared.happened) return;
        u8* written = state.written.data() + u32(access.region.address) + access.base;
        if (access.size == 1) visit<u8>(warp, access, written, count);
        else if (access.size == 2) visit<u16>(warp, access, written, count);
        else if (access.size == 4) visit<u32>(warp, access, written, count);
        else visit<u64>(warp, access, written, count);
    }

  private:
    struct OfBlock {
        std::vector<u8> written;  // 1 for each byte that is
        std::vector<u32> counts;  // of those bytes, for each region from the last
    };

    template <class Word> void visit(Warp& warp, const Access& access, u8* written, u32& count) {
        constexpr Word kWritten = Word(0x0101010101010101);
        // A lane that takes no part repeats another, so all 32 can be taken.
        const u32 lanes = access.places.shape == Places::same ? 1 : 32, *offsets = access.places.offsets;
        for (u32 at = 0; at < access.size; at += sizeof(Word)) {
            auto flags = [=](u32 lane) -> Word& { return *reinterpret_cast<Word*>(written + offsets[lane] + at); };
            if (access.action == Action::write) {
                u32 added = 0;
                for (u32 lane = 0; lane < lanes; ++lane)
                    added += __builtin_popcountll(std::exchange(flags(lane), kWritten) ^ kWritten);
                count += added;
                continue;
            }
            Word all = kWritten;
            for (u32 lane = 0; lane < lanes; ++lane) all &= flags(lane);
            FOR_LANES(lane, all == kWritten ? 0 : access.mask) {
                if (flags(lane) == kWritten) continue;
                const u32 byte = __builtin_ctzll(flags(lane) ^ kWritten) / 8;
                machine_.outcome.unset_shared =
                    event(warp, access.in, lane, access.address(lane) + at + byte, access.action);
                return;
            }
        }
    }

    Machine& machine_;
    std::vector<OfBlock> blocks_;  // by slot
};

}  // namespace

std::unique_ptr<Check> unwritten_shared(Machine& machine) { return std::make_unique<UnwrittenShared>(machine); }
