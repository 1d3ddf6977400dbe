// Gives chosen threads the complement of what they read. If nothing else then changes, their values go nowhere.
// That is no outcome that a GPU could give, so it may clear a read and never convict one.
#include "checks/checks.h"

namespace {

class GarbledReads final : public Check {
  public:
    explicit GarbledReads(Machine& machine) : threads_(machine.request.garbled) {}

    bool hears(AccessKind kind) const override { return !kind.writes; }

    void access(Warp& warp, Access& access) override {
        FOR_LANES(lane, access.in.has(Mod::garbled) ? access.mask & threads_[warp.number] : 0) {
            for (u32 i = 0; i < access.size; ++i) copies_[lane][i] = ~access.place(lane)[i];
            access.redirect(lane, copies_[lane]);
        }
    }

  private:
    const u32* threads_;
    alignas(16) u8 copies_[32][32];
};

}  // namespace

std::unique_ptr<Check> garbled_reads(Machine& machine) { return std::make_unique<GarbledReads>(machine); }
