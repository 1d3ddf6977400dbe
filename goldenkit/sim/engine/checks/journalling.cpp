// Saves each page of global memory before its first write, so that a launch can be taken back and replayed.
#include "checks/checks.h"

namespace {

class Journalling final : public Check {
  public:
    explicit Journalling(Machine& machine) : machine_(machine), saved_(machine.request.region_count) {}

    bool hears(AccessKind kind) const override { return kind.writes && !kind.is_shared; }

    void access(Warp&, Access& access) override {
        std::vector<bool>& saved = saved_[machine_.number_of(access.region)];
        if (saved.empty()) saved.resize(access.region.size / kPage + 1);
        auto save_between = [&](u64 first, u64 last) {
            for (u64 page = first / kPage; page <= (last + access.size - 1) / kPage; ++page) {
                if (saved[page]) continue;
                saved[page] = true;
                u8* place = reinterpret_cast<u8*>(access.region.address) + page * kPage;
                machine_.card.journal.save(place, std::min(kPage, access.region.size - page * kPage));
            }
        };
        if (access.highest - access.lowest < kPage)
            return save_between(access.base + access.lowest, access.base + access.highest);
        FOR_LANES(lane, access.mask) save_between(access.offset(lane), access.offset(lane));
    }

  private:
    static constexpr u64 kPage = Journal::kPageBytes;
    Machine& machine_;
    std::vector<std::vector<bool>> saved_;  // by region and page
};

// A dry run's buffers are far too large to be written.
class DroppedStores final : public Check {
  public:
    bool hears(AccessKind kind) const override { return kind.writes && !kind.is_shared; }
    void access(Warp&, Access& access) override {
        FOR_LANES(lane, access.mask) access.redirect(lane, bin_);
    }

  private:
    alignas(16) u8 bin_[32] = {};
};

}  // namespace

std::unique_ptr<Check> journalling(Machine& machine) { return std::make_unique<Journalling>(machine); }
std::unique_ptr<Check> dropped_stores() { return std::make_unique<DroppedStores>(); }
