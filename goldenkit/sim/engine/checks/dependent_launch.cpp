// Finds what a dependent kernel does before its wait to buffers that the previous kernel may still be using.
// Such a read sees `Region::earlier`. To show Python such writes, it can drop all that come after the wait.
#include "checks/checks.h"

namespace {

class DependentLaunch final : public Check {
  public:
    explicit DependentLaunch(Machine& machine)
        : outcome_(machine.outcome), only_prologue_(machine.request.only_prologue) {}

    bool hears(AccessKind kind) const override { return !kind.is_shared; }

    void access(Warp& warp, Access& access) override {
        const Region& region = access.region;
        if (warp.has_waited || warp.block->has_waited) {
            FOR_LANES(lane, only_prologue_ && access.action != Action::read ? access.mask : 0)
                access.redirect(lane, bin_);
            return;
        }
        const u32 first = __builtin_ctz(access.mask);
        auto note = [&](Event& early) {
            if (!early.happened) early = event(warp, access.in, first, access.address(first), access.action);
        };
        if (access.action != Action::read && region.in_use) {
            note(outcome_.early_write);
        } else if (access.action == Action::read && region.earlier && !region.first_write) {
            note(outcome_.early_read);
            FOR_LANES(lane, access.mask) access.redirect(lane, region.earlier + access.offset(lane));
        }
    }

  private:
    Outcome& outcome_;
    const bool only_prologue_;
    alignas(16) u8 bin_[32] = {};
};

}  // namespace

std::unique_ptr<Check> dependent_launch(Machine& machine) { return std::make_unique<DependentLaunch>(machine); }
